# A white broiler chicken, from two weeks to six. Its coats are its ages. docs/species.md explains every key.
# Points are in the rest pose of a six-week bird, in metres: x forward, y left, z up.
name: broiler
label: broiler
length_m: 0.21
coat_px: 128
cell_m: 0.028
trunk: [trunk, rump]

bones:
  trunk: {at: [0, 0, 0.15], to: [0.08, 0, 0.15]}
  tail: {parent: trunk, at: [-0.085, 0, 0.172], to: [-0.17, 0, 0.2]}
  neck1: {parent: trunk, at: [0.062, 0, 0.175], to: [0.095, 0, 0.222]}
  neck2: {parent: neck1, at: [0.095, 0, 0.222], to: [0.108, 0, 0.262]}
  head: {parent: neck2, at: [0.108, 0, 0.262], to: [0.15, 0, 0.262], level: true}
  comb: {parent: head, at: [0.128, 0, 0.28], to: [0.128, 0, 0.3]}
  wing: {parent: trunk, at: [0.05, 0.06, 0.185], to: [-0.1, 0.07, 0.175], mirror: true}
  fan: {parent: trunk, at: [0.02, 0.055, 0.185], to: [-0.03, 0.2, 0.15], mirror: true}
  leg: {parent: trunk, at: [0, 0.05, 0.125], to: [-0.03, 0.055, 0.062], mirror: true, level: true}
  shank: {parent: leg, at: [-0.03, 0.055, 0.062], to: [-0.005, 0.055, 0.007], mirror: true}
  foot: {parent: shank, at: [-0.005, 0.055, 0.007], to: [0.05, 0.055, 0.004], mirror: true, level: true}

flesh:
  barrel: {part: trunk, bone: trunk, at: [0.025, 0, 0.152], to: [-0.035, 0, 0.152], radius_m: [0.072, 0.07], squash: [1, 1.05, 1]}
  breast: {part: breast, bone: trunk, at: [0.055, 0, 0.138], radius_m: 0.06, squash: [1, 1.1, 1]}
  saddle: {part: rump, bone: trunk, at: [-0.05, 0, 0.16], to: [-0.066, 0, 0.164], radius_m: [0.06, 0.05], blend_m: 0.012}
  rump: {part: rump, bone: tail, at: [-0.085, 0, 0.172], to: [-0.135, 0, 0.19], radius_m: [0.044, 0.02], blend_m: 0.012}
  shoulder: {part: trunk, bone: wing, mirror: true, at: [0.025, 0.053, 0.17], to: [-0.045, 0.052, 0.165], radius_m: [0.04, 0.036], squash: [1, 0.68, 1], blend_m: 0.004}
  drumstick: {part: thigh, bone: leg, mirror: true, at: [-0.012, 0.048, 0.115], to: [-0.027, 0.055, 0.078], radius_m: [0.034, 0.017], blend_m: 0.01}
  neck1: {part: neck, bone: neck1, at: [0.066, 0, 0.18], to: [0.095, 0, 0.222], radius_m: [0.043, 0.029], blend_m: 0.016}
  neck2: {part: neck, bone: neck2, at: [0.095, 0, 0.222], to: [0.106, 0, 0.255], radius_m: [0.029, 0.021], blend_m: 0.004}
  skull: {part: head, bone: head, at: [0.114, 0, 0.266], to: [0.136, 0, 0.264], radius_m: [0.021, 0.014], squash: [1, 0.88, 1], blend_m: 0.006}

parts:
  bill: {bones: [head], tube: {sides: 4, path: [[0.143, 0, 0.264], [0.157, 0, 0.261], [0.169, 0, 0.254]], radii_m: [0.009, 0.006, 0.001]}}
  eye: {bones: [head], mirror: true, ball: {at: [0.132, 0.014, 0.27], radius_m: 0.003}}
  comb:
    bones: [comb]
    tube: {sides: 4, path: [[0.151, 0, 0.273], [0.142, 0, 0.282], [0.128, 0, 0.288], [0.114, 0, 0.29]], radii_m: [0.002, [0.003, 0.007], [0.003, 0.009], [0.002, 0.004]]}
  wattle:
    bones: [head]
    mirror: true
    tube: {sides: 4, path: [[0.142, 0.006, 0.256], [0.14, 0.007, 0.245], [0.139, 0.007, 0.238]], radii_m: [[0.002, 0.005], [0.003, 0.007], 0.002]}
  shank:
    bones: [shank]
    mirror: true
    tube: {sides: 4, path: [[-0.031, 0.055, 0.068], [-0.02, 0.055, 0.04], [-0.005, 0.055, 0.005]], radii_m: [0.011, 0.0075, 0.009]}
  toes:
    bones: [foot]
    mirror: true
    tube: {sides: 3, path: [[0.026, 0.078, 0.003], [-0.006, 0.055, 0.006], [0.026, 0.032, 0.003]], radii_m: [0.0025, 0.006, 0.0025]}
  middle_toe:
    bones: [foot]
    mirror: true
    tube: {sides: 3, path: [[-0.028, 0.052, 0.003], [-0.005, 0.055, 0.006], [0.042, 0.055, 0.003]], radii_m: [0.002, 0.006, 0.0025]}
  tail:
    bones: [tail]
    mirror: true
    feathers: {count: 3, width_m: 0.02, pointed: 0.6, roots: [[-0.115, 0.003, 0.205], [-0.11, 0.022, 0.185]], tips: [[-0.178, 0.004, 0.218], [-0.176, 0.018, 0.205], [-0.158, 0.031, 0.187]]}
  wing:
    bones: [wing]
    mirror: true
    sheet:
      grid: [6, 5]
      lift_m: [0, 0.005, 0.007, 0.008]
      rows:
        - [[0.05, 0.035, 0.215], [-0.005, 0.025, 0.228], [-0.07, 0.04, 0.21]]
        - [[0.066, 0.066, 0.18], [0, 0.082, 0.195], [-0.078, 0.07, 0.18]]
        - [[0.045, 0.08, 0.15], [-0.005, 0.088, 0.14], [-0.07, 0.075, 0.145]]
  quills:
    bones: [wing]
    mirror: true
    feathers:
      count: 4
      width_m: 0.024
      pointed: 0.55
      lift_m: [0.003, 0.009, 0.008]
      roots: [[-0.02, 0.045, 0.22], [-0.015, 0.08, 0.19], [-0.01, 0.09, 0.15]]
      tips: [[-0.085, 0.026, 0.206], [-0.104, 0.032, 0.18], [-0.09, 0.044, 0.148]]
  spread_wing:
    bones: [fan]
    mirror: true
    feathers:
      count: 7
      width_m: 0.036
      roots: [[-0.02, 0.06, 0.195], [0.035, 0.07, 0.19]]
      tips: [[-0.125, 0.115, 0.15], [-0.105, 0.18, 0.135], [-0.05, 0.225, 0.13], [0.01, 0.215, 0.14]]

grain: {size_m: [0.06, 0.018], strength: [0.03, 0.25]}
detail: {head: 1.6, wing: 1.2, shank: 0.5, toes: 0.4, middle_toe: 0.4, spread_wing: 0.6}

keypoints:
  bill: {bone: head, at: [0.167, 0, 0.255]}
  head: {bone: head, at: [0.118, 0, 0.266], depth_m: 0.025, joins: bill}
  neck_base: {bone: neck1, at: [0.08, 0, 0.2], depth_m: 0.04, joins: head}
  back: {bone: trunk, at: [-0.01, 0, 0.222], depth_m: 0.015, joins: neck_base}
  tail: {bone: tail, at: [-0.145, 0, 0.195], depth_m: 0.015, joins: back}
  foot: {bone: foot, at: [-0.005, 0.055, 0.007], mirror: true, joins: back}

build:
  size: {trunk.size: [0.9, 1.1]}
  plump: {trunk.width: [0.78, 1.02], trunk.depth: [0.95, 1.05]}
  length: {trunk.length: [0.82, 1.1]}
  hackles: {neck*.width: [1, 1.2], neck*.depth: [1, 1.15]}
  tail: {tail.pitch: [-22, 22], tail.yaw: [-10, 10]}
  tail_size: {tail.size: [0.55, 0.8, 1.1]}
  left_wing: {wing_left.yaw: [7, 4, 0, -5, -18], wing_left.pitch: [5, -10]}
  right_wing: {wing_right.yaw: [7, 4, 0, -5, -18], wing_right.pitch: [5, -10]}
  comb: {comb.size: [0.7, 1.2]}

postures:
  sitting:
    variants: 72
    hide: [spread_wing, shank, toes, middle_toe]
    sink: [0.22, 0.36]
    moves:
      settle: {trunk.width: [1, 1.1], leg.pitch: 58, leg.length: 0.8, shank.pitch: -122}
      tilt: {trunk.pitch: [-8, 8]}
      loll: {trunk.roll: [-20, -5, 5, 20]}
      hunch: {neck1.pitch: [50, 25, 0, -12, 10], neck2.pitch: [20, 8, -10, -15, 5], neck*.length: [0.75, 0.6, 0.5, 0.6, 0.95]}  # from asleep to alert
      look: &look {neck1.yaw: [-22, -3, 3, 22], neck2.yaw: [-25, -5, 5, 25], head.yaw: [-35, -8, 8, 35]}
      nod: {head.pitch: [10, 65]}
  standing:
    variants: 30
    hide: [spread_wing]
    moves:
      lean: {trunk.pitch: [-24, 0], neck1.pitch: [6, -6]}
      crouch: {leg.pitch: [0, 26], shank.pitch: [0, -52]}
      crane: {neck*.length: [0.5, 1], neck1.pitch: [-12, 10]}
      look: *look
      nod: {head.pitch: [-10, 25]}
      stride: &stride {leg_left.pitch: [-34, -6, 6, 34], leg_right.pitch: [34, 6, -6, -34]}
      toes: {foot.yaw: [-6, 10]}
  walking:
    variants: 30
    hide: [spread_wing]
    moves:
      lean: &walking_lean {trunk.pitch: [-16, 0], neck1.pitch: [8, 0], neck*.length: [0.95, 0.7]}
      stride: {leg_left.pitch: [-34, -22, 22, 34], leg_right.pitch: [34, 22, -22, -34]}
  pecking:
    variants: 24
    hide: [spread_wing]
    moves:
      peck: {head.pitch: [45, 75], neck1.pitch: 45, neck2.pitch: 35, leg.pitch: 14, shank.pitch: -28}
      sweep: {neck1.yaw: [-25, 25], head.yaw: [-25, 25]}
      stride: *stride
    reach: {keypoint: bill, height_m: [0.004, 0.03], move: {trunk.pitch: [0, 18, 42], neck1.pitch: [0, 26, 34], neck*.length: [1, 1.15, 1.3]}}
  feeding:
    variants: 24
    hide: [spread_wing]
    station: {name: feed, keypoint: bill, contact_m: 0.1}
    moves:
      crouch: {leg.pitch: [0, 45], shank.pitch: [0, -95]}
      peck: {head.pitch: [30, 60], neck1.pitch: 25, neck2.pitch: 15}
      sweep: {neck1.yaw: [-14, 14]}
    reach: {keypoint: bill, height_m: [0.05, 0.075], move: {trunk.pitch: [0, 8, 26], neck1.pitch: [0, 34, 46], neck2.pitch: [0, 16, 24], neck*.length: [0.9, 1.1, 1.25]}}
  drinking:
    variants: 12
    hide: [spread_wing]
    station: {name: water, keypoint: bill, contact_m: 0.06}
    moves:
      gape: {head.pitch: [-50, -30]}
      stride: *stride
    reach: {keypoint: bill, height_m: 0.18, move: {trunk.pitch: [-34, -5, 12], neck1.pitch: [14, 20, 50], neck*.length: [1.25, 0.9, 0.85]}}
  stretching:  # one wing and the leg under it, or both wings half way
    variants: 12
    sink: [0.05, 0.15]
    moves:
      settle: {leg.pitch: 58, shank.pitch: -122}
      side:
        fan_left.size: [1, 1, 0.8, 0.15, 0.15]
        fan_right.size: [0.15, 0.15, 0.8, 1, 1]
        leg_left.pitch: [12, 12, 0, 0, 0]
        shank_left.pitch: [150, 150, 0, 0, 0]
        leg_right.pitch: [0, 0, 0, 12, 12]
        shank_right.pitch: [0, 0, 0, 150, 150]
        trunk.roll: [8, 8, 0, -8, -8]
      sweep: {fan.yaw: [-8, 18], fan.roll: [-14, 6]}
      hunch: {neck*.length: [0.6, 1]}
      look: *look

gait:
  posture: walking
  standing: standing
  speed_m_s: [0.18, 0.32]
  legs: [{hip: leg, knee: shank, foot: foot, bends: back}]
  stride_m: 0.16
  stance: 0.62
  lift_m: 0.018
  carriage:
    lean: *walking_lean
    crouch: {leg.pitch: 10, shank.pitch: -20}
  step:  # a heavy bird rolls over the foot that carries it, and its head bobs at each step
    trunk.roll: [0, 6, 8, 6, 0, -6, -8, -6, 0]
    trunk.yaw: [-4, -3, 0, 3, 4, 3, 0, -3, -4]
    neck1.pitch: [8, 0, -8, 0, 8, 0, -8, 0, 8]
  sways:
    look: {period_s: [1.5, 4], move: {neck2.yaw: [-20, 20], head.yaw: [-30, 30]}}
    nod: {period_s: [1, 3], move: {head.pitch: [-8, 22]}}
  antics:
    pecking:
      hide: [spread_wing]
      seconds: [1, 3]
      rise: {trunk.pitch: [0, 34], neck1.pitch: [0, 58], neck2.pitch: [0, 35], neck*.length: [1, 1.3], head.pitch: [0, 55]}
      beat_s: [0.35, 0.6]
      beat: {neck1.pitch: [-10, 10, -10]}

colours:
  white: ["#e2e1dd", "#e9eaed", "#e1e3ee"]
  down: ["#d6d0c0", "#dbd8d2"]
  skin: ["#b59c9f", "#a69aab", "#bfaca6"]
  crease: ["#4f4b50", "#6e6664"]
  comb: ["#d08a80", "#c2544e"]
  horn: ["#cdb583", "#d3b9a0"]
  legs: ["#bfae78", "#c4b79a"]
  eye: "#17110d"
  dirt: ["#6f6555", "#918670", "#85817b"]

markings:
  feathers:
    - {colour: white}
    - {colour: down, parts: [neck, head, trunk, breast], beyond: [{at: [0.07, 0, 0.2], towards: [1, 0, 0.5]}], soft_m: 0.05, strength: [0.3, 1]}
    - {colour: white, parts: [trunk, rump, breast, wing], pattern: shingles, size_m: [0.014, 0.028], aspect: [0.5, 0.9], growth: [0, 4], relief: [0.02, 0.25], strength: 0.3}
    - {colour: white, parts: [quills, tail, spread_wing], pattern: rims, relief: [0.04, 0.4], strength: 0.5}
  sparse_patches:  # skin shows between the tracts of feathers
    - {colour: skin, parts: [trunk, rump, breast], inside: [{at: [0.045, 0.025, 0.215], to: [-0.09, 0.02, 0.21], radius_m: 0.016}], soft_m: 0.025, ragged_m: 0.006, strength: [0, 0.5]}
    - {colour: skin, parts: [trunk, rump, breast, neck, wing], pattern: blotches, size_m: [0.05, 0.12], cover: [0.1, 0.45], blur: 1.3, strength: [0.05, 0.35]}
    - {colour: skin, parts: [trunk, rump, breast, neck], pattern: streaks, size_m: [0.025, 0.05], aspect: 0.2, cover: [0.1, 0.3], blur: 0.8, strength: [0.2, 0.6]}
  ruffles:  # from sleek to so ragged that a detector could take one bird for two
    - {colour: crease, parts: [trunk, rump, breast, wing, quills, neck], pattern: streaks, size_m: [0.07, 0.16], aspect: [0.2, 0.5], cover: [0.02, 0.09], blur: 0.3, jagged: 0.2, strength: [0.2, 0.9], chance: 0.45}
    - {colour: crease, parts: [trunk, rump, breast, wing, quills], pattern: blotches, size_m: [0.03, 0.07], cover: [0.02, 0.1], blur: 0.3, jagged: 0.5, strength: [0.2, 0.7], chance: 0.3}
    - {colour: crease, parts: [trunk, rump, breast, wing, neck, head], pattern: streaks, size_m: [0.03, 0.07], aspect: [0.3, 0.8], cover: 0.35, blur: 0.8, strength: [0.02, 0.16]}
    - {colour: crease, parts: [trunk, rump, breast, wing], inside: [{at: [0.035, 0.032, 0.218], to: [-0.075, 0.034, 0.208], radius_m: 0.007}], soft_m: 0.004, ragged_m: 0.007, strength: [0.2, 0.8], chance: 0.4}
    - {colour: crease, parts: [trunk, rump, breast, neck], pattern: blotches, size_m: 0.07, cover: 0.6, blur: 0.4, soft_m: 0.004, ragged_m: 0.003, strength: [0.3, 0.9], chance: 0.4,
       inside: [{at: [0.03, 0, 0.228], to: [0.06, 0.052, 0.205], radius_m: 0.008}]}
  bare_parts:
    - {colour: comb, parts: [head], inside: [{at: [0.14, 0.01, 0.264], radius_m: 0.012}], soft_m: 0.008, strength: [0.2, 0.7]}
    - {colour: comb, parts: [comb, wattle]}
    - {colour: horn, parts: [bill]}
    - {colour: legs, parts: [shank, toes, middle_toe]}
    - {colour: eye, parts: [eye]}
  dirt:
    - {colour: dirt, parts: [trunk, breast, thigh, shank, "*toe*"], beyond: [{at: [0, 0, 0.115], towards: [0, 0, -1]}], soft_m: 0.05, grow_m: [-0.03, 0], strength: [0.05, 0.45]}
    - {colour: dirt, pattern: blotches, size_m: [0.06, 0.16], cover: [0.1, 0.6], blur: 1.5, strength: [0.02, 0.15]}

coats:
  two_weeks:
    share: 0.17
    build: {age: {trunk.size: 0.53, neck1.size: 1.2, head.size: 1.15, tail.size: 1.15, trunk.width: 0.95, comb.size: 0.6}}
    colours: {white: ["#dcdad2", "#dedee1"], down: ["#d8ceae", "#dad6cb"], comb: "#d6b394"}
    hide: [wattle]
    markings: &plumage [feathers, sparse_patches, ruffles, bare_parts, dirt]
  three_weeks:
    share: 0.33
    build: {age: {trunk.size: 0.62, neck1.size: 1.18, head.size: 1.05, tail.size: 1.2, comb.size: 0.65}}
    colours: {comb: ["#d4ad9a", "#d0958a"]}
    hide: [wattle]
    markings: *plumage
  four_weeks:
    share: 0.3
    build: {age: {trunk.size: 0.75, neck1.size: 1.1, tail.size: 1.1, comb.size: 0.8}}
    colours: {comb: ["#d3a094", "#cb7c74"]}
    markings: *plumage
  six_weeks:
    share: 0.2
    build: {age: {trunk.size: 0.94, trunk.width: 1.04}}
    colours: {skin: ["#c8b4b0", "#c2babe"]}
    markings: *plumage
