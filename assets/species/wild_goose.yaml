# Geese as they are photographed outdoors: mostly Canada geese, their goslings, and some greylags.
# The anatomy is the Landes goose's, slimmed down.
extends: landes_goose
name: wild_goose
length_m: 0.68
coat_px: 512
cell_m: 0.022
grain: {size_m: [0.035, 0.007], strength: [0.05, 0.25]}
trunk: [trunk, folded_wing, folded_tertials, folded_scapulars]

flesh:
  paunch: {at: [0.03, 0, 0.222], to: [-0.085, 0, 0.226], radius_m: 0.07, blend_m: 0.03}

parts:
  # Loose feathers over the folded wing, which break its outline and cast small shadows.
  folded_scapulars:
    mirror: true
    feathers:
      count: 5
      width_m: 0.036
      pointed: 0.15
      lift_m: [0.004, 0.018, 0.023, 0.024]
      roots: [[-0.045, 0.012, 0.388], [-0.03, 0.06, 0.368], [-0.01, 0.095, 0.335]]
      tips: [[-0.145, 0.014, 0.385], [-0.165, 0.055, 0.365], [-0.125, 0.098, 0.33]]

build:
  size: {trunk.size: [0.92, 1.08]}
  legs: {leg.length: [0.65, 1.05], shank.length: [0.85, 1.12], shank.width: 1.1}
  fat: {trunk.width: [0.94, 1.06, 1.26], trunk.depth: [0.92, 1.02, 1.16]}
  length: {trunk.length: [0.94, 1.12]}
  tail: {tail.pitch: [-10, 10], wingtip.pitch: [-9, 6]}
  wag: {tail.yaw: [-7, 7]}
  crossed_tips: {wingtip_left.pitch: [-5, 5], wingtip_right.pitch: [5, -5]}
  loose_tips: {wingtip.yaw: [-12, 3]}

postures:
  alert:
    variants: 110
    moves.lean: {trunk.pitch: [-38, -18, -4], neck1.pitch: [28, 10, 0]}
    moves.crane:  # from drawn back, through upright, to the low neck of a threat
      neck1.pitch: [-8, -3, 0, 2, 4, 8, 16, 30, 70]
      neck3.pitch: [0, 0, 0, 0, 0, 0, 4, 10, 0]
    moves.step:  # now and then, one foot is off the ground
      leg_left.pitch: [0, 0, 0, 0, 0, 12, 34]
      shank_left.pitch: [0, 0, 0, 0, 0, -30, -95]
      leg_left.length: [1, 1, 1, 1, 1, 0.75, 0.45]
      shank_left.length: [1, 1, 1, 1, 1, 0.9, 0.8]
      foot_left.pitch: [0, 0, 0, 0, 0, 0, 40]
      foot_left.width: [1, 1, 1, 1, 1, 0.8, 0.5]
  foraging: {variants: 44}
  lying:
    variants: 50
    moves.look_or_sleep: {neck3.yaw: [-24, -4, 4, 24], neck4.yaw: [-28, -5, 5, 28], neck5.yaw: [-28, -5, 5, 28]}
    moves.spread: {trunk.width: [1, 1.25]}
  wing_spreading: {variants: 18}
  sleeping:
    variants: 24
    hide: [open_*, thigh, leg, foot_*]
    sink: [0.22, 0.36]
    moves:
      settle: {belly.depth: 0.5, trunk.width: [1.05, 1.28], trunk.pitch: [-6, 2], tail.pitch: -6, leg.pitch: 70, shank.pitch: -150}
      tuck: {neck1.pitch: -16, neck2.pitch: [-62, -44], "neck[2-5].length": 0.42, "neck[2-5].width": 1.35, "neck[2-5].depth": 1.35, head.pitch: [18, 36]}
      turn: {neck2.roll: [-14, 14], "neck[3-5].yaw": [40, 48], head.yaw: [35, 56]}
  preening:
    variants: 18
    hide: [open_*]
    moves:
      lean: {trunk.pitch: [-26, -4], neck1.pitch: [10, 0]}
      curl: {neck2.pitch: [-40, -14], neck3.pitch: [16, 30], neck4.pitch: [56, 56], neck5.pitch: [60, 56], neck*.length: [0.72, 0.9], head.pitch: [65, 115]}
      turn: {neck2.yaw: [-45, 45], neck3.yaw: [-45, 45], neck4.yaw: [-30, 30], neck1.roll: [20, -20]}
      stride: {leg_left.pitch: [-10, 10], leg_right.pitch: [10, -10]}
  swimming:
    medium: water
    variants: 110
    hide: [open_*, thigh, leg, foot_*]
    sink: [0.38, 0.85]
    moves:
      float: {trunk.pitch: [-1, 9], tail.pitch: [2, 8], trunk.width: 1.05, trunk.length: 1.04, leg.pitch: 40}
      hunch: {neck1.pitch: [-10, -2], neck2.pitch: [-46, -22, -6], neck3.pitch: [-14, -8, -2], neck4.pitch: [34, 16, 4], neck5.pitch: [42, 22, 8], neck*.length: [0.62, 0.9, 1.05]}
      crane:  # the last stops dip the bill
        neck1.pitch: [-6, -2, 0, 2, 4, 8, 16, 30, 56]
        neck4.pitch: [0, 0, 0, 0, 0, 0, 2, 10, 32]
        head.pitch: [0, 0, 0, 0, 0, 0, 2, 10, 40]
      sway: {neck1.roll: [-6, 6]}
      look: {neck3.yaw: [-22, -3, 0, 3, 22], neck4.yaw: [-26, -4, 0, 4, 26], neck5.yaw: [-26, -4, 0, 4, 26]}
      nod: {head.pitch: [-14, 14]}
  splashing:  # rearing to flap, taking off or touching down
    medium: water
    variants: 36
    hide: [folded_*, thigh, leg, foot_*]
    sink: [0.35, 0.6]
    moves:
      rear: {trunk.pitch: [-48, -6], neck1.pitch: [44, 30], neck2.pitch: [0, 12], tail.pitch: [30, 0], leg.pitch: 60}
      beat: {arm.roll: [-4, 14, 44, 72], forearm.roll: [-8, -4, 0], hand.roll: [-14, -4, 10]}
      open: {arm.yaw: [12, -14], forearm.yaw: [-26, 0], hand.yaw: [40, 0], arm.length: [0.7, 1]}
      twist: {forearm.pitch: [-45, 0]}
      nod: {head.pitch: [-16, 10]}
  flying:
    medium: air
    variants: 80
    hide: [folded_*, thigh]
    moves:
      stretch: {neck1.pitch: 66, neck2.pitch: 16, neck3.pitch: 10, neck4.pitch: -2, neck5.pitch: -22, trunk.depth: 0.82, trunk.width: 0.88, belly.depth: 0.8, tail.pitch: -8}
      reach: {neck*.length: [0.8, 1]}
      trail: {leg.pitch: 74, shank.pitch: 30, foot.pitch: 186, foot.width: 0.5}
      climb:  # the first stops brake for a landing, with the feet down and the tail fanned
        trunk.pitch: [-42, -18, -12, -8, -5, -3, 0, 2, 5]
        neck1.pitch: [14, 4, 2, 0, 0, 0, 0, 0, 0]
        leg.pitch: [-70, -26, -12, -8, -5, -3, 0, 2, 5]
        foot.pitch: [-110, -20, 0, 0, 0, 0, 0, 0, 0]
        tail.width: [1.7, 1.4, 1.25, 1.2, 1.15, 1.1, 1.1, 1.1, 1.1]
      beat: {arm.roll: [-52, -30, 6, 44, 70], forearm.roll: [-12, -12, -6, -2, 2], hand.roll: [-10, -14, -10, 0, 6]}
      upstroke: {forearm.yaw: [2, -4, -16], hand.yaw: [-2, 12, 36], hand.roll: [8, 0, -18], fingers.roll: [14, 4, -6]}
      sweep: {arm.yaw: [-12, 8]}
      span: {arm.size: [0.88, 1.04]}
      chord: {arm.width: [1, 1.25], forearm.width: [1, 1.3], hand.width: [1, 1.3]}
      twist: {forearm.pitch: [-8, 10]}
      bank: {trunk.roll: [-26, -5, 5, 26]}
      nod: {neck2.pitch: [-12, 4], head.pitch: [-4, 10]}

markings.canada_plumage:
  - {colour: body}
  - {colour: back, parts: [folded_*, open_*]}
  - {colour: body, parts: [folded_wing], beyond: [{at: [0.095, 0, 0.33], towards: [1, 0, -0.7]}], soft_m: 0.07, grow_m: [-0.01, 0.04]}
  - {colour: back, parts: [trunk], inside: [{at: [0, 0.11, 0.265], to: [-0.12, 0.1, 0.27], radius_m: [0.025, 0.06]}], soft_m: 0.08, grow_m: [-0.015, 0.04], strength: [0.3, 1]}
  - {colour: breast, parts: [trunk, neck, thigh, folded_wing], inside: [{at: [0.22, 0, 0.35], to: [0.14, 0, 0.18], radius_m: [0.095, 0.08], squash: [1, 1.5, 1]}], soft_m: 0.08, grow_m: [-0.03, 0.035]}
  - {colour: back, parts: [trunk, neck], beyond: [{at: [0.115, 0, 0.35], towards: [-0.6, 0, 1]}], soft_m: 0.06, strength: [0.5, 1]}
  - {colour: coverts, parts: [open_underwing], strength: [0.5, 1]}
  - {colour: coverts, parts: [open_wing, open_primaries, open_secondaries], strength: [0.2, 1]}
  - {colour: quills, parts: [folded_primaries]}
  - {colour: quills, parts: [open_primaries, open_secondaries], strength: [0, 0.45]}
  - {colour: quills, parts: [open_primaries, open_wing], beyond: [{at: [0, 0.68, 0], towards: [-0.5, 1, 0]}], soft_m: 0.25, strength: [0.2, 0.9]}
  - {colour: quills, parts: [open_primaries, open_secondaries], beyond: [{at: [-0.14, 0.3, 0], towards: [-1, 0.1, 0]}], soft_m: 0.09, strength: [0.3, 1]}
  - {colour: quills, parts: [folded_tertials, folded_scapulars], beyond: [{at: [-0.2, 0, 0], towards: [-1, 0, 0]}], soft_m: 0.14, strength: [0, 0.8]}
markings.canada_barring:
  - {colour: fringe, parts: [trunk], pattern: shingles, size_m: [0.006, 0.015], aspect: [1.6, 5], growth: [2, 6], cover: [0.2, 0.5],
     relief: [0.3, 0.9], strength: [0.3, 1], beyond: [{at: [0.16, 0, 0], towards: [-1, 0, 0]}], soft_m: 0.2, grow_m: [-0.03, 0.06]}
  - {colour: fringe, parts: [folded_wing], pattern: shingles, size_m: [0.009, 0.026], aspect: [0.8, 3.2], growth: [2, 9], cover: [0.14, 0.45], relief: [0.35, 1], strength: [0.3, 1]}
  - {colour: fringe, parts: [open_wing], pattern: shingles, size_m: [0.014, 0.034], aspect: [0.5, 1.2], growth: [4, 14], cover: [0.12, 0.35], relief: [0.3, 0.8], strength: [0.15, 0.8]}
  - {colour: fringe, parts: [open_underwing], pattern: shingles, size_m: [0.02, 0.04], aspect: [0.4, 0.9], growth: 8, relief: [0.2, 0.7], strength: [0.05, 0.35]}
  - {colour: fringe, parts: [folded_tertials, folded_scapulars], pattern: rims, cover: [0.1, 0.35], relief: [0.4, 1], strength: [0.15, 0.9]}
  - {colour: fringe, parts: [folded_primaries], pattern: rims, cover: [0.1, 0.25], relief: [0.3, 0.6], strength: [0, 0.25]}
  - {colour: body, parts: [open_primaries, open_secondaries], pattern: rims, cover: [0.2, 0.7], relief: [0.4, 1], strength: [0.1, 0.7]}
markings.ruffles:  # the dark gaps between loose feathers, and the sun on their ridges
  - {colour: shadow, parts: [trunk, folded_*], pattern: streaks, size_m: [0.04, 0.1], aspect: [0.14, 0.4], cover: [0.06, 0.22], blur: 0.6, strength: [0.25, 0.8], chance: 0.8,
     beyond: [{at: [0.03, 0, 0.28], towards: [-1, 0, 0.7]}, {at: [0, 0, 0.25], towards: [0.5, 0, 1]}], soft_m: 0.1}
  - {colour: fringe, parts: [trunk, folded_wing, folded_tertials, folded_scapulars, open_wing], pattern: streaks, size_m: [0.02, 0.07], aspect: [0.2, 0.7], cover: [0.15, 0.35], blur: 1,
     strength: [0.1, 0.45], chance: 0.7}
  - {colour: back, parts: [trunk, neck], pattern: streaks, size_m: [0.008, 0.016], aspect: [1.5, 4], cover: [0.15, 0.35], blur: 1, strength: [0.08, 0.45], chance: 0.7}
  - {colour: shadow, parts: [trunk, folded_wing], inside: [{at: [0.03, 0.115, 0.288], to: [-0.17, 0.082, 0.3], radius_m: [0.002, 0.012], squash: [1, 4, 1]}],
     soft_m: 0.018, ragged_m: 0.004, strength: [0.2, 0.85], chance: 0.7}
  - {colour: shadow, parts: [open_*], pattern: streaks, size_m: [0.08, 0.2], aspect: [0.1, 0.25], cover: 0.3, blur: 1, strength: [0.1, 0.5]}
  - {colour: back, parts: [trunk, thigh], beyond: [{at: [0.03, 0, 0.2], towards: [-0.15, 0, -1]}], soft_m: 0.1, strength: [0.2, 0.8], chance: 0.5}
markings.black_and_white:
  - {colour: black, parts: [neck, head], beyond: [{at: [0.19, 0, 0.378], towards: [0.22, 0, 1]}], soft_m: 0.005, grow_m: [-0.014, 0.016], ragged_m: 0.0012}
  - {colour: sheen, parts: [neck, head], beyond: [{at: [0.19, 0, 0.405], towards: [0.22, 0, 1]}], pattern: streaks, size_m: [0.012, 0.03], aspect: 0.25, cover: 0.4, blur: 1.5, strength: [0.1, 0.8]}
  - {colour: cheek, parts: [neck, head], soft_m: 0.003, grow_m: [-0.003, 0.0025], ragged_m: 0.0006,
     inside: [{at: [0.21, 0, 0.583], to: [0.219, 0, 0.557], radius_m: [0.009, 0.02], squash: [1, 20, 1]},
              {at: [0.219, 0, 0.557], to: [0.235, 0, 0.544], radius_m: [0.02, 0.016], squash: [1, 20, 1]}]}
  - {colour: black, parts: [trunk], beyond: [{at: [-0.12, 0, 0], towards: [-1, 0, 0]}, {at: [-0.2, 0, 0.325], towards: [0.1, 0, 1]}, {at: [-0.23, 0, 0], towards: [1, 0, 0]}]}
  - {colour: black, parts: [trunk], beyond: [{at: [-0.27, 0, 0], towards: [-1, 0, 0]}, {at: [0, 0, 0.313], towards: [0, 0, 1]}], soft_m: 0.005}
  - {colour: black, parts: [tail]}
  - {colour: sheen, parts: [tail], pattern: rims, relief: 0.4, strength: [0.1, 0.5]}
markings.gleam:
  - {colour: sheen, parts: [head], beyond: [{at: [0.235, 0, 0.59], towards: [0.3, 0, 1]}], soft_m: 0.03, strength: [0.1, 0.9]}
  - {colour: glint, parts: [bill], beyond: [{at: [0.29, 0, 0.569], towards: [0.3, 0, 1]}], soft_m: 0.008, strength: [0.1, 0.9]}
markings.down:
  - {colour: body}
  - {colour: back, parts: [trunk, neck], beyond: [{at: [0.05, 0, 0.28], towards: [-0.6, 0, 1]}, {at: [0.17, 0, 0.38], towards: [-1, 0, -0.3]}],
     soft_m: 0.1, grow_m: [-0.02, 0.07], ragged_m: 0.012}
  - {colour: body, parts: [trunk], inside: [{at: [0.01, 0.11, 0.3], to: [-0.06, 0.11, 0.29], radius_m: 0.02}, {at: [-0.15, 0.06, 0.34], radius_m: 0.015}], soft_m: 0.05, strength: [0.2, 0.9]}
  - {colour: shadow, parts: [trunk, thigh], pattern: blotches, size_m: [0.07, 0.14], cover: [0.15, 0.4], blur: 1.2, strength: [0.15, 0.55], beyond: [{at: [0.12, 0, 0], towards: [-1, 0, 0]}], soft_m: 0.12}
  - {colour: back, parts: [neck, head], inside: [{at: [0.208, 0, 0.612], radius_m: 0.028}], soft_m: 0.02, grow_m: [-0.004, 0.008], strength: [0.5, 1]}
  - {colour: shadow, parts: [head], inside: [{at: [0.236, 0.02, 0.585], to: [0.25, 0.014, 0.58], radius_m: [0.007, 0.003]}], soft_m: 0.008, strength: [0.3, 0.9]}
  - {colour: fringe, pattern: streaks, size_m: [0.015, 0.04], aspect: [0.25, 0.45], cover: 0.35, blur: 1.4, strength: [0.2, 0.6]}

coats:
  grey: null
  pale: null
  pied: null
  canada:
    share: 0.38
    colours: &canada
      body: ["#6d5d4e", "#8e7a66", "#a8927a", "#948980"]
      back: ["#392f29", "#57453a", "#765f4a", "#635952"]
      breast: ["#b8a691", "#d6cab9", "#ece7de", "#cbc6c2"]
      belly: ["#9d8f7e", "#dad3c8"]
      cheek: ["#cdbfab", "#e6e0d6", "#f4f3f1"]
      fringe: ["#a08a70", "#c9b69c", "#dcd4c9"]
      quills: ["#171413", "#2c2521", "#3f3630"]
      coverts: ["#665b52", "#a38d78", "#bfae9c"]
      shadow: "#1a1512"
      black: ["#0b0a0b", "#161517", "#242122"]
      sheen: ["#33302f", "#40444e"]
      glint: ["#45474d", "#7a8290"]
      bill: ["#141416", "#26272b"]
      nail: "#161616"
      legs: ["#1a1919", "#433f3c"]
    markings: &canada_markings [canada_plumage, canada_barring, ruffles, white_stern, wear, black_and_white, bare_parts, gleam]
    build: &canada_build
      neck: {neck*.length: [0.85, 1.12, 1.35], "neck[2-5].width": [1.2, 0.95, 0.8], "neck[2-5].depth": [1.2, 0.95, 0.8], neck1.width: [1, 0.9]}
      head: {head.size: [1.02, 1.28]}
      bill: {bill.length: [0.85, 1.05], bill.depth: 0.88}
      tail: {tail.length: [1, 1.25], wingtip.length: [1.05, 1.35]}
  canada_dark:
    share: 0.14
    colours:
      <<: *canada
      body: ["#3d332c", "#66544a", "#55514f"]
      back: ["#1d1816", "#40322a", "#353333"]
      breast: ["#75665a", "#aaa096", "#c4c1bf"]
      belly: ["#6b6157", "#b0a89e"]
      fringe: ["#66574b", "#9f9080"]
    markings: *canada_markings
    build: *canada_build
  canada_tawny:
    share: 0.14
    colours:
      <<: *canada
      body: ["#a3733f", "#a5825e", "#c2a582", "#c0ada0"]
      back: ["#6e4522", "#7a583a", "#9a7859", "#937e72"]
      breast: ["#dcb684", "#e6d6bd", "#f2eee8"]
      cheek: ["#e3c9a0", "#f2eee8"]
      fringe: ["#d9ab6c", "#e8dac4"]
      coverts: ["#8d6845", "#d6a870"]
    markings: *canada_markings
    build: *canada_build
  canada_grey:
    share: 0.12
    colours:
      <<: *canada
      body: ["#6a6c76", "#8d878c", "#aaa29e"]
      back: ["#3f434e", "#5f585e", "#857a78"]
      breast: ["#aeb1bc", "#e9e9ee"]
      belly: ["#9496a0", "#d5d5da"]
      fringe: ["#9da1ae", "#d8d5d8"]
      coverts: ["#626670", "#a6aab3"]
      black: ["#101218", "#262a34"]
    markings: *canada_markings
    build: *canada_build
  greylag:
    share: 0.03
    colours: {legs: ["#d58f80", "#dc8a58"], bill: ["#e07f35", "#e0987a"]}
    markings: [grey_plumage, canada_barring, white_stern, white_tail_rim, bare_parts, wear]
    build:
      neck: {neck*.length: [0.88, 1.05]}
  gosling:
    share: 0.18
    never: &flightless [flying, splashing, wing_spreading]
    hide: &unfledged [folded_*, tail]
    colours: &gosling
      body: ["#d9a238", "#ecd060", "#e0c680", "#f5e8b0"]
      back: ["#80591f", "#8f7c38", "#c0a05c", "#a8966e"]
      fringe: ["#f7e27c", "#f5ecc0"]
      shadow: "#382c16"
      bill: ["#1d1c1b", "#3a3733"]
      nail: "#3d362d"
      legs: ["#262523", "#504b40"]
    down_m: {trunk: 0.022, neck: 0.011, head: 0.005}
    markings: [down, bare_parts]
    build:
      age:
        trunk.size: [0.26, 0.4]
        trunk.length: [0.62, 0.76]
        trunk.width: 1.08
        trunk.depth: 1.12
        tail.length: 0.5
        tail.width: 1.3
        tail.depth: 1.4
        neck*.length: [0.5, 0.72]
        "neck[2-5].width": [1.7, 1.35]
        "neck[2-5].depth": [1.7, 1.35]
        head.size: [1.9, 1.55]
        head.length: 0.86
        head.width: 1.15
        bill.size: [0.62, 0.74]
        leg.length: 0.8
        shank.length: 0.85
        shank.width: 1.4
        shank.depth: 1.4
  gosling_grey:  # some weeks older
    share: 0.06
    never: *flightless
    hide: *unfledged
    colours:
      <<: *gosling
      body: ["#dbb470", "#d1b98c", "#aca07c", "#e0d4bc"]
      back: ["#b8925e", "#918262", "#c2ae98"]
      fringe: ["#dcc79c", "#dad5c8"]
      shadow: "#352e24"
    down_m: {trunk: 0.019, neck: 0.01, head: 0.004}
    markings: [down, bare_parts]
    build:
      age:
        trunk.size: [0.42, 0.68]
        trunk.length: [0.76, 0.88]
        trunk.depth: 1.05
        tail.length: [0.6, 0.8]
        tail.depth: 1.25
        neck*.length: [0.64, 0.9]
        "neck[2-5].width": [1.4, 1.05]
        "neck[2-5].depth": [1.4, 1.05]
        head.size: [1.55, 1.2]
        head.length: 0.92
        bill.size: [0.74, 0.88]
        shank.width: 1.35
        shank.depth: 1.35
        foot.size: 1.1
