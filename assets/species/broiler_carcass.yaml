# A plucked broiler as it hangs by the hocks. docs/species.md explains every key.
# Points are in the rest pose, in metres: x out of the breast, y left, z up from the shoulders to the hocks.
name: broiler_carcass
label: normal
length_m: 0.3
coat_px: 512
cell_m: 0.009
trunk: [trunk, thigh]

bones:
  trunk: {at: [0, 0, 0.2], to: [0, 0, 0.03]}
  breast: {parent: trunk, at: [0.01, 0, 0.12], to: [0.08, 0, 0.12]}
  belly: {parent: trunk, at: [0, 0, 0.21], to: [0.01, 0, 0.27]}
  tail: {parent: trunk, at: [-0.05, 0, 0.262], to: [-0.09, 0, 0.295]}
  neck: {parent: trunk, at: [-0.018, 0, 0.015], to: [-0.022, 0, -0.04]}
  throat: {parent: neck, at: [-0.022, 0, -0.04], to: [-0.016, 0, -0.095]}
  head: {parent: throat, at: [-0.016, 0, -0.095], to: [-0.016, 0, -0.16]}
  thigh: {parent: trunk, at: [-0.02, 0.04, 0.19], to: [0.01, 0.06, 0.27], mirror: true}
  drumstick: {parent: thigh, at: [0.01, 0.06, 0.27], to: [0, 0.06, 0.41], mirror: true}
  foot: {parent: drumstick, at: [0, 0.06, 0.41], to: [0.03, 0.06, 0.49], mirror: true}
  arm: {parent: trunk, at: [-0.018, 0.058, 0.04], to: [-0.02, 0.128, 0.066], mirror: true}
  forearm: {parent: arm, at: [-0.02, 0.128, 0.066], to: [-0.018, 0.168, -0.002], mirror: true}
  hand: {parent: forearm, at: [-0.018, 0.168, -0.002], to: [-0.016, 0.222, 0.042], mirror: true}

flesh:
  ribs: {part: trunk, bone: trunk, at: [-0.002, 0, 0.07], to: [0, 0, 0.17], radius_m: [0.056, 0.055], squash: [0.98, 1.18, 1]}
  pelvis: {part: trunk, bone: trunk, at: [-0.026, 0, 0.19], to: [-0.026, 0, 0.248], radius_m: [0.038, 0.039], squash: [1, 1.25, 1], blend_m: 0.014}
  spine: {part: trunk, bone: trunk, at: [-0.04, 0, 0.025], to: [-0.05, 0, 0.2], radius_m: [0.014, 0.012], blend_m: 0.007}
  shoulder_blade: {part: trunk, bone: trunk, at: [-0.034, 0.03, 0.035], to: [-0.049, 0.021, 0.11], radius_m: [0.014, 0.008], blend_m: 0.004, mirror: true}
  hip: {part: trunk, bone: trunk, at: [-0.048, 0.016, 0.17], to: [-0.05, 0.028, 0.225], radius_m: [0.011, 0.014], blend_m: 0.005, mirror: true}
  flank_fold: {part: trunk, bone: trunk, at: [0.03, 0.052, 0.15], to: [0.022, 0.062, 0.22], radius_m: [0.011, 0.008], blend_m: 0.004, mirror: true}
  belly: {part: trunk, bone: belly, at: [0.03, 0, 0.195], to: [0.008, 0, 0.25], radius_m: [0.043, 0.04], blend_m: 0.014}
  shoulder: {part: trunk, bone: trunk, at: [-0.006, 0.04, 0.036], to: [-0.04, 0.028, 0.1], radius_m: [0.03, 0.014], blend_m: 0.009, mirror: true}
  fillet: {part: trunk, bone: breast, at: [0.036, 0.022, 0.072], to: [0.044, 0.017, 0.122], radius_m: [0.053, 0.049], squash: [1, 1, 1.2], blend_m: 0.012, mirror: true}
  fillet_tip: {part: trunk, bone: breast, at: [0.046, 0.014, 0.135], to: [0.055, 0.004, 0.2], radius_m: [0.043, 0.023], blend_m: 0.006, mirror: true}
  keel: {part: trunk, bone: breast, at: [0.077, 0, 0.11], to: [0.075, 0, 0.214], radius_m: [0.02, 0.009], blend_m: 0.007}
  tail: {part: tail, bone: tail, at: [-0.046, 0, 0.262], to: [-0.066, 0, 0.278], radius_m: [0.018, 0.015], squash: [1, 1.4, 0.9], blend_m: 0.014}
  tail_tip: {part: tail, bone: tail, at: [-0.068, 0, 0.279], to: [-0.079, 0, 0.292], radius_m: [0.013, 0.006], squash: [1, 1.5, 0.9], blend_m: 0.004}
  thigh: {part: thigh, bone: thigh, at: [-0.019, 0.035, 0.205], to: [-0.003, 0.055, 0.25], radius_m: [0.034, 0.037], squash: [1.2, 0.95, 1.2], blend_m: 0.007, mirror: true}
  knee: {part: thigh, bone: thigh, at: [0.004, 0.046, 0.195], to: [0.022, 0.06, 0.245], radius_m: [0.018, 0.026], blend_m: 0.009, mirror: true}
  calf: {part: drumstick, bone: drumstick, at: [0.015, 0.065, 0.272], to: [0.012, 0.066, 0.288], radius_m: 0.032, squash: [1.1, 0.95, 1.5], blend_m: 0.007, mirror: true}
  drumstick: {part: drumstick, bone: drumstick, at: [0.009, 0.065, 0.31], to: [0.002, 0.062, 0.36], radius_m: [0.025, 0.015], squash: [1.1, 0.97, 1], blend_m: 0.009, mirror: true}
  shin: {part: drumstick, bone: drumstick, at: [0.001, 0.061, 0.365], to: [0, 0.06, 0.4], radius_m: [0.012, 0.0105], blend_m: 0.008, mirror: true}
  inner_hock: {part: hock, bone: drumstick, at: [0.002, 0.056, 0.411], radius_m: 0.0095, squash: [1.35, 1, 1.2], blend_m: 0.01, mirror: true}
  outer_hock: {part: hock, bone: drumstick, at: [0.002, 0.065, 0.41], radius_m: 0.009, squash: [1.35, 1, 1.2], blend_m: 0.003, mirror: true}
  drumette: {part: drumette, bone: arm, at: [-0.017, 0.076, 0.045], to: [-0.02, 0.124, 0.064], radius_m: [0.025, 0.015], squash: [0.85, 1, 1], blend_m: 0.006, mirror: true}
  wing_web: {part: drumette, bone: arm, at: [-0.016, 0.085, 0.034], to: [-0.018, 0.128, 0.032], radius_m: [0.018, 0.022], squash: [0.42, 1, 1], blend_m: 0.009, mirror: true}
  elbow: {part: wing_flat, bone: forearm, at: [-0.02, 0.132, 0.067], to: [-0.019, 0.151, 0.036], radius_m: [0.0155, 0.023], squash: [0.7, 1, 1], blend_m: 0.005, mirror: true}
  wing_flat: {part: wing_flat, bone: forearm, at: [-0.019, 0.15, 0.034], to: [-0.018, 0.167, -0.002], radius_m: [0.0225, 0.013], squash: [0.7, 1, 1], blend_m: 0.003, mirror: true}
  palm: {part: wing_tip, bone: hand, at: [-0.018, 0.173, -0.003], to: [-0.017, 0.197, 0.015], radius_m: [0.011, 0.0135], squash: [0.62, 1, 1], blend_m: 0.003, mirror: true}
  finger: {part: wing_tip, bone: hand, at: [-0.017, 0.197, 0.015], to: [-0.016, 0.22, 0.046], radius_m: [0.013, 0.0055], squash: [0.62, 1, 1], blend_m: 0.002, mirror: true}
  thumb: {part: wing_tip, bone: hand, at: [-0.018, 0.176, -0.009], to: [-0.017, 0.195, -0.009], radius_m: [0.006, 0.004], blend_m: 0.002, mirror: true}
  nape: {part: nape, bone: neck, at: [-0.014, 0, 0.022], to: [-0.022, 0, -0.02], radius_m: [0.031, 0.018], blend_m: 0.02}
  crop: {part: nape, bone: neck, at: [0.024, 0.002, 0.03], to: [-0.008, 0, -0.018], radius_m: [0.027, 0.01], squash: [1, 1.3, 1], blend_m: 0.016}
  neck: {part: neck, bone: throat, at: [-0.022, 0, -0.03], to: [-0.016, 0, -0.088], radius_m: [0.0155, 0.012], blend_m: 0.004}
  flap: {part: neck_flap, bone: throat, at: [-0.01, 0.008, -0.02], to: [-0.004, 0.006, -0.07], radius_m: [0.018, 0.015], squash: [0.36, 1, 1], blend_m: 0.006}
  flap_fold: {part: neck_flap, bone: throat, at: [-0.012, -0.01, -0.02], to: [-0.008, -0.008, -0.098], radius_m: [0.013, 0.006], squash: [0.6, 1, 1], blend_m: 0.003}
  head: {part: head, bone: head, at: [-0.017, 0, -0.112], to: [-0.014, 0, -0.14], radius_m: [0.018, 0.011], squash: [1.1, 0.85, 1], blend_m: 0.008}

parts:
  head_beak: {bones: [head], tube: {path: [[-0.014, 0, -0.143], [-0.012, 0, -0.158], [-0.007, 0, -0.171]], radii_m: [0.008, 0.0055, 0.001]}}
  head_comb: {bones: [head], tube: {path: [[-0.036, 0, -0.112], [-0.035, 0, -0.128], [-0.025, 0, -0.148]], radii_m: [0.002, [0.002, 0.008], 0.002]}}
  foot_shank: {bones: [foot], mirror: true, tube: {sides: 8, path: [[0, 0.06, 0.412], [0.008, 0.06, 0.435], [0.022, 0.06, 0.475], [0.027, 0.06, 0.488]], radii_m: [0.013, 0.0095, 0.009, 0.012]}}
  foot_middle_toe: {bones: [foot], mirror: true, tube: {path: [[0.027, 0.06, 0.486], [0.036, 0.06, 0.515], [0.032, 0.06, 0.54], [0.02, 0.06, 0.556]], radii_m: [0.007, 0.0055, 0.0045, 0.001]}}
  foot_outer_toe: {bones: [foot], mirror: true, tube: {path: [[0.027, 0.064, 0.486], [0.032, 0.078, 0.51], [0.026, 0.085, 0.528], [0.016, 0.086, 0.539]], radii_m: [0.007, 0.005, 0.004, 0.001]}}
  foot_inner_toe: {bones: [foot], mirror: true, tube: {path: [[0.027, 0.056, 0.486], [0.032, 0.043, 0.508], [0.026, 0.037, 0.524], [0.016, 0.036, 0.534]], radii_m: [0.007, 0.005, 0.004, 0.001]}}

detail: {foot_shank: 0.5, foot_middle_toe: 0.3, foot_outer_toe: 0.3, foot_inner_toe: 0.3, head: 0.6}

keypoints:
  tail: {bone: tail, at: [-0.077, 0, 0.29]}
  keel: {bone: breast, at: [0.076, 0, 0.215], joins: tail}
  neck_base: {bone: neck, at: [-0.018, 0, 0], depth_m: 0.03, joins: keel}
  knee: {bone: thigh, at: [0.028, 0.064, 0.24], depth_m: 0.025, mirror: true, joins: tail}
  hock: {bone: drumstick, at: [0, 0.06, 0.408], depth_m: 0.014, mirror: true, joins: knee}
  elbow: {bone: forearm, at: [-0.02, 0.128, 0.066], depth_m: 0.014, mirror: true, joins: neck_base}
  wingtip: {bone: hand, at: [-0.016, 0.219, 0.045], depth_m: 0.005, mirror: true, joins: elbow}

build:
  length: {trunk.length: [0.9, 1.06]}
  fat: {trunk.depth: [0.94, 1.1], breast.length: [0.9, 1.12], breast.width: [0.94, 1.18], thigh.width: [0.92, 1.12], drumstick.width: [0.92, 1.12], drumstick.depth: [0.92, 1.12]}
  belly: {belly.size: [0.88, 1.1]}
  legs: {drumstick.length: [0.88, 1.04]}
  lean: {trunk.pitch: [-7, 5], thigh.pitch: [7, -5]}
  tail: {tail.pitch: [-18, 20], tail.size: [1.1, 0.85]}
  wings: {arm.size: [0.88, 1.02]}
  neck: {neck.pitch: [-12, 14], throat.pitch: [8, -14], throat.length: [0.45, 1]}
  neck_sway: {neck.roll: [-9, 9], throat.yaw: [-50, 50]}
  feet: {foot.pitch: [-15, 35]}

postures:
  wings_folded:
    variants: 42
    station: &shackle {name: shackle, keypoint: [hock_left, hock_right], hangs: true, contact_m: 0.18}
    hide: [head*, foot_*]
    moves: &folded
      fold: {arm.roll: [44, 14], forearm.roll: [-52, -26], hand.roll: [30, 6]}
      forward: {arm.yaw: [-34, 0], forearm.yaw: [-30, -6], hand.yaw: [-20, -5]}
      left: &left {arm_left.roll: [-7, 7], hand_left.roll: [-12, 12]}
      right: &right {arm_right.yaw: [-9, 9], hand_right.roll: [-12, 12]}
  wings_slack:
    variants: 36
    station: *shackle
    hide: [head*, foot_*]
    moves: &slack
      fold: {arm.roll: [12, -14], forearm.roll: [-26, -4], hand.roll: [20, -12]}
      forward: {arm.yaw: [-26, 8], forearm.yaw: [-30, -2], hand.yaw: [-20, 0]}
      left: *left
      right: *right
  neck_cut:
    variants: 24
    station: *shackle
    hide: [head*, foot_*, neck]
    moves: *slack
  whole:
    variants: 12
    station: *shackle
    hide: [neck_flap]
    moves: *folded

gait:
  posture: wings_folded
  speed_m_s: [0.25, 0.45]
  sways:
    swing: {period_s: [1, 1.4], move: {trunk.pitch: [-2, 2]}}
    twist: {period_s: [1.5, 3], move: {trunk.yaw: [-3, 3]}}

colours:
  skin: ["#d9b5a3", "#dfc0ad", "#d8bba2", "#dcc3b6"]
  muscle: ["#cf9c94", "#c9a09f", "#d3a594"]
  fat: ["#e3cba6", "#e6d4bb"]
  flush: ["#cf8a7e", "#d49784"]
  vein: ["#a87f8c", "#b5787a"]
  pimple: ["#ecdacb", "#efe0d4"]
  pore: ["#ad8070", "#b48f7a"]
  gristle: ["#e2d2b8", "#dfc48e", "#e3d3cb"]
  cut: ["#b86f68", "#c48a80"]
  shank: ["#d9bd74", "#dccb9c"]

markings:
  skin:
    - {colour: skin}
    # Muscle shows through where the skin is thin, and fat lies along the feather tracts.
    - {colour: muscle, parts: [trunk, drumstick, thigh], soft_m: 0.025, strength: [0.5, 1], ragged_m: 0.005, jagged: 0.6,
       inside: [{at: [0.085, 0.008, 0.09], to: [0.075, 0.004, 0.19], radius_m: 0.022}, {at: [0.008, 0.062, 0.315], to: [0, 0.06, 0.37], radius_m: 0.04},
                {at: [0, 0.065, 0.1], to: [0.01, 0.055, 0.165], radius_m: 0.02}]}
    - {colour: fat, parts: [trunk, thigh, nape, tail, neck_flap], soft_m: 0.016, strength: [0.6, 1], ragged_m: 0.004, jagged: 0.6,
       inside: [{at: [0.052, 0.062, 0.035], to: [0.062, 0.04, 0.175], radius_m: [0.022, 0.012]}, {at: [0.04, 0, 0.255], radius_m: 0.034},
                {at: [-0.062, 0, 0], to: [-0.065, 0, 0.26], radius_m: [0.014, 0.026]}, {at: [-0.04, 0.068, 0.23], radius_m: 0.022}, {at: [0.02, 0, 0], radius_m: 0.028}]}
    - {colour: flush, pattern: blotches, size_m: [0.05, 0.1], cover: [0.2, 0.4], blur: 1.2, jagged: 0.7, strength: [0.2, 0.5]}
    - {colour: fat, pattern: blotches, size_m: [0.03, 0.05], cover: 0.3, blur: 1, jagged: 0.8, strength: [0.3, 0.6]}
    - {colour: vein, parts: [trunk, drumstick, drumette, wing_flat], pattern: streaks, size_m: [0.04, 0.07], aspect: [0.1, 0.2], cover: 0.08, blur: 0.9, jagged: 0.5, strength: [0.15, 0.4]}
    # Slack skin wrinkles across the body.
    - {colour: pore, parts: &wrinkled [trunk, thigh, drumette, wing_flat, nape], pattern: streaks, size_m: [0.005, 0.008], aspect: [4, 7], cover: 0.12, blur: 0.8, jagged: 0.3, strength: [0.15, 0.35]}
    - {colour: pimple, parts: *wrinkled, pattern: streaks, size_m: [0.006, 0.01], aspect: [3, 5], cover: 0.15, blur: 0.9, jagged: 0.3, strength: [0.15, 0.4]}
    - {colour: pore, parts: [trunk, thigh, tail], pattern: streaks, size_m: [0.007, 0.011], aspect: [4, 7], cover: 0.2, blur: 0.8, strength: [0.2, 0.45], soft_m: 0.03,
       inside: [{at: [0.05, 0, 0.26], radius_m: 0.045}, {at: [0.03, 0.05, 0.185], to: [-0.04, 0.05, 0.16], radius_m: 0.02}, {at: [0.03, 0, 0], radius_m: 0.035}]}
    - {colour: flush, pattern: hollows, cover: 0.16, blur: 1.2, strength: [0.35, 0.7]}
    - {colour: pore, pattern: hollows, cover: 0.07, blur: 0.6, strength: [0.4, 0.7]}
    - {colour: flush, parts: [wing_tip], beyond: [{at: [0, 0.2, 0.02], towards: [0, 1, 1]}], soft_m: 0.05, strength: [0.15, 0.9]}
    - {colour: flush, parts: [tail], beyond: [{at: [-0.078, 0, 0.288], towards: [-1, 0, 1]}], soft_m: 0.03, strength: [0.15, 0.8]}
    - {colour: flush, parts: [neck, neck_flap, head], beyond: [{at: [0, 0, -0.06], towards: [0, 0, -1]}], soft_m: 0.07, strength: [0.2, 0.7]}
    - {colour: pore, parts: [nape, neck, neck_flap, drumette], pattern: streaks, size_m: [0.04, 0.07], aspect: 0.16, cover: 0.25, blur: 0.9, strength: [0.12, 0.3]}
  pimples:
    - {colour: pore, parts: &pimpled [trunk, thigh, drumstick, tail, nape, neck*, drumette, wing_*], pattern: dots, size_m: [0.005, 0.0065], cover: 0.1, blur: 0.4, strength: [0.1, 0.3]}
    - {colour: pimple, parts: *pimpled, pattern: dots, size_m: [0.0045, 0.006], cover: 0.1, blur: 0.4, strength: [0.2, 0.45]}
    # The follicles are coarse along the feather tracts, and fine between them.
    - &tracts {colour: pore, parts: *pimpled, pattern: dots, size_m: [0.007, 0.009], cover: 0.16, blur: 0.3, strength: [0.5, 0.8], soft_m: 0.02, ragged_m: 0.003,
               inside: [{at: [0.052, 0.062, 0.035], to: [0.062, 0.04, 0.175], radius_m: [0.026, 0.016]}, {at: [-0.04, 0, -0.06], to: [-0.07, 0, 0.27], radius_m: [0.02, 0.034]},
                        {at: [-0.035, 0.072, 0.23], radius_m: 0.034}, {at: [-0.03, 0.07, 0.04], to: [-0.025, 0.16, 0.05], radius_m: 0.018}]}
    - {<<: *tracts, colour: pimple}
  ends:
    - {colour: gristle, parts: [hock, drumstick], beyond: [{at: [0, 0, 0.392], towards: [0, 0, 1]}], soft_m: 0.025, strength: [0.6, 1]}
    - {colour: cut, parts: [hock], inside: [{at: [0, 0.06, 0.424], radius_m: 0.006}], soft_m: 0.008, strength: [0.2, 0.7]}
    - {colour: cut, parts: [neck], beyond: [{at: [0, 0, -0.093], towards: [0, 0, -1]}], soft_m: 0.008, strength: [0.4, 0.9]}
    - {colour: cut, parts: [head_comb]}
    - {colour: pore, parts: [head], inside: [{at: [-0.02, 0.014, -0.126], radius_m: 0.005}], soft_m: 0.003}
    - {colour: shank, parts: [foot_*, head_beak]}

coats:
  pink: {share: 0.4, gloss: 0.06, roughness: 0.33, glitter: 0.13, markings: &all [skin, pimples, ends]}
  pale:
    share: 0.25
    gloss: 0.07
    roughness: 0.3
    glitter: 0.13
    colours: {skin: ["#dfcbc0", "#d9c8bb", "#d6c0bb"], muscle: ["#c9a9a8", "#bfa6ad"], fat: ["#e4d6c2", "#e2d2b4"]}
    markings: *all
  yellow:  # fed on maize, and scalded gently
    share: 0.22
    gloss: 0.05
    roughness: 0.38
    glitter: 0.13
    colours: {skin: ["#dfc5a2", "#dcbe92", "#dab898"], fat: ["#dfc284", "#e3ce9c"], muscle: ["#d0a388", "#cc9c8a"], pimple: "#ecdcb8"}
    markings: *all
  ruddy:
    share: 0.13
    gloss: 0.06
    roughness: 0.32
    glitter: 0.13
    colours: {skin: ["#d4a797", "#cfa48c"], muscle: ["#c28c88", "#bd8d90"], fat: ["#dcbd9f", "#ddc2ae"], pimple: "#e6cbbb"}
    markings: *all

defect_label: defect
defects:
  feathers:
    parts: {tail: 2, trunk: 3, thigh: 1.5, drumstick: 1, hock: 0.7, nape: 0.7, drumette: 1, wing_flat: 2, wing_tip: 1}
    shows_from_cm2: 5
    tufts:
      count: [3, 12]
      spread_m: [0.01, 0.04]
      length_m: [0.04, 0.09]
      width_m: [0.007, 0.016]
      rise_deg: [20, 65]
      droop: [0.1, 0.7]
      barbed: 0.55
      root: ["#8a7860", "#bfae8a", "#d8cfb8"]
      colours: ["#b5a688", "#efece2", "#ffffff", "#ffffff", "#f2f0e8"]
  torn_skin:
    parts: {trunk: 6, thigh: 2.5, drumstick: 1, drumette: 0.5}
    shows_from_cm2: 3
    patch:
      length_m: [0.036, 0.095]
      aspect: [0.35, 0.75]
      ragged: 0.22
      raise_m: -0.003
      soft: 0.12
      rim: ["#74282a", "#9c4a42"]
      colours: ["#96393a", "#b0554f", "#bd7266"]
      mottle: ["#6f2428", "#7f3034", "#d09a88"]
    tufts:  # the flap of loose skin
      count: [0, 2]
      length_m: [0.014, 0.032]
      width_m: [0.014, 0.028]
      rise_deg: [20, 50]
      droop: [0.8, 1.4]
      root: ["#cf9784", "#d4a48c"]
      colours: ["#dcb9a0", "#dfc39e"]
  broken_wing:
    shows_from_cm2: 2.5
    breaks:
      - {at: [-0.018, 0.09, 0.046], to: [-0.02, 0.112, 0.052], bend_deg: [45, 80], parts: [drumette, wing_flat, wing_tip], mirror: true}
      - {at: [-0.019, 0.122, 0.05], to: [-0.019, 0.136, 0.046], bend_deg: [40, 70], parts: [drumette, wing_flat, wing_tip], mirror: true}
    patch: &bruise
      length_m: [0.036, 0.054]
      aspect: [2, 2.6]
      ragged: 0.14
      soft: 0.35
      rim: ["#b4504e", "#a5586a"]
      colours: ["#5e1f30", "#85212a", "#a02c2c"]
      mottle: ["#4a2038", "#b53f3a"]
    tufts: &splinter
      count: [0, 1]
      length_m: [0.035, 0.05]
      width_m: [0.01, 0.013]
      thickness: 1
      root: "#8f2a28"
      colours: ["#e9dcc6", "#e6cfc4"]
  broken_leg:
    shows_from_cm2: 2
    breaks:
      - {at: [0.009, 0.065, 0.312], to: [0.003, 0.062, 0.355], bend_deg: [45, 125], parts: [drumstick, hock, foot_*], mirror: true}
    patch: *bruise
    tufts: *splinter
  dirt:
    parts: {trunk: 6, thigh: 2.5, drumstick: 1, tail: 0.8, drumette: 0.6, wing_flat: 0.6}
    shows_from_cm2: 2.5
    patch:
      count: [2, 8]
      spread_m: [0.015, 0.045]
      length_m: [0.028, 0.07]
      aspect: [0.35, 0.9]
      ragged: 0.28
      raise_m: 0.0006
      soft: 0.5
      rim: ["#8a6f3c", "#77703a", "#70665c"]
      colours: ["#2e2820", "#4d3a1e", "#6b4e22", "#55561f"]
      mottle: ["#2a2218", "#8a7440"]
