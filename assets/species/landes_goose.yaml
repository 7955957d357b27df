# The Landes goose: a heavy grey farm breed. docs/species.md explains every key.
# Points are in the rest pose, in metres: x forward, y left, z up.
name: landes_goose
label: goose
length_m: 0.66
coat_px: 256
cell_m: 0.023
grain: {size_m: [0.06, 0.014], strength: [0.1, 0.35]}
trunk: [trunk, folded_wing, folded_tertials]

bones:
  trunk: {at: [0, 0, 0.275], to: [0.15, 0, 0.275]}
  belly: {parent: trunk, at: [0, 0, 0.25], to: [-0.1, 0, 0.25]}
  tail: {parent: trunk, at: [-0.18, 0, 0.3], to: [-0.35, 0, 0.325]}
  neck1: {parent: trunk, at: [0.15, 0, 0.305], to: [0.188, 0, 0.368]}
  neck2: {parent: neck1, at: [0.188, 0, 0.368], to: [0.2, 0, 0.42]}
  neck3: {parent: neck2, at: [0.2, 0, 0.42], to: [0.2, 0, 0.47]}
  neck4: {parent: neck3, at: [0.2, 0, 0.47], to: [0.2, 0, 0.52]}
  neck5: {parent: neck4, at: [0.2, 0, 0.52], to: [0.206, 0, 0.568]}
  head: {parent: neck5, at: [0.206, 0, 0.568], to: [0.26, 0, 0.568], level: true}
  bill: {parent: head, at: [0.26, 0, 0.566], to: [0.32, 0, 0.556]}
  leg: {parent: trunk, at: [-0.015, 0.055, 0.195], to: [-0.04, 0.058, 0.105], mirror: true, level: true}
  shank: {parent: leg, at: [-0.04, 0.058, 0.105], to: [-0.02, 0.058, 0.012], mirror: true}
  foot: {parent: shank, at: [-0.02, 0.058, 0.012], to: [0.07, 0.058, 0.005], mirror: true, level: true}
  wingtip: {parent: trunk, at: [-0.13, 0.07, 0.35], to: [-0.34, 0, 0.37], mirror: true}
  arm: {parent: trunk, at: [0.06, 0.075, 0.335], to: [0.04, 0.23, 0.335], mirror: true}
  forearm: {parent: arm, at: [0.04, 0.23, 0.335], to: [0.08, 0.42, 0.335], mirror: true}
  hand: {parent: forearm, at: [0.08, 0.42, 0.335], to: [0.02, 0.62, 0.335], mirror: true}
  fingers: {parent: hand, at: [0.02, 0.62, 0.335], to: [-0.03, 0.8, 0.335], mirror: true}

flesh:
  barrel: {part: trunk, bone: trunk, at: [0.05, 0, 0.268], to: [-0.04, 0, 0.274], radius_m: [0.11, 0.118], squash: [1, 0.98, 1]}
  breast: {part: trunk, bone: trunk, at: [0.138, 0, 0.27], radius_m: 0.09, blend_m: 0.025}
  stern: {part: trunk, bone: trunk, at: [-0.1, 0, 0.283], to: [-0.2, 0, 0.295], radius_m: [0.098, 0.064], blend_m: 0.015}
  rump: {part: trunk, bone: tail, at: [-0.2, 0, 0.298], to: [-0.3, 0, 0.318], radius_m: [0.062, 0.026], squash: [1, 1, 0.7]}
  paunch: {part: trunk, bone: belly, at: [0.02, 0, 0.215], to: [-0.115, 0, 0.2], radius_m: [0.062, 0.07], blend_m: 0.045}
  neck1: {part: neck, bone: neck1, at: [0.155, 0, 0.312], to: [0.188, 0, 0.368], radius_m: [0.058, 0.04], blend_m: 0.03}
  neck2: {part: neck, bone: neck2, at: [0.188, 0, 0.368], to: [0.2, 0, 0.42], radius_m: [0.04, 0.033], blend_m: 0.003}
  neck3: {part: neck, bone: neck3, at: [0.2, 0, 0.42], to: [0.2, 0, 0.47], radius_m: [0.033, 0.03], squash: [1, 0.94, 1], blend_m: 0.002}
  neck4: {part: neck, bone: neck4, at: [0.2, 0, 0.47], to: [0.2, 0, 0.52], radius_m: [0.03, 0.028], squash: [1, 0.92, 1], blend_m: 0.002}
  neck5: {part: neck, bone: neck5, at: [0.2, 0, 0.52], to: [0.203, 0, 0.555], radius_m: 0.028, squash: [1, 0.88, 1], blend_m: 0.002}
  skull: {part: head, bone: head, at: [0.22, 0, 0.575], to: [0.255, 0, 0.571], radius_m: [0.032, 0.02], squash: [1.15, 0.72, 1], blend_m: 0.01}
  cheeks: {part: head, bone: head, at: [0.222, 0, 0.562], to: [0.256, 0, 0.561], radius_m: [0.026, 0.013], blend_m: 0.008}

parts:
  bill:
    bones: [bill]
    tube:
      sides: 8
      path: [[0.256, 0, 0.569], [0.272, 0, 0.567], [0.29, 0, 0.562], [0.308, 0, 0.558], [0.321, 0, 0.555], [0.327, 0, 0.552]]
      radii_m: [[0.014, 0.02], [0.0138, 0.0175], [0.012, 0.012], [0.011, 0.008], [0.008, 0.0062], [0.004, 0.003]]
  eye: {bones: [head], mirror: true, ball: {at: [0.24, 0.02, 0.585], radius_m: 0.0045}}
  thigh:
    bones: [leg]
    mirror: true
    tube:
      sides: 8
      path: [[-0.015, 0.03, 0.205], [-0.022, 0.047, 0.164], [-0.029, 0.056, 0.138], [-0.035, 0.058, 0.12]]
      radii_m: [[0.035, 0.05], [0.028, 0.036], [0.017, 0.021], [0.009, 0.01]]
  leg:
    bones: [leg, shank]
    mirror: true
    tube:
      path: [[-0.033, 0.058, 0.13], [-0.04, 0.058, 0.105], [-0.036, 0.058, 0.085], [-0.024, 0.058, 0.028], [-0.02, 0.058, 0.006]]
      radii_m: [0.009, [0.0115, 0.013], [0.0075, 0.01], [0.0075, 0.009], 0.013]
  foot_web:
    bones: [foot]
    mirror: true
    sheet:
      grid: [2, 5]
      rows:
        - [[-0.02, 0.066, 0.008], [0.055, 0.103, 0.003]]
        - [[-0.02, 0.062, 0.008], [0.054, 0.078, 0.003]]
        - [[-0.02, 0.058, 0.008], [0.07, 0.056, 0.003]]
        - [[-0.02, 0.054, 0.008], [0.05, 0.036, 0.003]]
        - [[-0.02, 0.05, 0.008], [0.047, 0.014, 0.003]]
  foot_outer_toe: {bones: [foot], mirror: true, tube: {sides: 4, path: [[-0.02, 0.062, 0.01], [0.06, 0.105, 0.004]], radii_m: [0.007, 0.0035]}}
  foot_middle_toe: {bones: [foot], mirror: true, tube: {sides: 4, path: [[-0.02, 0.058, 0.011], [0.076, 0.056, 0.004]], radii_m: [0.007, 0.0035]}}
  foot_inner_toe: {bones: [foot], mirror: true, tube: {sides: 4, path: [[-0.02, 0.054, 0.01], [0.052, 0.012, 0.004]], radii_m: [0.007, 0.0035]}}
  tail:
    bones: [tail]
    mirror: true
    feathers:
      count: 5
      width_m: 0.03
      roots: [[-0.25, 0.003, 0.327], [-0.24, 0.034, 0.312]]
      tips: [[-0.372, 0.007, 0.336], [-0.362, 0.036, 0.33], [-0.33, 0.058, 0.318]]
  # A folded wing and an open one are different parts; each posture hides one or the other.
  folded_wing:
    mirror: true
    sheet:
      grid: [12, 8]
      lift_m: [0, 0.008, 0.013, 0.015, 0.014, 0.011]
      rows:
        - [[0.1, 0.035, 0.37], [0.02, 0.004, 0.385], [-0.08, 0.002, 0.385], [-0.17, 0.008, 0.37]]
        - [[0.135, 0.075, 0.325], [0.03, 0.085, 0.35], [-0.08, 0.08, 0.355], [-0.18, 0.05, 0.35]]
        - [[0.1, 0.1, 0.3], [0.02, 0.115, 0.285], [-0.08, 0.115, 0.29], [-0.17, 0.08, 0.305]]
  folded_tertials:
    mirror: true
    feathers:
      count: 6
      width_m: 0.036
      lift_m: [0.006, 0.017, 0.018, 0.017]
      roots: [[-0.1, 0.018, 0.383], [-0.095, 0.07, 0.358], [-0.08, 0.102, 0.31]]
      tips: [[-0.235, 0.014, 0.366], [-0.26, 0.04, 0.352], [-0.205, 0.072, 0.318]]
  folded_primaries:
    bones: [wingtip]
    mirror: true
    feathers:
      count: 4
      width_m: 0.028
      pointed: 0.75
      lift_m: [0.003, 0.009, 0.009]
      roots: [[-0.16, 0.045, 0.355], [-0.13, 0.088, 0.315]]
      tips: [[-0.29, 0.008, 0.372], [-0.335, -0.006, 0.372], [-0.365, -0.012, 0.364]]
  open_wing:
    bones: &wing [arm, forearm, hand, fingers]
    mirror: true
    sheet:
      grid: [5, 13]
      rows:
        - [[0.125, 0.04, 0.33], [0.04, 0.04, 0.372], [-0.13, 0.04, 0.343]]
        - [[0.1, 0.17, 0.332], [0.04, 0.17, 0.358], [-0.095, 0.17, 0.341]]
        - [[0.105, 0.3, 0.332], [0.045, 0.3, 0.355], [-0.08, 0.3, 0.341]]
        - [[0.125, 0.43, 0.332], [0.065, 0.43, 0.352], [-0.06, 0.44, 0.341]]
        - [[0.1, 0.55, 0.333], [0.06, 0.55, 0.346], [-0.025, 0.55, 0.34]]
        - [[0.062, 0.65, 0.335], [0.05, 0.65, 0.339], [0.03, 0.65, 0.339]]
  open_underwing:
    bones: *wing
    mirror: true
    sheet:
      grid: [4, 13]
      rows:
        - [[0.125, 0.04, 0.33], [0.04, 0.04, 0.305], [-0.12, 0.04, 0.325]]
        - [[0.1, 0.17, 0.332], [0.04, 0.17, 0.318], [-0.08, 0.17, 0.328]]
        - [[0.105, 0.3, 0.332], [0.045, 0.3, 0.322], [-0.06, 0.3, 0.328]]
        - [[0.125, 0.43, 0.332], [0.065, 0.43, 0.323], [-0.04, 0.44, 0.329]]
        - [[0.1, 0.55, 0.333], [0.06, 0.55, 0.327], [-0.01, 0.55, 0.33]]
        - [[0.062, 0.65, 0.335], [0.05, 0.65, 0.331], [0.03, 0.65, 0.331]]
  open_secondaries:
    bones: *wing
    mirror: true
    feathers:
      count: 14
      width_m: 0.05
      pointed: 0
      roots: [[-0.04, 0.08, 0.336], [-0.01, 0.25, 0.336], [0.02, 0.42, 0.336]]
      tips: [[-0.19, 0.085, 0.326], [-0.185, 0.27, 0.322], [-0.165, 0.455, 0.324]]
  open_primaries:
    bones: *wing
    mirror: true
    feathers:
      count: 10
      width_m: 0.052
      pointed: 0.45
      roots: [[0.03, 0.43, 0.336], [0.05, 0.5, 0.336], [0.065, 0.57, 0.336]]
      tips: [[-0.172, 0.49, 0.324], [-0.16, 0.61, 0.326], [-0.125, 0.73, 0.33], [-0.07, 0.83, 0.335], [-0.005, 0.84, 0.338]]

detail: {head: 1.8, bill: 1.5, eye: 2, folded_wing: 1.3, thigh: 0.4, foot_web: 0.4, open_underwing: 0.7}

keypoints:
  bill: {bone: bill, at: [0.323, 0, 0.554]}
  head: {bone: head, at: [0.22, 0, 0.575], depth_m: 0.04, joins: bill}
  neck: {bone: neck3, at: [0.2, 0, 0.45], depth_m: 0.035, joins: head}
  neck_base: {bone: neck1, at: [0.172, 0, 0.34], depth_m: 0.06, joins: neck}
  back: {bone: trunk, at: [-0.02, 0, 0.385], depth_m: 0.025, joins: neck_base}
  tail: {bone: tail, at: [-0.32, 0, 0.32], depth_m: 0.015, joins: back, when_shown: {tail: {bone: tail, at: [-0.36, 0, 0.335]}}}
  wingtip:
    bone: trunk
    at: [-0.06, 0.105, 0.32]
    depth_m: 0.015
    mirror: true
    joins: back
    when_shown:
      folded_primaries: {bone: wingtip, at: [-0.355, -0.008, 0.365]}
      open_primaries: {bone: fingers, at: [-0.03, 0.835, 0.336]}
  foot: {bone: foot, at: [-0.02, 0.058, 0.012], depth_m: 0.015, mirror: true, joins: back}

build:
  size: {trunk.size: [0.92, 1.08]}
  legs: {leg.length: [0.75, 0.9], shank.length: [0.75, 0.9], shank.width: 1.15}
  fat: {trunk.width: [1.02, 1.2], trunk.depth: [0.98, 1.08], belly.width: [0.95, 1.2], belly.depth: [0.85, 1.15]}
  length: {trunk.length: [0.92, 1.03], tail.length: [0.8, 0.95], wingtip.length: [0.8, 0.95]}
  neck: {neck*.length: [0.84, 1.04]}
  throat: {neck*.width: [0.9, 1.08], neck*.depth: [0.95, 1.12], head.size: [1.08, 1.2], head.width: 1.08}
  bill: {bill.length: [0.9, 1.08]}
  tail: {tail.pitch: [-6, 14], wingtip.pitch: [-4, 8]}
  wag: {tail.yaw: [-9, 9]}
  crossed_tips: {wingtip_left.pitch: [-3, 3], wingtip_right.pitch: [3, -3]}
  loose_tips: {wingtip.yaw: [-9, 3]}

postures:
  foraging:
    variants: 36
    hide: [open_*]
    moves:
      lean: {trunk.pitch: [-3, 10]}
      arch: {neck1.pitch: [54, 32], neck2.pitch: [24, 32], neck3.pitch: [20, 40], neck4.pitch: [4, 26], neck5.pitch: [-14, -6]}
      peck: {head.pitch: [28, 52, 84]}
      sweep: {neck1.yaw: [-34, 34], neck2.roll: [20, -20], head.yaw: [-30, 30]}
      stride: &stride
        leg_left.pitch: [-26, -6, 6, 20]
        leg_right.pitch: [20, 6, -6, -26]
        shank_left.pitch: [4, 0, 0, 12]
        shank_right.pitch: [12, 0, 0, 4]
      toes: {foot.yaw: [-12, 14]}
    reach:
      keypoint: bill
      height_m: [0.012, 0.09]
      move: {trunk.pitch: [0, 8, 26], neck1.pitch: [-22, 14, 28], neck2.pitch: [0, 14, 18], neck4.pitch: [0, -8, -18], neck*.length: [1, 1.08, 1.14]}
  alert:
    variants: 38
    hide: [open_*]
    moves:
      lean: {trunk.pitch: [-30, -5], neck1.pitch: [20, 0]}
      stretch: {neck1.pitch: [4, 8], neck2.pitch: [-30, 0], neck3.pitch: [-12, 0], neck4.pitch: [22, 2], neck5.pitch: [30, 6], neck*.length: [0.88, 1.1]}
      crane: {neck1.pitch: [-6, 0, 6, 28]}
      sway: {neck1.roll: [-8, 8], neck3.roll: [-7, 7]}
      look: &look {neck3.yaw: [-18, -4, 4, 18], neck4.yaw: [-22, -5, 5, 22], neck5.yaw: [-22, -5, 5, 22], head.yaw: [-18, -4, 4, 18]}
      nod: {head.pitch: [-16, 20]}
      waddle: {trunk.roll: [-3, 3]}
      stride: *stride
      toes: {foot.yaw: [-12, 14]}
  lying:
    variants: 16
    hide: [open_*, thigh, leg, foot_*]
    sink: [0.25, 0.36]
    moves:
      settle: {belly.depth: 0.5, trunk.width: [1.02, 1.1], trunk.pitch: [-5, 2], leg.pitch: 70, shank.pitch: -150}
      hunch: {neck1.pitch: [-8, 4], neck2.pitch: [-48, -12], neck3.pitch: [-14, -4], neck4.pitch: [42, 10], neck5.pitch: [44, 14], neck*.length: [0.62, 0.98]}
      sway: {neck1.roll: [-10, 10]}
      look_or_sleep:
        neck2.pitch: [-22, -8, 0, 0, 0, 0, 0, -8, -22]
        neck3.yaw: [-40, -25, -8, -2, 0, 2, 8, 25, 40]
        neck4.yaw: [-42, -25, -8, -2, 0, 2, 8, 25, 42]
        neck5.yaw: [-42, -25, -8, -2, 0, 2, 8, 25, 42]
        head.yaw: [-40, -25, -8, -2, 0, 2, 8, 25, 40]
        neck4.pitch: [-25, -12, 0, 0, 0, 0, 0, -12, -25]
        head.pitch: [25, 10, 0, 0, 0, 0, 0, 10, 25]
      nod: {head.pitch: [-4, 24]}
  wing_spreading:
    variants: 12
    hide: [folded_*]
    moves:
      rear: {trunk.pitch: [-42, -16], neck1.pitch: [32, 14], neck2.pitch: [4, 0], tail.pitch: [26, 0], leg.length: [1.3, 1.05]}
      crane: {neck2.pitch: [-14, 12], neck4.pitch: [16, 0]}
      beat: {arm.roll: [6, 32, 66], forearm.roll: [-8, -4, 0], hand.roll: [-10, -4, 8]}
      twist: {forearm.pitch: [-26, 0]}
      open: {arm.yaw: [14, -10], forearm.yaw: [-34, 0], hand.yaw: [54, 4], arm.length: [0.65, 1], forearm.length: [0.75, 1], arm.size: 0.9}
      uneven: {arm_left.roll: [-8, 8]}
      look: *look
      nod: {head.pitch: [-18, 12]}
      stride: {leg_left.pitch: [-12, 12], leg_right.pitch: [12, -12]}

gait:
  posture: alert
  speed_m_s: [0.55, 0.8]
  legs: [{hip: leg, knee: shank, foot: foot, bends: back}]
  stride_m: 0.3
  lift_m: 0.03
  carriage:
    lean: {trunk.pitch: [-16, -4], neck1.pitch: [14, 4]}
    stretch: {neck2.pitch: [-14, 0], neck3.pitch: [-6, 0], neck4.pitch: [12, 2], neck5.pitch: [16, 6], neck*.length: [0.98, 1.14]}
  step:  # the waddle: it rolls over the foot that carries it, and its neck pumps at each step
    trunk.roll: [0, 5, 7, 5, 0, -5, -7, -5, 0]
    trunk.yaw: [-5, -3.5, 0, 3.5, 5, 3.5, 0, -3.5, -5]
    tail.yaw: [-9, -6, 0, 6, 9, 6, 0, -6, -9]
    neck1.roll: [0, -4, -6, -4, 0, 4, 6, 4, 0]
    neck1.pitch: [4, 0, -4, 0, 4, 0, -4, 0, 4]
  sways:
    crane: {period_s: [1.8, 4], move: {neck1.pitch: [-8, 2, 24], neck2.pitch: [-10, 0, 6]}}
    sway: {period_s: [1.2, 2.6], move: {neck1.roll: [-14, 14], neck3.roll: [-8, 8]}}
    look: {period_s: [2, 5], move: *look}
    nod: {period_s: [1, 3], move: {head.pitch: [-14, 16]}}
  antics:
    wing_spreading:
      hide: [folded_*]
      seconds: [0.9, 2]
      rise:  # from tucked against the flanks to half open and raised, as among others
        trunk.pitch: [0, -14]
        neck1.pitch: [0, 12]
        arm.size: [0.42, 0.8]
        arm.roll: [5, 62]
        arm.yaw: [62, 22]
        arm.length: 0.7
        forearm.length: 0.8
        forearm.yaw: [10, -22]
        hand.yaw: [20, 40]
      beat_s: [0.25, 0.35]
      beat: {arm.roll: [0, 14, 0, -20, 0], hand.roll: [-14, 0, 12, 0, -14]}

colours:
  body: ["#665c51", "#7f7262", "#8f7f6a", "#8e8981"]
  back: ["#40372e", "#5b4d3e", "#6e5f4e", "#66625d"]
  neck: ["#453a31", "#5e5043", "#6a625a"]
  breast: ["#8f887d", "#a39b8e", "#b3afa7"]
  belly: ["#bdb7ab", "#d8d4cb"]
  white: ["#d9d4c8", "#efede8"]
  fringe: ["#b5aa98", "#d4ccbd", "#dcdad4"]
  quills: ["#302c29", "#48433e", "#55534f"]
  coverts: ["#7d7e80", "#9a9ca0"]
  shadow: "#26211d"
  bill: ["#d9702a", "#ec8d35", "#e59a62"]
  nail: "#e3cdb0"
  legs: ["#cf6c34", "#e28a48", "#d99070"]
  eye: "#120d0a"
  dirt: ["#4f4130", "#7c6a48", "#8f8468"]

markings:
  grey_plumage:
    - {colour: body}
    - {colour: back, parts: [folded_*, open_wing]}
    - {colour: back, parts: [trunk, neck], beyond: [{at: [0, 0, 0.315], towards: [-0.4, 0, 1]}], soft_m: 0.06}
    - {colour: body, parts: [folded_wing], beyond: [{at: [0.085, 0, 0.33], towards: [1, 0, -0.7]}], soft_m: 0.09}
    - {colour: breast, parts: [trunk, neck, thigh, folded_wing], inside: [{at: [0.2, 0, 0.24], radius_m: 0.13}], soft_m: 0.1, grow_m: [-0.02, 0.02]}
    - {colour: neck, parts: [neck, head], beyond: [{at: [0.19, 0, 0.39], towards: [-0.6, 0, 1]}], soft_m: 0.09}
    - {colour: back, parts: [neck, head], beyond: [{at: [0.22, 0, 0.585], towards: [0.2, 0, 1]}], soft_m: 0.04, strength: [0.2, 0.7]}
    - {colour: shadow, parts: [neck], pattern: streaks, size_m: [0.07, 0.12], aspect: [0.07, 0.11], cover: 0.3, strength: [0.35, 0.65],
       beyond: [{at: [0, 0, 0.39], towards: [0, 0, 1]}, {at: [0, 0, 0.53], towards: [0, 0, -1]}], soft_m: 0.05}
    - {colour: back, parts: [trunk], inside: [{at: [0.02, 0.11, 0.265], to: [-0.11, 0.1, 0.265], radius_m: [0.03, 0.055]}], soft_m: 0.05, strength: [0.5, 1]}
    - {colour: coverts, parts: [open_wing], beyond: [{at: [0, 0.2, 0], towards: [1, 0.3, 0]}], soft_m: 0.12, strength: [0.4, 1]}
    - {colour: coverts, parts: [open_underwing]}
    - {colour: quills, parts: ["*_primaries", open_secondaries, tail]}
  barring:
    - {colour: fringe, parts: [trunk], pattern: shingles, size_m: [0.007, 0.013], aspect: [1.6, 3.2], growth: [3, 6], cover: [0.2, 0.45],
       relief: [0.25, 0.6], strength: [0.45, 1], beyond: [{at: [0.15, 0, 0], towards: [-1, 0, 0]}], soft_m: 0.18}
    - {colour: fringe, parts: [folded_wing, open_wing], pattern: shingles, size_m: [0.011, 0.024], aspect: [1.1, 2.4], growth: [2, 8],
       cover: [0.16, 0.38], relief: [0.25, 0.6], strength: [0.45, 1]}
    - {colour: fringe, parts: [open_underwing], pattern: shingles, size_m: [0.02, 0.035], growth: 5, relief: [0.15, 0.4], strength: [0.05, 0.3]}
    - {colour: fringe, parts: [folded_tertials], pattern: rims, cover: [0.15, 0.35], relief: [0.3, 0.6], strength: [0.35, 0.9]}
    - {colour: fringe, parts: ["*_primaries", open_secondaries], pattern: rims, cover: [0.1, 0.25], relief: [0.3, 0.6], strength: [0.05, 0.3]}
  white_stern:
    - {colour: belly, parts: [trunk, thigh], beyond: [{at: [0, 0, 0.19], towards: [-0.15, 0, -1]}], soft_m: 0.05, grow_m: [-0.015, 0.015], ragged_m: 0.004}
    - {colour: white, parts: [trunk], beyond: [{at: [-0.15, 0, 0.26], towards: [-1, 0, -0.65]}], soft_m: 0.014, grow_m: [-0.012, 0.015], ragged_m: 0.004}
  white_tail_rim:
    - {colour: white, parts: [tail], pattern: rims, cover: [0.4, 0.9], relief: 0.3}
  white_patches:  # a bib, a blaze and white flight feathers
    - {colour: white, parts: [trunk, neck, thigh], inside: [{at: [0.21, 0, 0.33], to: [0.1, 0, 0.17], radius_m: 0.06}], soft_m: 0.012, grow_m: [-0.01, 0.06], ragged_m: 0.014}
    - {colour: white, parts: [head], beyond: [{at: [0.25, 0, 0], towards: [1, 0, 0]}], soft_m: 0.004, grow_m: [0, 0.025], ragged_m: 0.003}
    - {colour: white, parts: [trunk, neck, folded_*, open_*], pattern: blotches, size_m: [0.15, 0.35], cover: [0.03, 0.2], blur: 0.15, chance: 0.5}
    - {colour: white, parts: ["*_primaries"], chance: 0.6}
  bare_parts:
    - {colour: bill, parts: [bill]}
    - {colour: nail, parts: [bill], beyond: [{at: [0.317, 0, 0], towards: [1, 0, 0]}], soft_m: 0.004}
    - {colour: shadow, parts: [bill], soft_m: 0.002, strength: 0.6,
       inside: [{at: [0.286, 0.007, 0.571], to: [0.292, 0.007, 0.569], radius_m: 0.0025},
                {at: [0.262, 0.012, 0.561], to: [0.32, 0.008, 0.553], radius_m: 0.0012, squash: [1, 8, 1]}]}
    - {colour: legs, parts: [leg, foot_*]}
    - {colour: eye, parts: [eye]}
    - {colour: white, parts: [eye], beyond: [{at: [0, 0, 0.5865], towards: [0, 0, 1]}], soft_m: 0.002, strength: [0, 0.6]}
  wear:
    - {colour: shadow, parts: [trunk, neck, head, folded_*, open_*], pattern: blotches, size_m: [0.06, 0.16], cover: 0.35, blur: 1.5, strength: [0.04, 0.2]}
    - {colour: shadow, parts: [trunk, thigh, neck, head, folded_*], pattern: streaks, size_m: [0.015, 0.03], aspect: [0.2, 0.35], cover: 0.35, blur: 1.4, strength: [0.06, 0.2],
       beyond: [{at: [0.19, 0, 0.27], towards: [-1, 0, 0.6]}], soft_m: 0.05}
    - {colour: shadow, parts: [folded_*], pattern: streaks, size_m: [0.05, 0.11], aspect: [0.15, 0.35], cover: [0.08, 0.22], blur: 0.7, strength: [0.1, 0.55]}
    - {colour: shadow, parts: [trunk, thigh, neck], pattern: blotches, size_m: [0.012, 0.024], cover: 0.35, blur: 1.6, strength: [0.04, 0.14]}
  dirt:
    - {colour: dirt, parts: [trunk, thigh, leg, foot_*], pattern: blotches, size_m: [0.03, 0.1], cover: [0.3, 0.7], blur: 1.3, strength: [0.1, 0.65],
       beyond: [{at: [0, 0, 0.22], towards: [0, 0, -1]}], soft_m: 0.12, grow_m: [-0.04, 0.06]}
    - {colour: dirt, pattern: blotches, size_m: [0.03, 0.09], cover: [0.05, 0.25], blur: 0.8, strength: [0.2, 0.5], chance: 0.35}

coats:
  grey:
    share: 0.8
    markings: [grey_plumage, barring, white_stern, white_tail_rim, bare_parts, wear, dirt]
  pale:
    share: 0.14
    colours:
      body: ["#9d9486", "#b0aba3"]
      back: ["#7f7465", "#928d86"]
      neck: ["#8b8070", "#a09a91"]
      breast: ["#bdb6aa", "#d0ccc5"]
      quills: ["#5c554d", "#7a7671"]
    markings: [grey_plumage, barring, white_stern, white_tail_rim, bare_parts, wear, dirt]
  pied:
    share: 0.06
    markings: [grey_plumage, barring, white_stern, white_tail_rim, white_patches, bare_parts, wear, dirt]
