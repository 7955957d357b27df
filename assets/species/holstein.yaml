# The Holstein dairy cow, 1.45 m at the withers. docs/species.md explains every key.
# Points are in the rest pose, in metres: x forward, y left, z up.
name: holstein
label: cow
length_m: 2.5
coat_px: 512
cell_m: 0.056
grain: {size_m: [0.07, 0.014], strength: [0.05, 0.25]}
suppleness: 10

bones:
  trunk: {at: [0, 0, 1.1], to: [0.3, 0, 1.1]}
  belly: {parent: trunk, at: [0, 0, 1.1], to: [-0.2, 0, 1.1]}
  chest: {parent: trunk, at: [0.3, 0, 1.15], to: [0.7, 0, 1.15]}
  rump: {parent: trunk, at: [-0.3, 0, 1.25], to: [-0.88, 0, 1.25]}
  udder: {parent: rump, at: [-0.52, 0, 0.86], to: [-0.52, 0, 0.5]}
  neck1: {parent: chest, at: [0.68, 0, 1.16], to: [0.92, 0, 1.22]}
  neck2: {parent: neck1, at: [0.92, 0, 1.22], to: [1.12, 0, 1.29]}
  neck3: {parent: neck2, at: [1.12, 0, 1.29], to: [1.31, 0, 1.36]}
  head: {parent: neck3, at: [1.31, 0, 1.36], to: [1.69, 0, 1.05], level: true}
  jaw: {parent: head, at: [1.4, 0, 1.24], to: [1.64, 0, 1.06]}
  tongue: {parent: head, at: [1.57, 0, 1.14], to: [1.67, 0, 1.07]}  # inside the mouth until it is lengthened
  ear: {parent: head, at: [1.325, 0.1, 1.39], to: [1.31, 0.33, 1.41], mirror: true}
  tail1: {parent: rump, at: [-0.86, 0, 1.42], to: [-0.96, 0, 1.24]}
  tail2: {parent: tail1, at: [-0.96, 0, 1.24], to: [-0.975, 0, 0.9]}
  tail3: {parent: tail2, at: [-0.975, 0, 0.9], to: [-0.97, 0, 0.4]}
  shoulder: {parent: chest, at: [0.6, 0.16, 1.2], to: [0.55, 0.19, 0.82], mirror: true}
  forearm: {parent: shoulder, at: [0.55, 0.19, 0.82], to: [0.57, 0.17, 0.43], mirror: true}
  foreshank: {parent: forearm, at: [0.57, 0.17, 0.43], to: [0.565, 0.17, 0.14], mirror: true}
  forehoof: {parent: foreshank, at: [0.565, 0.17, 0.14], to: [0.61, 0.17, 0], mirror: true}
  thigh: {parent: rump, at: [-0.62, 0.17, 1.24], to: [-0.54, 0.21, 0.88], mirror: true}
  gaskin: {parent: thigh, at: [-0.54, 0.21, 0.88], to: [-0.76, 0.18, 0.53], mirror: true}
  hindshank: {parent: gaskin, at: [-0.76, 0.18, 0.53], to: [-0.735, 0.18, 0.14], mirror: true}
  hindhoof: {parent: hindshank, at: [-0.735, 0.18, 0.14], to: [-0.69, 0.18, 0], mirror: true}

flesh:
  # A wedge from the side and from above: narrow at the withers, deep and wide at the last ribs.
  barrel: {part: trunk, bone: trunk, at: [0.16, 0, 1.02], to: [-0.12, 0, 1.04], radius_m: [0.385, 0.375], squash: [0.9, 0.8, 1]}
  paunch: {part: trunk, bone: belly, at: [0.12, 0, 0.94], to: [-0.12, 0, 0.95], radius_m: [0.3, 0.33], squash: [1.1, 1.08, 1], blend_m: 0.06}
  ribcage: {part: trunk, bone: chest, at: [0.54, 0, 1.03], to: [0.32, 0, 1.02], radius_m: [0.355, 0.375], squash: [0.75, 0.7, 1], blend_m: 0.04}
  pelvis: {part: trunk, bone: rump, at: [-0.38, 0, 1.13], to: [-0.68, 0, 1.18], radius_m: [0.3, 0.235], squash: [0.8, 0.9, 1], blend_m: 0.05}
  loin: {part: trunk, bone: trunk, at: [0.05, 0, 1.345], to: [-0.3, 0, 1.375], radius_m: [0.05, 0.055], squash: [2, 3, 1], blend_m: 0.03}
  hunger_groove: {part: trunk, bone: trunk, at: [-0.2, 0.42, 1.31], radius_m: 0.15, blend_m: 0.1, mirror: true, carve: true}
  chine: {part: trunk, bone: trunk, at: [0.28, 0, 1.39], to: [-0.28, 0, 1.415], radius_m: 0.035, blend_m: 0.05}
  withers: {part: trunk, bone: chest, at: [0.62, 0, 1.385], to: [0.38, 0, 1.38], radius_m: [0.055, 0.04], blend_m: 0.07}
  sacrum: {part: trunk, bone: rump, at: [-0.4, 0, 1.43], to: [-0.82, 0, 1.415], radius_m: [0.038, 0.04], blend_m: 0.06}
  hook: {part: trunk, bone: rump, at: [-0.44, 0.1, 1.325], to: [-0.4, 0.215, 1.36], radius_m: [0.1, 0.052], squash: [1.25, 1, 1], blend_m: 0.075, mirror: true}
  thurl: {part: trunk, bone: rump, at: [-0.46, 0.16, 1.3], to: [-0.64, 0.17, 1.26], radius_m: 0.06, blend_m: 0.05, mirror: true}
  pin: {part: trunk, bone: rump, at: [-0.7, 0.1, 1.29], to: [-0.855, 0.1, 1.33], radius_m: [0.07, 0.042], blend_m: 0.06, mirror: true}
  brisket: {part: trunk, bone: chest, at: [0.6, 0, 0.8], to: [0.76, 0, 0.85], radius_m: [0.13, 0.11], squash: [1, 0.8, 1], blend_m: 0.08}

  neck1: {part: neck, bone: neck1, at: [0.72, 0, 1.15], to: [0.9, 0, 1.2], radius_m: [0.27, 0.22], squash: [0.7, 0.62, 1], blend_m: 0.04}
  neck2: {part: neck, bone: neck2, at: [0.95, 0, 1.215], to: [1.1, 0, 1.27], radius_m: [0.21, 0.178], squash: [0.7, 0.62, 1], blend_m: 0.008}
  neck3: {part: neck, bone: neck3, at: [1.14, 0, 1.285], to: [1.26, 0, 1.33], radius_m: [0.172, 0.15], squash: [0.7, 0.66, 1], blend_m: 0.008}
  dewlap: {part: neck, bone: neck1, at: [0.83, 0, 0.92], to: [0.95, 0, 1.05], radius_m: [0.11, 0.1], squash: [1, 0.36, 1], blend_m: 0.03}
  throat: {part: neck, bone: neck2, at: [1, 0, 1.08], to: [1.17, 0, 1.17], radius_m: [0.09, 0.07], squash: [1, 0.42, 1], blend_m: 0.02}

  skull: {part: head, bone: head, at: [1.355, 0, 1.39], to: [1.44, 0, 1.3], radius_m: 0.094, squash: [1, 1.2, 1], blend_m: 0.02}
  poll: {part: head, bone: head, at: [1.345, -0.05, 1.455], to: [1.345, 0.05, 1.455], radius_m: 0.042, blend_m: 0.03}
  cheeks: {part: head, bone: head, at: [1.37, 0, 1.245], to: [1.56, 0, 1.145], radius_m: [0.118, 0.068], squash: [1, 0.86, 1], blend_m: 0.025}
  brow: {part: head, bone: head, at: [1.43, 0.07, 1.375], to: [1.47, 0.082, 1.335], radius_m: [0.03, 0.036], blend_m: 0.025, mirror: true}
  nose: {part: head, bone: head, at: [1.48, 0, 1.29], to: [1.645, 0, 1.15], radius_m: [0.08, 0.062], squash: [1, 1.14, 1], blend_m: 0.03}
  muzzle: {part: head, bone: head, at: [1.672, -0.026, 1.112], to: [1.672, 0.026, 1.112], radius_m: 0.06, blend_m: 0.02}
  chin: {part: head, bone: jaw, at: [1.52, 0, 1.135], to: [1.63, 0, 1.062], radius_m: [0.04, 0.036], squash: [1, 1.45, 1], blend_m: 0.012}

  blade: {part: foreleg, bone: shoulder, at: [0.58, 0.075, 1.25], to: [0.66, 0.15, 1.03], radius_m: [0.11, 0.14], squash: [1, 0.6, 1], blend_m: 0.04, mirror: true}
  arm: {part: foreleg, bone: shoulder, at: [0.66, 0.165, 1.01], to: [0.55, 0.185, 0.88], radius_m: [0.12, 0.125], squash: [1, 0.65, 1], blend_m: 0.02, mirror: true}
  forearm: {part: foreleg, bone: forearm, at: [0.56, 0.185, 0.77], to: [0.57, 0.17, 0.49], radius_m: [0.105, 0.055], squash: [1, 0.8, 1], blend_m: 0.025, mirror: true}
  knee: {part: foreshank, bone: foreshank, at: [0.576, 0.17, 0.435], to: [0.574, 0.17, 0.41], radius_m: 0.054, blend_m: 0.015, mirror: true}
  fore_cannon: {part: foreshank, bone: foreshank, at: [0.567, 0.17, 0.38], to: [0.565, 0.17, 0.17], radius_m: [0.043, 0.04], blend_m: 0.025, mirror: true}
  fore_fetlock: {part: foreshank, bone: forehoof, at: [0.562, 0.17, 0.14], to: [0.585, 0.17, 0.08], radius_m: 0.048, blend_m: 0.015, mirror: true}

  haunch: {part: thigh, bone: thigh, at: [-0.62, 0.15, 1.1], to: [-0.6, 0.2, 0.93], radius_m: [0.2, 0.19], squash: [1.05, 0.58, 1], blend_m: 0.03, mirror: true}
  stifle: {part: thigh, bone: thigh, at: [-0.46, 0.17, 1.12], to: [-0.46, 0.215, 0.93], radius_m: 0.075, blend_m: 0.07, mirror: true}
  buttock: {part: thigh, bone: thigh, at: [-0.8, 0.11, 1.22], to: [-0.75, 0.17, 0.9], radius_m: [0.07, 0.065], blend_m: 0.04, mirror: true}
  gaskin: {part: thigh, bone: gaskin, at: [-0.63, 0.21, 0.82], to: [-0.75, 0.182, 0.58], radius_m: [0.15, 0.074], squash: [1, 0.6, 1], blend_m: 0.025, mirror: true}
  hock: {part: hindshank, bone: hindshank, at: [-0.755, 0.18, 0.52], to: [-0.76, 0.18, 0.47], radius_m: [0.064, 0.055], squash: [1, 0.85, 1], blend_m: 0.015, mirror: true}
  heel: {part: hindshank, bone: hindshank, at: [-0.83, 0.178, 0.59], to: [-0.785, 0.18, 0.48], radius_m: 0.03, blend_m: 0.025, mirror: true}
  hind_cannon: {part: hindshank, bone: hindshank, at: [-0.76, 0.18, 0.44], to: [-0.738, 0.18, 0.17], radius_m: [0.049, 0.043], squash: [1, 0.88, 1], blend_m: 0.02, mirror: true}
  hind_fetlock: {part: hindshank, bone: hindhoof, at: [-0.738, 0.18, 0.14], to: [-0.712, 0.18, 0.08], radius_m: 0.048, blend_m: 0.015, mirror: true}

  udder: {part: udder, bone: udder, at: [-0.42, 0, 0.7], to: [-0.6, 0, 0.7], radius_m: [0.16, 0.175], squash: [1, 0.9, 1], blend_m: 0.03}
  rear_udder: {part: udder, bone: udder, at: [-0.67, 0, 0.74], to: [-0.75, 0, 1], radius_m: [0.125, 0.06], blend_m: 0.03}

parts:
  eye: {bones: [head], mirror: true, ball: {at: [1.462, 0.115, 1.305], radius_m: 0.021}}
  ear:
    bones: [ear]
    mirror: true
    tube:
      sides: 8
      path: [[1.325, 0.08, 1.39], [1.322, 0.135, 1.393], [1.318, 0.19, 1.397], [1.316, 0.25, 1.402], [1.316, 0.3, 1.408], [1.32, 0.33, 1.412]]
      radii_m: [[0.03, 0.03], [0.028, 0.036], [0.038, 0.062], [0.036, 0.066], [0.024, 0.046], [0.006, 0.012]]
  ear_tag:
    bones: [ear]
    mirror: true
    sheet:
      grid: [3, 2]
      rows:
        - [[1.357, 0.215, 1.405], [1.362, 0.195, 1.37], [1.358, 0.195, 1.315]]
        - [[1.357, 0.235, 1.405], [1.362, 0.255, 1.37], [1.358, 0.255, 1.315]]
  tongue:
    bones: [tongue]
    tube:
      path: [[1.57, 0, 1.14], [1.62, 0, 1.105], [1.655, 0, 1.08], [1.67, 0, 1.07]]
      radii_m: [[0.03, 0.014], [0.032, 0.014], [0.024, 0.011], [0.01, 0.006]]
  tail:
    bones: [rump, tail1, tail2, tail3]
    tube:
      path: [[-0.78, 0, 1.42], [-0.87, 0, 1.42], [-0.93, 0, 1.36], [-0.96, 0, 1.24], [-0.972, 0, 1.06], [-0.975, 0, 0.9], [-0.974, 0, 0.7]]
      radii_m: [0.04, 0.042, 0.035, 0.028, 0.022, 0.018, 0.016]
  switch:
    bones: [tail3]
    tube:
      path: [[-0.974, 0, 0.76], [-0.975, 0, 0.66], [-0.972, 0.004, 0.55], [-0.966, 0, 0.45], [-0.97, -0.006, 0.36]]
      radii_m: [0.016, 0.036, 0.046, 0.033, 0.006]
  fore_hoof_outer: {bones: [forehoof], mirror: true, tube: {path: [[0.585, 0.194, 0.085], [0.597, 0.198, 0.04], [0.607, 0.201, 0.008], [0.607, 0.201, 0]], radii_m: &claw [[0.028, 0.048], [0.031, 0.058], [0.032, 0.068], [0.03, 0.066]]}}
  fore_hoof_inner: {bones: [forehoof], mirror: true, tube: {path: [[0.585, 0.146, 0.085], [0.597, 0.142, 0.04], [0.607, 0.139, 0.008], [0.607, 0.139, 0]], radii_m: *claw}}
  hind_hoof_outer: {bones: [hindhoof], mirror: true, tube: {path: [[-0.712, 0.204, 0.085], [-0.7, 0.208, 0.04], [-0.69, 0.211, 0.008], [-0.69, 0.211, 0]], radii_m: *claw}}
  hind_hoof_inner: {bones: [hindhoof], mirror: true, tube: {path: [[-0.712, 0.156, 0.085], [-0.7, 0.152, 0.04], [-0.69, 0.149, 0.008], [-0.69, 0.149, 0]], radii_m: *claw}}
  fore_teat: {bones: [udder], mirror: true, tube: {sides: 5, path: [[-0.4, 0.07, 0.58], [-0.395, 0.078, 0.5], [-0.395, 0.078, 0.49]], radii_m: [0.018, 0.013, 0.007]}}
  hind_teat: {bones: [udder], mirror: true, tube: {sides: 5, path: [[-0.58, 0.055, 0.56], [-0.58, 0.06, 0.485], [-0.58, 0.06, 0.475]], radii_m: [0.018, 0.013, 0.007]}}

detail: {head: 1.7, ear: 1.2, eye: 1.5, udder: 0.6, tongue: 0.5, fore_hoof_outer: 0.5, fore_hoof_inner: 0.5, hind_hoof_outer: 0.5, hind_hoof_inner: 0.5}

keypoints:
  muzzle: {bone: head, at: [1.705, 0, 1.08], depth_m: 0.03}
  poll: {bone: head, at: [1.345, 0, 1.49], depth_m: 0.03, joins: muzzle}
  ear: {bone: ear, at: [1.319, 0.32, 1.411], depth_m: 0.02, mirror: true, joins: poll}
  neck: {bone: neck2, at: [1.02, 0, 1.26], depth_m: 0.17, joins: poll}
  withers: {bone: chest, at: [0.56, 0, 1.44], depth_m: 0.04, joins: neck}
  back: {bone: trunk, at: [0, 0, 1.44], depth_m: 0.04, joins: withers}
  tail_base: {bone: rump, at: [-0.84, 0, 1.45], depth_m: 0.04, joins: back}
  flank: {bone: belly, at: [-0.05, 0.35, 1], depth_m: 0.05, mirror: true, joins: back}
  knee: {bone: foreshank, at: [0.575, 0.17, 0.43], depth_m: 0.07, mirror: true, joins: withers}
  fore_hoof: {bone: forehoof, at: [0.605, 0.17, 0.03], depth_m: 0.07, mirror: true, joins: knee}
  hock: {bone: hindshank, at: [-0.76, 0.18, 0.53], depth_m: 0.09, mirror: true, joins: tail_base}
  hind_hoof: {bone: hindhoof, at: [-0.692, 0.18, 0.03], depth_m: 0.07, mirror: true, joins: hock}

build:
  size: {trunk.size: [0.94, 1.04]}
  condition: {belly.width: [0.98, 1.18], belly.depth: [0.96, 1.08], trunk.width: [1.02, 1.14], chest.width: [1.04, 1.16], rump.width: [1, 1.1]}
  length: {trunk.length: [0.92, 1.06], neck*.length: [0.84, 0.96]}
  udder: {udder.size: [0.8, 1.08]}
  head: {head.size: [1.02, 1.1], head.width: [1.12, 1.02], ear.length: 0.9}
  ears: {ear.roll: [-18, 22], ear.pitch: [-30, -5]}
  listening: {ear.yaw: [-18, 0, 30]}
  tail: {tail3.length: [0.75, 1.05]}

postures:
  standing:
    variants: 24
    sink: [0.005, 0.012]
    moves:
      carriage: &carriage {neck1.pitch: [26, 8, -14], neck2.pitch: [4, 0, -6], head.pitch: [14, 2, -12]}
      look: &look {chest.yaw: [-7, -2, 0, 2, 7], neck*.yaw: [-17, -6, 0, 6, 17], head.yaw: [-22, -8, 0, 8, 22]}
      nod: &nod {head.pitch: [-10, 10]}
      fore_stance: &fore_stance {shoulder_left.pitch: [-7, 8], shoulder_right.pitch: [8, -7], forehoof_left.pitch: [7, -8], forehoof_right.pitch: [-8, 7]}
      hind_stance: &hind_stance {thigh_left.pitch: [-10, 6], thigh_right.pitch: [6, -10], hindhoof_left.pitch: [10, -6], hindhoof_right.pitch: [-6, 10]}
      swish: &swish {tail1.roll: [-12, -2, 0, 0, 0, 2, 12], tail2.roll: [-16, -3, 0, 0, 0, 3, 16], tail3.roll: [-24, -4, 0, 0, 0, 4, 24]}
  walking:
    variants: 12
    sink: [0.005, 0.012]
    moves:
      carriage: {neck1.pitch: [28, 4], head.pitch: [8, -10]}
      turn: {chest.yaw: [-7, 7], rump.yaw: [6, -6], neck*.yaw: [-6, 6]}
      stride:  # one whole cycle of a four-beat walk: left hind, left fore, right hind, right fore
        thigh_left.pitch: [-19, -12, -5, 2, 9, 14, 0, -18, -19]
        gaskin_left.pitch: [0, 0, 0, 0, 0, 4, 16, 10, 0]
        hindshank_left.pitch: [4, 0, 0, 0, 2, 0, -28, -16, 4]
        hindhoof_left.pitch: [15, 12, 5, -2, -8, 5, 50, 35, 15]
        shoulder_left.pitch: [0, -14, -15, -9, -3, 4, 10, 14, 0]
        forearm_left.pitch: [-16, -14, -2, 0, 0, 0, 2, 3, -16]
        foreshank_left.pitch: [55, 32, 0, 0, 0, 0, 0, 8, 55]
        forehoof_left.pitch: [30, 20, 17, 9, 3, -4, -10, 0, 30]
        thigh_right.pitch: [9, 14, 0, -18, -19, -12, -5, 2, 9]
        gaskin_right.pitch: [0, 4, 16, 10, 0, 0, 0, 0, 0]
        hindshank_right.pitch: [2, 0, -28, -16, 4, 0, 0, 0, 2]
        hindhoof_right.pitch: [-8, 5, 50, 35, 15, 12, 5, -2, -8]
        shoulder_right.pitch: [-3, 4, 10, 14, 0, -14, -15, -9, -3]
        forearm_right.pitch: [0, 0, 2, 3, -16, -14, -2, 0, 0]
        foreshank_right.pitch: [0, 0, 0, 8, 55, 32, 0, 0, 0]
        forehoof_right.pitch: [3, -4, -10, 0, 30, 20, 17, 9, 3]
      swish: *swish
  grazing:
    variants: 12
    sink: [0.005, 0.012]
    moves:
      stoop: {chest.pitch: 5, shoulder.pitch: -5, shoulder.length: 0.92, head.pitch: [12, 32]}
      sweep: {neck1.yaw: [-16, 16], head.yaw: [-14, 14]}
      fore_stance: {shoulder_left.pitch: [-14, 13], shoulder_right.pitch: [13, -14], forehoof_left.pitch: [14, -13], forehoof_right.pitch: [-13, 14]}
      hind_stance: *hind_stance
      swish: *swish
    reach:
      keypoint: muzzle
      height_m: [0.05, 0.12]
      move: {neck1.pitch: [25, 52, 62], neck2.pitch: [6, 14, 18], neck3.pitch: [0, 2, 4], neck*.length: [1, 1.15, 1.5]}
  lying:  # on the breastbone and the right hip, with the forelegs folded and the hind legs out to the left
    variants: 36
    either_side: true
    sink: [0.14, 0.2]
    moves:
      settle: {trunk.roll: [12, 22], chest.roll: [-8, -16], rump.roll: [18, 22], rump.pitch: -19, belly.width: 1.14, belly.depth: 0.94, udder.roll: 25, udder.length: 0.7}
      curl: {chest.yaw: [0, 16], rump.yaw: [0, -14]}
      fold: {shoulder.pitch: 8, shoulder.length: 0.9, forearm.pitch: -80, forearm.length: 0.85, foreshank.pitch: 164, forehoof.pitch: 15, forearm.yaw: 6}
      upper_hind: {thigh_left.pitch: [-26, -14], gaskin_left.pitch: [50, 16], hindshank_left.pitch: [-92, -60], hindhoof_left.pitch: 20, thigh_left.roll: [-6, 3]}
      under_hind: {thigh_right.pitch: -8, thigh_right.roll: -14, thigh_right.width: 1.35, gaskin_right.pitch: -50, gaskin_right.roll: -50, hindshank_right.pitch: -45}
      carriage: {neck1.pitch: [16, -6, -20], neck2.pitch: [0, -6, -8], head.pitch: [8, -4, -14]}
      look: {neck*.yaw: [-16, -6, 0, 6, 12, 22, 44], head.yaw: [-20, -6, 0, 6, 12, 20, 30]}
      tail: {tail1.roll: -10, tail1.pitch: 8, tail2.pitch: [-20, 0], tail3.pitch: [-50, -20], tail3.roll: [35, 55], tail3.length: 0.8}

gait:
  posture: walking
  standing: standing
  speed_m_s: [0.9, 1.3]
  legs:  # a four-beat walk: left hind, left fore, right hind, right fore
    - {hip: thigh, knee: hindshank, foot: hindhoof, bends: back}
    - {hip: shoulder, knee: foreshank, foot: forehoof, bends: forward, phase: 0.25}
  stride_m: 1.4
  stance: 0.62
  lift_m: 0.08
  carriage:
    head: {neck1.pitch: [20, 4], head.pitch: [4, -10]}
  step:
    rump.roll: [0, 2, 0, -2, 0]
    rump.yaw: [-2, 0, 2, 0, -2]
    neck1.pitch: [3, 0, -3, 0, 3, 0, -3, 0, 3]
  sways:
    look: {period_s: [6, 14], move: {neck*.yaw: [-5, 5]}}
    nod: {period_s: [5, 11], move: {neck1.pitch: [-5, 6]}}
    swish: {period_s: [1.6, 3], move: {tail1.roll: [-10, 10], tail2.roll: [-12, 12]}}
    ears: {period_s: [2, 5], move: {ear.yaw: [-14, 14]}}

colours:
  white: ["#cfc8b8", "#dfdbd2", "#e8e6e2"]
  patch: ["#121113", "#1b1a1c", "#242120"]
  sheen: ["#8b8f98", "#9a948c"]
  shadow: "#17130f"
  skin: ["#d2a494", "#dcbcab"]
  nose: ["#1d1b1c", "#2e2929", "#6a5552", "#c9988c"]
  ear_lining: ["#2a2220", "#5d4a42"]
  tongue: ["#b9807e", "#c99490"]
  hoof: ["#35302a", "#6d6250"]
  tag: ["#e3c11c", "#ecd23a", "#e8a21e"]
  eye: "#0a0808"
  dirt: ["#4a3d2a", "#76613f", "#948562"]

markings:
  mostly_dark:
    - {colour: patch}
    - &flecks {colour: white, pattern: blotches, size_m: [0.6, 1.1], cover: [0.02, 0.14], blur: 0.04, jagged: [0.05, 0.25]}
    - &shoulder_band {colour: white, inside: [{at: [0.45, 0, 1.45], to: [0.42, 0.25, 0.75], radius_m: 0.05}], grow_m: [-0.06, 0.06], ragged_m: 0.08, jagged: 0.12, chance: 0.7}
    - &hip_band {colour: white, inside: [{at: [-0.62, 0, 1.45], to: [-0.35, 0.3, 0.8], radius_m: 0.06}], grow_m: [-0.06, 0.1], ragged_m: 0.09, jagged: 0.12, chance: 0.75}
  pied:
    - {colour: patch}
    - {<<: *flecks, size_m: [0.7, 1.3], cover: [0.2, 0.5]}
    - *shoulder_band
    - *hip_band
  mostly_white:
    - {colour: white}
    - {colour: patch, pattern: blotches, size_m: [0.4, 0.9], cover: [0.12, 0.5], blur: 0.04, jagged: [0.08, 0.35]}
    - {colour: patch, pattern: blotches, size_m: [0.12, 0.2], cover: [0.02, 0.07], blur: 0.08, chance: 0.5}
  dark_head:
    - {colour: patch, beyond: [{at: [1.15, 0, 1.3], towards: [1, 0, 0.3]}], grow_m: [-0.03, 0.35], ragged_m: 0.05, jagged: 0.3, chance: 0.9}
  white_points:  # legs, belly and switch
    - {colour: white, beyond: [{at: [0, 0, 0.66], towards: [0, 0, -1]}], grow_m: [-0.14, 0.14], ragged_m: 0.06, jagged: 0.15}
    - {colour: white, parts: [udder, switch], chance: 0.9}
    - {colour: white, parts: [tail], beyond: [{at: [0, 0, 1.05], towards: [0, 0, -1]}], grow_m: [-0.2, 0.3]}
  blaze:
    - {colour: white, parts: [head], inside: [{at: [1.47, 0, 1.41], radius_m: 0.05}], grow_m: [-0.02, 0.025], ragged_m: 0.012, soft_m: 0.006, chance: 0.85}
    - {colour: white, parts: [head], inside: [{at: [1.44, 0, 1.44], to: [1.58, 0, 1.29], radius_m: [0.07, 0.035]}, {at: [1.58, 0, 1.29], to: [1.7, 0, 1.16], radius_m: [0.035, 0.055]}],
       grow_m: [-0.012, 0.035], ragged_m: 0.006, soft_m: 0.006, chance: 0.55}
  bare_parts:
    - {colour: skin, parts: [udder], beyond: [{at: [0, 0, 0.8], towards: [0, 0, -1]}], soft_m: 0.3, strength: [0.4, 0.95]}
    - {colour: skin, parts: ["*_teat"]}
    - {colour: nose, parts: [head], inside: [{at: [1.715, 0.02, 1.1], radius_m: 0.062}], soft_m: 0.012}
    - {colour: shadow, parts: [head], soft_m: 0.01, strength: 0.9,
       inside: [{at: [1.718, 0.042, 1.128], to: [1.698, 0.06, 1.146], radius_m: [0.018, 0.011]},
                {at: [1.68, 0, 1.052], to: [1.65, 0.06, 1.072], radius_m: 0.007},
                {at: [1.65, 0.06, 1.072], to: [1.59, 0.065, 1.115], radius_m: 0.006},
                {at: [1.445, 0.112, 1.32], to: [1.482, 0.1, 1.292], radius_m: [0.022, 0.014]}]}
    - {colour: ear_lining, parts: [ear], inside: [{at: [1.358, 0.17, 1.393], to: [1.352, 0.27, 1.402], radius_m: [0.028, 0.032]}], soft_m: 0.02, strength: [0.6, 0.95]}
    - {colour: tongue, parts: [tongue]}
    - {colour: hoof, parts: ["*_hoof_*"]}
    - {colour: tag, parts: [ear_tag]}
    - {colour: eye, parts: [eye]}
  modelling:  # light on the bones and shade between the muscles
    - {colour: shadow, pattern: hollows, cover: 0.25, blur: 0.8, strength: [0.18, 0.42]}
    - {colour: sheen, pattern: ridges, cover: 0.22, blur: 0.9, strength: [0.04, 0.14]}
    - {colour: shadow, parts: [trunk], pattern: streaks, size_m: [0.11, 0.15], aspect: [7, 12], cover: 0.4, blur: 1.2, strength: [0.05, 0.25],
       inside: [{at: [0.3, 0.28, 1.1], to: [0, 0.33, 1.1], radius_m: 0.19}], soft_m: 0.15}
    - {colour: shadow, parts: [neck], pattern: streaks, size_m: [0.04, 0.07], aspect: [6, 10], cover: 0.35, blur: 1, strength: [0.1, 0.3]}
    - {colour: sheen, parts: [trunk, neck, foreleg, thigh], pattern: streaks, size_m: [0.12, 0.3], aspect: [1.5, 3], cover: 0.25, blur: 1.1, jagged: 0.5, strength: [0.02, 0.15]}
    - {colour: shadow, pattern: blotches, size_m: [0.06, 0.2], cover: 0.35, blur: 1.4, jagged: 0.8, strength: [0.06, 0.24]}
    - {colour: shadow, parts: [switch], pattern: streaks, size_m: 0.3, aspect: 0.08, strength: [0.2, 0.5]}
  dirt:
    - {colour: dirt, pattern: blotches, size_m: [0.12, 0.3], cover: [0.45, 0.8], blur: 1.3, jagged: 0.6, strength: [0.2, 0.75],
       beyond: [{at: [0, 0, 0.45], towards: [-0.15, 0, -1]}], soft_m: 0.5, grow_m: [-0.15, 0.3]}
    - {colour: dirt, parts: [trunk, thigh, tail, udder], pattern: blotches, size_m: [0.1, 0.3], cover: [0.2, 0.6], blur: 1.6, jagged: 0.9, strength: [0.1, 0.45], chance: 0.6,
       inside: [{at: [-0.8, 0.15, 1.2], to: [-0.45, 0.3, 0.8], radius_m: 0.25}], soft_m: 0.3}

coats:
  mostly_dark: &sleek
    share: 0.38
    gloss: 0.004
    roughness: 0.45
    markings: [mostly_dark, dark_head, white_points, blaze, bare_parts, modelling, dirt]
  pied: {<<: *sleek, share: 0.38, markings: [pied, dark_head, white_points, blaze, bare_parts, modelling, dirt]}
  mostly_white: {<<: *sleek, share: 0.24, markings: [mostly_white, dark_head, white_points, blaze, bare_parts, modelling, dirt]}
