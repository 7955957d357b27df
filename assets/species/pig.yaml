# The domestic pig, from piglet to finisher. docs/species.md explains every key.
# Points are in the rest pose of a 100 kg finisher, in metres: x forward, y left, z up.
name: pig
label: pig
length_m: 1.3
coat_px: 256
cell_m: 0.05
suppleness: 16

bones:
  trunk: {at: [0, 0, 0.48], to: [0.2, 0, 0.48]}
  belly: {parent: trunk, at: [0, 0, 0.47], to: [-0.15, 0, 0.47]}
  chest: {parent: trunk, at: [0.12, 0, 0.49], to: [0.4, 0, 0.49]}
  rump: {parent: trunk, at: [-0.16, 0, 0.5], to: [-0.5, 0, 0.5]}
  neck: {parent: chest, at: [0.38, 0, 0.49], to: [0.52, 0, 0.48]}
  head: {parent: neck, at: [0.52, 0, 0.48], to: [0.83, 0, 0.38]}
  ear: {parent: head, at: [0.565, 0.085, 0.555], to: [0.64, 0.19, 0.65], mirror: true}
  tail: {parent: rump, at: [-0.55, 0, 0.59], to: [-0.68, 0, 0.59]}
  shoulder: {parent: chest, at: [0.3, 0.1, 0.46], to: [0.28, 0.105, 0.28], mirror: true}
  forearm: {parent: shoulder, at: [0.28, 0.105, 0.28], to: [0.3, 0.095, 0.15], mirror: true}
  foreshank: {parent: forearm, at: [0.3, 0.095, 0.15], to: [0.32, 0.095, 0], mirror: true}
  thigh: {parent: rump, at: [-0.39, 0.09, 0.5], to: [-0.36, 0.11, 0.32], mirror: true}
  gaskin: {parent: thigh, at: [-0.36, 0.11, 0.32], to: [-0.46, 0.1, 0.19], mirror: true}
  hindshank: {parent: gaskin, at: [-0.46, 0.1, 0.19], to: [-0.42, 0.1, 0], mirror: true}

flesh:
  barrel: {part: trunk, bone: trunk, at: [0.08, 0, 0.49], to: [-0.12, 0, 0.5], radius_m: [0.19, 0.182], squash: [1, 0.86, 1]}
  paunch: {part: trunk, bone: belly, at: [0.08, 0, 0.435], to: [-0.12, 0, 0.44], radius_m: [0.16, 0.155], squash: [1.1, 1.05, 1], blend_m: 0.02}
  ribcage: {part: trunk, bone: chest, at: [0.31, 0, 0.475], to: [0.2, 0, 0.48], radius_m: [0.178, 0.188], squash: [0.9, 0.86, 1], blend_m: 0.015}
  pelvis: {part: trunk, bone: rump, at: [-0.25, 0, 0.52], to: [-0.4, 0, 0.51], radius_m: [0.163, 0.16], squash: [1, 0.9, 1], blend_m: 0.015}
  blade: {part: trunk, bone: shoulder, mirror: true, at: [0.29, 0.075, 0.5], to: [0.29, 0.1, 0.37], radius_m: [0.125, 0.1], squash: [1, 0.72, 1], blend_m: 0.03}
  ham: {part: trunk, bone: thigh, mirror: true, at: [-0.41, 0.075, 0.5], to: [-0.4, 0.098, 0.38], radius_m: [0.145, 0.12], squash: [1.08, 0.72, 1], blend_m: 0.025}
  neck: {part: neck, bone: neck, at: [0.41, 0, 0.48], to: [0.49, 0, 0.47], radius_m: [0.16, 0.142], squash: [0.8, 0.9, 1], blend_m: 0.015}
  skull: {part: head, bone: head, at: [0.57, 0, 0.48], to: [0.65, 0, 0.445], radius_m: [0.112, 0.082], squash: [1, 1, 1], blend_m: 0.015}
  jowl: {part: head, bone: head, at: [0.55, 0, 0.41], to: [0.67, 0, 0.385], radius_m: [0.1, 0.05], squash: [1, 1.12, 1], blend_m: 0.02}
  snout: {part: head, bone: head, at: [0.68, 0, 0.42], to: [0.79, 0, 0.385], radius_m: [0.064, 0.042], blend_m: 0.025}
  forearm: {part: foreleg, bone: forearm, mirror: true, at: [0.28, 0.105, 0.28], to: [0.3, 0.095, 0.16], radius_m: [0.072, 0.043], squash: [1, 0.85, 1], blend_m: 0.025}
  gaskin: {part: hindleg, bone: gaskin, mirror: true, at: [-0.4, 0.105, 0.3], to: [-0.458, 0.1, 0.195], radius_m: [0.095, 0.046], squash: [1, 0.78, 1], blend_m: 0.025}

parts:
  fore_shank:
    bones: [foreshank]
    mirror: true
    tube: {path: [[0.299, 0.095, 0.175], [0.302, 0.095, 0.14], [0.303, 0.095, 0.075], [0.313, 0.095, 0.04], [0.333, 0.095, 0]], radii_m: &shank [0.038, 0.04, 0.032, 0.034, 0.026]}
  hind_shank:
    bones: [hindshank]
    mirror: true
    tube: {path: [[-0.464, 0.1, 0.215], [-0.459, 0.1, 0.17], [-0.443, 0.1, 0.08], [-0.43, 0.1, 0.04], [-0.408, 0.1, 0]], radii_m: *shank}
  nose: {bones: [head], tube: {sides: 8, path: [[0.795, 0, 0.385], [0.826, 0, 0.38], [0.838, 0, 0.378]], radii_m: [0.036, [0.043, 0.038], [0.04, 0.035]]}}
  eye: {bones: [head], mirror: true, ball: {at: [0.665, 0.06, 0.48], radius_m: 0.01}}
  ear:
    bones: [ear]
    mirror: true
    sheet:
      grid: [5, 5]
      rows:
        - [[0.585, 0.04, 0.56], [0.61, 0.085, 0.64], [0.65, 0.185, 0.662]]
        - [[0.545, 0.08, 0.55], [0.565, 0.135, 0.61], [0.648, 0.195, 0.658]]
        - [[0.575, 0.095, 0.495], [0.605, 0.17, 0.55], [0.652, 0.2, 0.648]]
  ear_tag: {bones: [ear], tube: {path: [[0.575, 0.15, 0.618], [0.6, 0.13, 0.596]], radii_m: [0.018, 0.018]}}
  tail:
    bones: [tail]
    tube: {sides: 4, path: [[-0.53, 0, 0.585], [-0.59, 0, 0.605], [-0.63, 0.015, 0.63], [-0.65, 0.045, 0.6], [-0.635, 0.05, 0.565], [-0.675, 0.025, 0.53]], radii_m: [0.02, 0.014, 0.011, 0.009, 0.007, 0.004]}

grain: {size_m: [0.12, 0.03], strength: [0.02, 0.25]}
detail: {head: 1.4, fore_shank: 0.6, hind_shank: 0.6, tail: 0.5}

keypoints:
  snout: {bone: head, at: [0.83, 0, 0.38], depth_m: 0.02}
  head: {bone: head, at: [0.58, 0, 0.57], depth_m: 0.03, joins: snout}
  ear: {bone: ear, at: [0.648, 0.193, 0.657], mirror: true, joins: head}
  withers: {bone: chest, at: [0.29, 0, 0.65], depth_m: 0.03, joins: head}
  back: {bone: trunk, at: [-0.03, 0, 0.675], depth_m: 0.03, joins: withers}
  tail_base: {bone: rump, at: [-0.535, 0, 0.59], depth_m: 0.03, joins: back}
  fore_hoof: {bone: foreshank, at: [0.32, 0.095, 0.025], depth_m: 0.035, mirror: true, joins: withers}
  hind_hoof: {bone: hindshank, at: [-0.42, 0.1, 0.025], depth_m: 0.035, mirror: true, joins: tail_base}

build:
  size: {trunk.size: [0.9, 1.04]}
  condition: {trunk.width: [0.96, 1.2], belly.width: [0.95, 1.26], chest.width: [0.98, 1.16], rump.width: [0.96, 1.12]}
  length: {trunk.length: [0.6, 1.05], rump.length: [0.88, 1], head.length: [0.85, 1.05]}
  ear_size: {ear.size: [0.75, 0.95, 1.25]}
  ear_set: {ear.pitch: [-20, 5, 25, 70], ear.yaw: [25, 5, -5, -10]}  # from pricked to lop
  tail: {tail.size: [0.4, 0.6, 1.1], tail.pitch: [-50, 20]}  # many are docked

postures:
  standing:
    variants: 30
    sink: [0.005, 0.015]
    moves:
      carriage: {neck.pitch: [-10, 8, 22], head.pitch: [-8, 6, 16]}
      bend: &bend {chest.yaw: [-22, -5, 5, 22], rump.yaw: [14, 4, -4, -14], neck.yaw: [-18, -4, 4, 18]}
      look: &look {head.yaw: [-18, 18]}
      stance: &stance {shoulder_left.pitch: [-12, 12], shoulder_right.pitch: [12, -12], thigh_left.pitch: [10, -12], thigh_right.pitch: [-12, 10]}
  walking:
    variants: 12
    sink: [0.005, 0.015]
    moves:
      carriage: {neck.pitch: [-4, 16]}
      bend: *bend
      stride: {shoulder_left.pitch: [-24, 20], shoulder_right.pitch: [20, -24], thigh_left.pitch: [16, -22], thigh_right.pitch: [-22, 16]}
  rooting:
    variants: 14
    sink: [0.005, 0.015]
    moves: {bend: *bend, stance: *stance}
    reach: {keypoint: snout, height_m: [0.04, 0.08], move: &stoop {chest.pitch: [0, 6, 12], shoulder.pitch: [0, -6, -12], neck.pitch: [0, 22, 34], head.pitch: [0, 16, 26]}}
  feeding:
    variants: 12
    sink: [0.005, 0.015]
    station: {name: feed, keypoint: snout, contact_m: 0.3, optional: true}
    moves: {stance: *stance}
    reach: {keypoint: snout, height_m: [0.15, 0.2], move: *stoop}
  sitting:
    variants: 10
    sink: [0.05, 0.1]
    moves:
      sit: {trunk.pitch: -21, shoulder.pitch: 19, rump.pitch: -8, thigh.pitch: -18, thigh.roll: 14, gaskin.pitch: -45, hindshank.pitch: -15, neck.pitch: 16}
      nod: {head.pitch: [-5, 22]}
      bend: *bend
  lying_on_belly:
    variants: 48
    either_side: true
    sink: [0.14, 0.26]
    moves:
      settle: {belly.width: 1.16, trunk.width: 1.08, chest.width: 1.05, thigh.pitch: -35, gaskin.pitch: -70, hindshank.pitch: 0}
      lean: {trunk.roll: [0, 8, 28], rump.roll: [0, 16, 30], thigh_right.roll: [16, -10, -25], thigh_left.roll: [18, 10, -5]}
      forelegs: {shoulder.pitch: -30, forearm.pitch: -70, forearm.roll: [4, 14], foreshank.length: [0.5, 1]}
      carriage: {neck.pitch: [-12, 4, 10], head.pitch: [-14, -6, -8]}
      bend: *bend
      look: *look
  lying_on_side:
    variants: 60
    either_side: true
    sink: [0.1, 0.2]
    moves:
      settle: {trunk.roll: [70, 88, 96], belly.depth: 1.1, neck.yaw: -8, head.yaw: -6, ear_right.roll: -35}
      curl: {chest.pitch: [-10, 4, 19], rump.pitch: [6, -4, -16]}
      nod: {neck.pitch: [-14, 0, 20], head.pitch: [-14, 0, 14]}
      upper_fore: {shoulder_left.pitch: [-38, 30], shoulder_left.roll: -8, forearm_left.roll: -10}
      lower_fore: {shoulder_right.pitch: [-38, 30], shoulder_right.roll: -6}
      knees: {forearm.pitch: [0, 0, -10, -40], foreshank.pitch: [0, 5, 25, 105]}
      upper_hind: {thigh_left.pitch: [-40, 28], thigh_left.roll: -8, gaskin_left.roll: -10}
      lower_hind: {thigh_right.pitch: [-40, 28], thigh_right.roll: -6}
      hocks: {gaskin.pitch: [-12, -5, 25], hindshank.pitch: [15, 0, -50]}

gait:
  posture: walking
  standing: standing
  speed_m_s: [0.6, 1.1]
  legs:
    - {hip: thigh, knee: gaskin, foot: hindshank, bends: forward}
    - {hip: shoulder, knee: forearm, foot: foreshank, bends: back, phase: 0.3}
  stride_m: 0.5
  stance: 0.6
  lift_m: 0.04
  carriage:
    head: {neck.pitch: [0, 14]}
  step:
    rump.yaw: [-3, 0, 3, 0, -3]
    chest.yaw: [2, 0, -2, 0, 2]
    neck.pitch: [2, 0, -2, 0, 2, 0, -2, 0, 2]
    ear.pitch: [-6, 0, 6, 0, -6, 0, 6, 0, -6]
  sways:
    look: {period_s: [3, 8], move: {neck.yaw: [-10, 10], head.yaw: [-10, 10]}}
    nod: {period_s: [2, 6], move: {neck.pitch: [-6, 8]}}
    wag: {period_s: [0.5, 1.2], move: {tail.yaw: [-25, 25]}}
  antics:
    rooting:
      seconds: [1.5, 5]
      rise: {chest.pitch: [0, 6], neck.pitch: [0, 18], head.pitch: [0, 16]}
      beat_s: [0.5, 0.9]
      beat: {head.pitch: [0, -6, 0]}

colours:
  skin: ["#ddbdb5", "#ddc4c3", "#d9c6ce", "#ddd2d9", "#e2d8d8", "#d8c8c0"]
  flush: ["#cf9490", "#c79ca4"]
  bristle: ["#e9e0da", "#e6dfe2"]
  patch: ["#1d1a1b", "#3a3335", "#5c5459"]
  crease: ["#7d5a58", "#6e5c60"]
  hoof: ["#8f7a66", "#5c4c40"]
  tag: ["#e3c11c", "#d8622a", "#3a78c9", "#3aa35c"]
  eye: "#1a1210"
  dirt: ["#4a3f30", "#766a55", "#8a837a"]

markings:
  skin:
    - {colour: skin}
    - {colour: bristle, parts: [trunk, neck], beyond: [{at: [0, 0, 0.52], towards: [0, 0, 1]}], soft_m: 0.25, strength: [0, 0.6]}
    - {colour: flush, pattern: blotches, size_m: [0.2, 0.5], cover: [0.15, 0.5], blur: 1.4, jagged: 0.4, strength: [0, 0.3]}
    - {colour: flush, parts: [ear, nose, tail], strength: [0.05, 0.55]}
    - {colour: flush, parts: [trunk], beyond: [{at: [0, 0, 0.33], towards: [0, 0, -1]}], soft_m: 0.1, strength: [0.1, 0.5]}
  spots:
    - {colour: patch, pattern: blotches, size_m: [0.15, 0.5], cover: [0.04, 0.4], blur: 0.15, jagged: [0.1, 0.4], strength: [0.6, 1]}
  saddle:
    - {colour: patch, beyond: [{at: [0.12, 0, 0], towards: [-1, 0, 0]}], grow_m: [-0.1, 0.08], ragged_m: 0.02}
    - {colour: patch, beyond: [{at: [0.42, 0, 0], towards: [1, 0, 0]}], ragged_m: 0.02}
  solid:
    - {colour: patch, strength: [0.85, 1]}
    - {colour: dirt, pattern: blotches, size_m: [0.2, 0.5], cover: 0.4, blur: 1.5, jagged: 0.6, strength: [0.05, 0.3]}
  details:
    - {colour: crease, pattern: hollows, cover: 0.12, blur: 0.6, strength: [0.05, 0.3]}
    - {colour: crease, parts: [neck], pattern: streaks, size_m: [0.04, 0.07], aspect: [5, 9], cover: 0.25, blur: 0.7, strength: [0.1, 0.4]}
    - {colour: crease, parts: [trunk], pattern: streaks, size_m: [0.08, 0.2], aspect: [1.5, 4], cover: 0.2, blur: 0.9, strength: [0, 0.12]}
    - {colour: crease, parts: [trunk], inside: [{at: [0.25, 0, 0.67], to: [-0.4, 0, 0.68], radius_m: 0.02}], soft_m: 0.03, strength: [0.05, 0.3], chance: 0.5}
    - {colour: crease, parts: [trunk], pattern: dots, size_m: 0.06, cover: 0.04, inside: [{at: [0.15, 0.06, 0.28], to: [-0.22, 0.06, 0.3], radius_m: 0.035}], strength: 0.6}
    - {colour: crease, parts: [head], inside: [{at: [0.66, 0.06, 0.48], radius_m: 0.022}], soft_m: 0.02, strength: [0.3, 0.8]}
    - {colour: dirt, parts: ["*_shank", "*leg", nose], strength: [0, 0.35]}
    - {colour: dirt, pattern: blotches, size_m: [0.03, 0.12], cover: [0.02, 0.12], blur: 0.5, jagged: 0.6, strength: [0.1, 0.5], chance: 0.3}
    - {colour: hoof, parts: ["*_shank"], beyond: [{at: [0, 0, 0.035], towards: [0, 0, -1]}]}
    - {colour: tag, parts: [ear_tag], chance: 0.6}
    - {colour: eye, parts: [eye]}

coats:
  pink: &sleek {share: 0.56, gloss: 0.005, roughness: 0.5, markings: [skin, details]}
  weaner: {<<: *sleek, share: 0.22, build: {age: {trunk.size: 0.72, trunk.length: 0.9, head.size: 1.12, belly.width: 0.95}}}
  piglet: {<<: *sleek, share: 0.05, build: {age: {trunk.size: 0.42, trunk.length: 0.8, rump.length: 0.9, head.size: 1.25}}}
  spotted: {<<: *sleek, share: 0.09, markings: [skin, spots, details]}
  saddleback: {<<: *sleek, share: 0.02, markings: [skin, saddle, details]}
  dark: {<<: *sleek, share: 0.035, markings: [skin, solid, details]}
  red: {<<: *sleek, share: 0.025, colours: {patch: ["#5c2f1c", "#96532b", "#b57a48"]}, markings: [skin, solid, details]}
