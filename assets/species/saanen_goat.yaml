# The Saanen dairy goat: a white doe 0.78 m at the withers, and her kids. docs/species.md explains every key.
# Bones and keypoints are named as the Holstein's are. Points are in metres: x forward, y left, z up.
name: saanen_goat
label: goat
length_m: 1.2
coat_px: 256
cell_m: 0.036
grain: {size_m: [0.06, 0.01], strength: [0.08, 0.25]}

bones:
  trunk: {at: [0, 0, 0.6], to: [0.15, 0, 0.6]}
  belly: {parent: trunk, at: [0, 0, 0.6], to: [-0.1, 0, 0.6]}
  chest: {parent: trunk, at: [0.12, 0, 0.62], to: [0.33, 0, 0.62]}
  rump: {parent: trunk, at: [-0.14, 0, 0.67], to: [-0.42, 0, 0.67]}
  udder: {parent: rump, at: [-0.28, 0, 0.52], to: [-0.28, 0, 0.3]}
  neck1: {parent: chest, at: [0.3, 0, 0.63], to: [0.39, 0, 0.73]}
  neck2: {parent: neck1, at: [0.39, 0, 0.73], to: [0.455, 0, 0.82]}
  neck3: {parent: neck2, at: [0.455, 0, 0.82], to: [0.51, 0, 0.91]}
  head: {parent: neck3, at: [0.51, 0, 0.91], to: [0.715, 0, 0.83], level: true}
  jaw: {parent: head, at: [0.56, 0, 0.87], to: [0.69, 0, 0.815]}
  beard: {parent: jaw, at: [0.645, 0, 0.822], to: [0.64, 0, 0.72], level: true}
  wattle: {parent: neck3, at: [0.518, 0, 0.822], to: [0.528, 0, 0.77], level: true}
  ear: {parent: head, at: [0.515, 0.04, 0.945], to: [0.555, 0.165, 1.015], mirror: true}
  horn: {parent: head, at: [0.553, 0.022, 0.97], to: [0.5, 0.035, 1.08], mirror: true}
  tail1: {parent: rump, at: [-0.39, 0, 0.725], to: [-0.44, 0, 0.75]}
  tail2: {parent: tail1, at: [-0.44, 0, 0.75], to: [-0.47, 0, 0.785]}
  tail3: {parent: tail2, at: [-0.47, 0, 0.785], to: [-0.49, 0, 0.84]}
  shoulder: {parent: chest, at: [0.28, 0.07, 0.66], to: [0.255, 0.085, 0.45], mirror: true}
  forearm: {parent: shoulder, at: [0.255, 0.085, 0.45], to: [0.27, 0.075, 0.245], mirror: true}
  foreshank: {parent: forearm, at: [0.27, 0.075, 0.245], to: [0.267, 0.075, 0.08], mirror: true}
  forehoof: {parent: foreshank, at: [0.267, 0.075, 0.08], to: [0.292, 0.075, 0], mirror: true}
  thigh: {parent: rump, at: [-0.3, 0.08, 0.66], to: [-0.26, 0.11, 0.48], mirror: true}
  gaskin: {parent: thigh, at: [-0.26, 0.11, 0.48], to: [-0.395, 0.095, 0.3], mirror: true}
  hindshank: {parent: gaskin, at: [-0.395, 0.095, 0.3], to: [-0.385, 0.095, 0.08], mirror: true}
  hindhoof: {parent: hindshank, at: [-0.385, 0.095, 0.08], to: [-0.36, 0.095, 0], mirror: true}

flesh:
  # Narrow at the withers and widest low on the last ribs, with a sharp spine and a sloping rump.
  barrel: {part: trunk, bone: trunk, at: [0.07, 0, 0.575], to: [-0.06, 0, 0.575], radius_m: [0.178, 0.176], squash: [0.9, 0.76, 1]}
  paunch: {part: trunk, bone: belly, at: [0.03, 0, 0.535], to: [-0.07, 0, 0.53], radius_m: [0.14, 0.152], squash: [1.05, 1.14, 1], blend_m: 0.03}
  ribcage: {part: trunk, bone: chest, at: [0.25, 0, 0.585], to: [0.15, 0, 0.578], radius_m: [0.165, 0.175], squash: [0.72, 0.56, 1], blend_m: 0.025}
  pelvis: {part: trunk, bone: rump, at: [-0.19, 0, 0.63], to: [-0.32, 0, 0.62], radius_m: [0.13, 0.102], squash: [0.85, 0.84, 1], blend_m: 0.03}
  chine: {part: trunk, bone: trunk, at: [0.14, 0, 0.735], to: [-0.14, 0, 0.742], radius_m: 0.022, blend_m: 0.035}
  withers: {part: trunk, bone: chest, at: [0.28, 0, 0.752], to: [0.18, 0, 0.74], radius_m: [0.028, 0.022], blend_m: 0.04}
  sacrum: {part: trunk, bone: rump, at: [-0.2, 0, 0.755], to: [-0.38, 0, 0.712], radius_m: 0.022, blend_m: 0.035}
  hook: {part: trunk, bone: rump, at: [-0.22, 0.02, 0.72], to: [-0.205, 0.056, 0.718], radius_m: [0.026, 0.022], blend_m: 0.04, mirror: true}
  pin: {part: trunk, bone: rump, at: [-0.31, 0.045, 0.67], to: [-0.385, 0.034, 0.66], radius_m: [0.03, 0.025], blend_m: 0.035, mirror: true}
  brisket: {part: trunk, bone: chest, at: [0.27, 0, 0.48], to: [0.35, 0, 0.525], radius_m: [0.06, 0.045], squash: [1, 0.85, 1], blend_m: 0.04}

  neck1: {part: neck, bone: neck1, at: [0.315, 0, 0.645], to: [0.385, 0, 0.722], radius_m: [0.115, 0.084], squash: [0.9, 0.62, 1], blend_m: 0.03}
  neck2: {part: neck, bone: neck2, at: [0.4, 0, 0.742], to: [0.45, 0, 0.812], radius_m: [0.079, 0.064], squash: [1, 0.7, 1], blend_m: 0.005}
  neck3: {part: neck, bone: neck3, at: [0.462, 0, 0.83], to: [0.503, 0, 0.895], radius_m: [0.062, 0.054], squash: [1, 0.76, 1], blend_m: 0.005}

  skull: {part: head, bone: head, at: [0.535, 0, 0.93], to: [0.575, 0, 0.922], radius_m: [0.05, 0.05], squash: [1, 0.98, 1], blend_m: 0.012}
  cheeks: {part: head, bone: head, at: [0.56, 0, 0.878], to: [0.66, 0, 0.848], radius_m: [0.054, 0.028], squash: [1, 0.78, 1], blend_m: 0.014}
  brow: {part: head, bone: head, at: [0.578, 0.038, 0.938], to: [0.594, 0.04, 0.925], radius_m: 0.018, blend_m: 0.012, mirror: true}
  nose: {part: head, bone: head, at: [0.61, 0, 0.9], to: [0.704, 0, 0.85], radius_m: [0.037, 0.027], blend_m: 0.016}
  chin: {part: head, bone: jaw, at: [0.62, 0, 0.842], to: [0.692, 0, 0.822], radius_m: [0.022, 0.016], squash: [1, 1.2, 1], blend_m: 0.006}

  blade: {part: foreleg, bone: shoulder, at: [0.265, 0.038, 0.7], to: [0.315, 0.066, 0.57], radius_m: [0.045, 0.062], squash: [1, 0.6, 1], blend_m: 0.02, mirror: true}
  arm: {part: foreleg, bone: shoulder, at: [0.305, 0.072, 0.56], to: [0.258, 0.082, 0.485], radius_m: 0.055, squash: [1, 0.64, 1], blend_m: 0.014, mirror: true}
  forearm: {part: foreleg, bone: forearm, at: [0.26, 0.084, 0.43], to: [0.27, 0.075, 0.275], radius_m: [0.047, 0.025], squash: [1, 0.8, 1], blend_m: 0.016, mirror: true}
  knee: {part: foreshank, bone: foreshank, at: [0.274, 0.075, 0.246], to: [0.273, 0.075, 0.234], radius_m: 0.027, blend_m: 0.008, mirror: true}
  fore_cannon: {part: foreshank, bone: foreshank, at: [0.268, 0.075, 0.22], to: [0.267, 0.075, 0.095], radius_m: 0.02, blend_m: 0.012, mirror: true}
  fore_fetlock: {part: foreshank, bone: forehoof, at: [0.265, 0.075, 0.078], to: [0.279, 0.075, 0.042], radius_m: 0.023, blend_m: 0.008, mirror: true}

  haunch: {part: thigh, bone: thigh, at: [-0.3, 0.066, 0.615], to: [-0.29, 0.1, 0.51], radius_m: [0.092, 0.088], squash: [1.05, 0.5, 1], blend_m: 0.02, mirror: true}
  stifle: {part: thigh, bone: thigh, at: [-0.225, 0.06, 0.63], to: [-0.232, 0.102, 0.5], radius_m: [0.04, 0.032], blend_m: 0.035, mirror: true}
  gaskin: {part: thigh, bone: gaskin, at: [-0.305, 0.108, 0.455], to: [-0.385, 0.096, 0.33], radius_m: [0.07, 0.034], squash: [1, 0.6, 1], blend_m: 0.016, mirror: true}
  hock: {part: hindshank, bone: hindshank, at: [-0.418, 0.094, 0.325], to: [-0.394, 0.095, 0.285], radius_m: [0.02, 0.029], squash: [1, 0.88, 1], blend_m: 0.012, mirror: true}
  hind_cannon: {part: hindshank, bone: hindshank, at: [-0.395, 0.095, 0.26], to: [-0.386, 0.095, 0.095], radius_m: [0.023, 0.02], blend_m: 0.012, mirror: true}
  hind_fetlock: {part: hindshank, bone: hindhoof, at: [-0.387, 0.095, 0.078], to: [-0.373, 0.095, 0.042], radius_m: 0.023, blend_m: 0.008, mirror: true}

  udder: {part: udder, bone: udder, at: [-0.29, 0, 0.47], to: [-0.285, 0, 0.4], radius_m: [0.075, 0.085], squash: [1.15, 0.85, 1], blend_m: 0.02}
  udder_half: {part: udder, bone: udder, at: [-0.285, 0.032, 0.39], to: [-0.265, 0.042, 0.335], radius_m: [0.058, 0.034], blend_m: 0.012, mirror: true}

parts:
  eye: {bones: [head], mirror: true, ball: {at: [0.596, 0.056, 0.921], radius_m: 0.0105}}
  ear:  # erect, and pointing out and forward
    bones: [ear]
    mirror: true
    tube:
      sides: 8
      path: [[0.513, 0.03, 0.94], [0.52, 0.06, 0.956], [0.529, 0.09, 0.973], [0.539, 0.122, 0.991], [0.549, 0.15, 1.007], [0.557, 0.172, 1.019]]
      radii_m: [0.016, [0.016, 0.021], [0.017, 0.032], [0.014, 0.031], [0.009, 0.021], [0.002, 0.004]]
  ear_tag:
    bones: [ear]
    mirror: true
    sheet: {grid: [2, 2], rows: [[[0.546, 0.09, 0.978], [0.546, 0.094, 0.94]], [[0.55, 0.108, 0.984], [0.553, 0.122, 0.946]]]}
  horn:
    bones: [horn]
    mirror: true
    tube:
      path: [[0.558, 0.021, 0.96], [0.545, 0.024, 1.005], [0.518, 0.03, 1.048], [0.478, 0.042, 1.078], [0.432, 0.06, 1.09], [0.39, 0.082, 1.083]]
      radii_m: [[0.013, 0.02], [0.012, 0.018], [0.01, 0.015], [0.008, 0.012], [0.005, 0.008], 0.002]
  beard:
    bones: [beard]
    tube:
      path: [[0.648, 0, 0.83], [0.646, 0, 0.8], [0.643, 0.001, 0.77], [0.644, -0.001, 0.745], [0.65, 0, 0.722]]
      radii_m: [[0.014, 0.024], [0.014, 0.022], [0.011, 0.017], [0.007, 0.01], 0.001]
  wattle:
    bones: [wattle]
    mirror: true
    tube: {sides: 5, path: [[0.512, 0.016, 0.835], [0.524, 0.02, 0.806], [0.527, 0.021, 0.785], [0.528, 0.021, 0.77]], radii_m: [0.005, 0.005, 0.009, 0.004]}
  collar:
    bones: [neck2]
    mirror: true
    sheet:
      grid: [2, 9]
      lift_m: 0.011
      rows:
        - [[0.392, -0.012, 0.842], [0.38, -0.012, 0.823]]
        - [[0.44, 0.06, 0.805], [0.428, 0.06, 0.786]]
        - [[0.498, -0.012, 0.765], [0.486, -0.012, 0.746]]
  tail:  # short, flat and carried up
    bones: [rump, tail1, tail2, tail3]
    tube:
      path: [[-0.36, 0, 0.712], [-0.405, 0, 0.727], [-0.44, 0, 0.75], [-0.468, 0, 0.785], [-0.484, 0, 0.82], [-0.49, 0, 0.85]]
      radii_m: [[0.026, 0.016], [0.027, 0.017], [0.03, 0.019], [0.029, 0.02], [0.02, 0.015], 0.004]
  fore_hoof: {bones: [forehoof], mirror: true, tube: {path: [[0.278, 0.075, 0.045], [0.285, 0.075, 0.02], [0.29, 0.075, 0.004], [0.29, 0.075, 0]], radii_m: &hoof [0.021, [0.023, 0.027], [0.025, 0.032], [0.024, 0.031]]}}
  hind_hoof: {bones: [hindhoof], mirror: true, tube: {path: [[-0.374, 0.095, 0.045], [-0.367, 0.095, 0.02], [-0.362, 0.095, 0.004], [-0.362, 0.095, 0]], radii_m: *hoof}}
  teat: {bones: [udder], mirror: true, tube: {sides: 5, path: [[-0.262, 0.043, 0.325], [-0.248, 0.05, 0.28], [-0.243, 0.052, 0.262]], radii_m: [0.021, 0.011, 0.005]}}

detail: {head: 2, ear: 1.3, eye: 2, udder: 0.7, fore_hoof: 0.5, hind_hoof: 0.5}

keypoints:
  muzzle: {bone: head, at: [0.722, 0, 0.838], depth_m: 0.015}
  poll: {bone: head, at: [0.535, 0, 0.975], depth_m: 0.02, joins: muzzle}
  ear: {bone: ear, at: [0.555, 0.166, 1.016], depth_m: 0.01, mirror: true, joins: poll}
  neck: {bone: neck2, at: [0.425, 0, 0.777], depth_m: 0.07, joins: poll}
  withers: {bone: chest, at: [0.25, 0, 0.775], depth_m: 0.025, joins: neck}
  back: {bone: trunk, at: [0, 0, 0.76], depth_m: 0.025, joins: withers}
  tail_base: {bone: rump, at: [-0.38, 0, 0.73], depth_m: 0.025, joins: back}
  flank: {bone: belly, at: [-0.04, 0.17, 0.54], depth_m: 0.03, mirror: true, joins: back}
  knee: {bone: foreshank, at: [0.273, 0.075, 0.245], depth_m: 0.035, mirror: true, joins: withers}
  fore_hoof: {bone: forehoof, at: [0.288, 0.075, 0.015], depth_m: 0.035, mirror: true, joins: knee}
  hock: {bone: hindshank, at: [-0.395, 0.095, 0.3], depth_m: 0.04, mirror: true, joins: tail_base}
  hind_hoof: {bone: hindhoof, at: [-0.364, 0.095, 0.015], depth_m: 0.035, mirror: true, joins: hock}

build:
  size: {trunk.size: [0.92, 1.05]}
  condition: {belly.width: [0.9, 1.18], belly.depth: [0.94, 1.08], trunk.width: [0.98, 1.14], chest.width: [1, 1.16], rump.width: [1.02, 1.16], neck*.width: [1, 1.15]}
  length: {trunk.length: [0.95, 1.15], neck*.length: [0.86, 1.02]}
  legs: {"*shank.length": [0.86, 1]}
  udder: {udder.size: [0.85, 1.2]}
  head: {head.size: [1, 1.1]}
  ears: {ear.roll: [-30, -8, 18], ear.length: 0.86}
  listening: {ear.yaw: [-22, 0, 32]}
  horns: {horn.size: [0.6, 1.1], horn.roll: [4, -12]}
  beard: {beard.size: [0.6, 1.15]}
  tail: {tail1.pitch: [-45, 0, 25], tail2.pitch: [-10, 15]}
  tail_length: {tail*.length: [0.7, 0.95]}
  wag: {tail1.yaw: [-20, 20]}

postures:
  standing:
    variants: 30
    sink: &planted [0.004, 0.01]
    moves:
      carriage: {neck1.pitch: [62, 24, 6, -10], head.pitch: [30, 10, 0, -10]}
      look: &look {chest.yaw: [-12, -2, 2, 12], rump.yaw: [8, 1, -1, -8], neck1.yaw: [-30, -5, 5, 30], neck2.yaw: [-18, -4, 4, 18], head.yaw: [-36, -8, 8, 36]}
      nod: &nod {head.pitch: [-12, 12]}
      fore_stance: &fore_stance {shoulder_left.pitch: [-7, 8], shoulder_right.pitch: [8, -7], forehoof_left.pitch: [7, -8], forehoof_right.pitch: [-8, 7]}
      hind_stance: &hind_stance {thigh_left.pitch: [-10, 6], thigh_right.pitch: [6, -10], hindhoof_left.pitch: [10, -6], hindhoof_right.pitch: [-6, 10]}
  walking:
    variants: 18
    sink: *planted
    moves:
      carriage: {neck1.pitch: [44, 6], head.pitch: [14, -8]}
      turn: {chest.yaw: [-12, 12], rump.yaw: [10, -10], neck1.yaw: [-16, 16]}
      stride:  # from one diagonal pair reaching forward to the other
        shoulder_left.pitch: [-17, -4, 15]
        forearm_left.pitch: [-2, -22, 3]
        foreshank_left.pitch: [0, 58, 10]
        forehoof_left.pitch: [19, 25, -8]
        shoulder_right.pitch: [15, 0, -17]
        foreshank_right.pitch: [10, 0, 0]
        forehoof_right.pitch: [-8, 0, 19]
        thigh_left.pitch: [13, -4, -19]
        hindhoof_left.pitch: [0, 4, 19]
        thigh_right.pitch: [-19, -8, 13]
        gaskin_right.pitch: [0, 16, 0]
        hindshank_right.pitch: [0, -26, 0]
        hindhoof_right.pitch: [19, 45, 0]
  nosing:  # the floor
    variants: 12
    sink: *planted
    moves:
      stoop: {chest.pitch: 9, shoulder.pitch: -9, shoulder.length: 0.88, head.pitch: [30, 55]}
      sweep: {neck1.yaw: [-22, 22], head.yaw: [-18, 18]}
      fore_stance: *fore_stance
      hind_stance: *hind_stance
    reach:
      keypoint: muzzle
      height_m: [0.05, 0.18]
      move: {neck1.pitch: [50, 82, 92], neck2.pitch: [6, 16, 22], neck*.length: [1, 1.1, 1.3]}
  feeding:  # with the head through the fence
    variants: 24
    sink: *planted
    station: {name: feed, keypoint: muzzle, contact_m: 0.16}
    moves:
      stoop: {head.pitch: [20, 42], neck*.length: 1.12}
      sweep: {neck2.yaw: [-6, 6], head.yaw: [-20, 20]}
      sway: {rump.yaw: [-10, 10]}
      fore_stance: *fore_stance
      hind_stance: *hind_stance
    reach: {keypoint: muzzle, height_m: [0.26, 0.36], move: {neck1.pitch: [20, 68], neck2.pitch: [0, 22], head.pitch: [0, 14]}}
  rearing:  # with the forefeet on a rail
    variants: 12
    sink: *planted
    station: {name: rail, keypoint: [fore_hoof_left, fore_hoof_right], contact_m: 0.16}
    moves:
      reach_out: {shoulder.pitch: [-24, -14], forearm.pitch: [-28, -14], foreshank.pitch: [55, 30], forehoof.pitch: 15}
      carriage: {neck1.pitch: [42, 20], head.pitch: [6, -22]}
      look: {neck2.yaw: [-15, 15], head.yaw: [-45, 45]}
    reach:
      keypoint: fore_hoof_left
      height_m: 0.93  # from where the hind feet start; they rise 5 cm as the body comes down
      move: {trunk.pitch: [-66, -42], thigh.pitch: [60, 39], hindshank.pitch: [2, 0], udder.pitch: [25, 10], tail1.pitch: [35, 10]}
  lying:
    variants: 24
    sink: [0.1, 0.16]
    either_side: true
    moves:
      fold: {shoulder.pitch: 10, forearm.pitch: -84, forearm.length: 0.85, foreshank.pitch: 162, forehoof.pitch: 20, belly.width: 1.14, belly.depth: 0.92, udder.length: 0.55, tail1.pitch: -30,
             thigh.pitch: -40, gaskin.pitch: 66, hindshank.pitch: -106}
      on_one_hip: {rump.roll: [8, 22], rump.yaw: [-4, -18], chest.yaw: [2, 16], thigh_left.yaw: [14, 26], hindshank_left.yaw: 14, hindshank_left.pitch: [2, 12]}
      foreleg_out: {forearm_left.pitch: [0, 0, 0, 0, -12], foreshank_left.pitch: [0, 0, 0, 0, -150]}
      carriage: {neck1.pitch: [34, 0, -14], head.pitch: [18, 4, -8]}
      look: {neck1.yaw: [-50, -8, 8, 50], neck2.yaw: [-28, -4, 4, 28], head.yaw: [-45, -10, 10, 45]}

gait:
  posture: walking
  standing: standing
  speed_m_s: [0.6, 1]
  legs:  # a four-beat walk: left hind, left fore, right hind, right fore
    - {hip: thigh, knee: hindshank, foot: hindhoof, bends: back}
    - {hip: shoulder, knee: foreshank, foot: forehoof, bends: forward, phase: 0.25}
  stride_m: 0.7
  stance: 0.6
  lift_m: 0.05
  carriage:
    head: {neck1.pitch: [30, 6], head.pitch: [10, -8]}
  step:
    rump.roll: [0, 2, 0, -2, 0]
    neck1.pitch: [4, 0, -4, 0, 4, 0, -4, 0, 4]
  sways:
    look: {period_s: [3, 7], move: {neck*.yaw: [-7, 7], head.yaw: [-12, 12]}}
    nod: {period_s: [3, 6], move: {neck1.pitch: [-8, 10]}}
    wag: {period_s: [0.5, 1.2], move: {tail1.yaw: [-16, 16]}}

colours:
  white: ["#e3d9c3", "#ece7db", "#f2f0eb"]
  cream: ["#c9b791", "#cfc4a8"]
  shadow: "#4a4136"
  stain: ["#b89a5c", "#a58d62"]
  skin: ["#d3a395", "#dab9a9"]
  freckle: "#5c4c48"
  horn: ["#8c7f69", "#b6a586"]
  hoof: ["#6b5e48", "#a08d68"]
  tag: ["#e3c11c", "#e8a21e"]
  collar: ["#27488c", "#26303a", "#a32a24"]
  iris: "#6e5222"
  eye: "#14100c"
  dirt: ["#6d5c40", "#9a865c", "#8f8878"]

markings:
  hair:
    - {colour: white}
    - {colour: cream, pattern: blotches, size_m: [0.25, 0.6], cover: [0.2, 0.6], blur: 1.8, strength: [0.1, 0.5]}
    - {colour: cream, parts: [trunk, neck, beard, tail], inside: [{at: [0.42, 0, 0.86], to: [-0.42, 0, 0.78], radius_m: 0.04}], soft_m: 0.08, strength: [0, 0.5]}
    - {colour: shadow, parts: [trunk, neck, thigh, foreleg], pattern: streaks, size_m: [0.05, 0.1], aspect: [0.15, 0.3], cover: 0.3, blur: 1.3, jagged: 0.5, strength: [0.06, 0.18]}
    - {colour: stain, parts: [trunk, neck, thigh, foreleg], pattern: streaks, size_m: [0.1, 0.2], aspect: [0.3, 0.6], cover: [0.1, 0.35], blur: 1.2, jagged: 0.9, strength: [0.1, 0.45]}
    - {colour: shadow, parts: [beard, tail], pattern: streaks, size_m: 0.1, aspect: 0.1, strength: [0.15, 0.35]}
    - {colour: shadow, pattern: hollows, cover: 0.22, blur: 0.9, strength: [0.14, 0.3]}
    - {colour: shadow, parts: [trunk], inside: [{at: [-0.13, 0.12, 0.68], radius_m: 0.04}], soft_m: 0.07, strength: [0.08, 0.28]}  # the hollow of the flank
  bare_parts:
    - {colour: skin, parts: [udder], beyond: [{at: [0, 0, 0.48], towards: [0, 0, -1]}], soft_m: 0.12, strength: [0.6, 1]}
    - {colour: skin, parts: [teat]}
    - {colour: freckle, parts: [udder, ear], pattern: blotches, size_m: 0.025, cover: 0.06, strength: 0.6, chance: 0.4}
    - {colour: skin, parts: [head], inside: [{at: [0.726, 0, 0.84], radius_m: 0.024}, {at: [0.598, 0.056, 0.92], radius_m: 0.016}], soft_m: 0.016, strength: [0.6, 0.95]}
    - {colour: skin, parts: [ear], inside: [{at: [0.535, 0.065, 0.957], to: [0.554, 0.135, 0.997], radius_m: [0.016, 0.02]}], soft_m: 0.012, strength: [0.6, 1]}
    - {colour: shadow, parts: [head], soft_m: 0.005, strength: 0.85,
       inside: [{at: [0.729, 0.005, 0.848], to: [0.715, 0.018, 0.862], radius_m: 0.0042},
                {at: [0.714, 0, 0.825], to: [0.7, 0.02, 0.828], radius_m: 0.003},
                {at: [0.7, 0.02, 0.828], to: [0.665, 0.027, 0.838], radius_m: 0.003}]}
    - {colour: horn, parts: [horn]}
    - {colour: shadow, parts: [horn], pattern: streaks, size_m: 0.015, aspect: 10, strength: 0.3}
    - {colour: hoof, parts: ["*_hoof"]}
    - {colour: tag, parts: [ear_tag]}
    - {colour: collar, parts: [collar]}
    - {colour: iris, parts: [eye]}
    - {colour: eye, parts: [eye], inside: [{at: [0.588, 0.06, 0.923], to: [0.604, 0.058, 0.919], radius_m: 0.005}], soft_m: 0.003}
  dirt:
    - {colour: dirt, pattern: blotches, size_m: [0.06, 0.15], cover: [0.45, 0.8], blur: 1.4, jagged: 0.6, strength: [0.15, 0.6],
       beyond: [{at: [0, 0, 0.2], towards: [0, 0, -1]}], soft_m: 0.3, grow_m: [-0.1, 0.2]}
    - {colour: dirt, parts: [foreshank, foreleg, hindshank], inside: [{at: [0.295, 0.075, 0.24], radius_m: 0.035}, {at: [-0.42, 0.095, 0.31], radius_m: 0.03}], soft_m: 0.04, strength: [0.2, 0.8]}
    - {colour: dirt, parts: [trunk, thigh, foreleg], pattern: blotches, size_m: [0.12, 0.3], cover: [0.2, 0.6], blur: 1.4, jagged: 0.7, strength: [0.1, 0.5], chance: 0.7,
       inside: [{at: [-0.34, 0.12, 0.52], to: [0.1, 0.14, 0.42], radius_m: 0.12}], soft_m: 0.16}
    - {colour: stain, parts: [trunk, thigh, foreleg, tail, beard], beyond: [{at: [0, 0, 0.48], towards: [-0.25, 0, -1]}], soft_m: 0.2, ragged_m: 0.025, jagged: 0.8, strength: [0.1, 0.6]}

coats:
  hornless: &short_hair
    share: 0.42
    hide: [horn, collar, ear_tag]
    down_m: {trunk: 0.045, neck: 0.035, thigh: 0.05, foreleg: 0.03}
    droop: 0.92
    markings: &all [hair, bare_parts, dirt]
  collared: {<<: *short_hair, share: 0.22, hide: [horn, wattle, beard], down_m: {trunk: 0.035, thigh: 0.04, foreleg: 0.025}}
  horned: {<<: *short_hair, share: 0.24, hide: [collar], down_m: {trunk: 0.065, neck: 0.045, thigh: 0.075, foreleg: 0.04}}
  kid:
    share: 0.12
    hide: [horn, beard, collar, udder, teat, ear_tag]
    down_m: {trunk: 0.035, neck: 0.03, thigh: 0.035, foreleg: 0.025}
    droop: 0.75
    never: [feeding, rearing]  # the fence is too high
    colours: {white: ["#ece7db", "#f2f0eb"], cream: "#d9d2bf"}
    build:
      age: {trunk.size: [0.5, 0.7], head.size: [1.36, 1.18], head.length: 0.84, jaw.length: 0.84, ear.size: 1.02}
      slim: {trunk.length: 0.75, trunk.depth: 0.88, belly.size: 0.78, chest.depth: 0.9, neck*.length: 0.85, "*shank.width": 1.25, "*shank.depth": 1.25}
    markings: *all
