# Cattle of many breeds on the Holstein's frame: dairy, beef, zebu and Highland, horned or not, and calves.
extends: holstein
name: pasture_cattle
trunk: [trunk, beef_rump, zebu_hump]

bones:
  horn: {parent: head, at: [1.35, 0.07, 1.46], to: [1.35, 0.3, 1.5], mirror: true}

flesh:
  round_rump: {part: beef_rump, bone: rump, at: [-0.36, 0, 1.17], to: [-0.66, 0, 1.15], radius_m: [0.3, 0.29], squash: [0.9, 1.04, 1], blend_m: 0.04}
  crest: {part: beef_crest, bone: neck1, at: [0.76, 0, 1.2], to: [1, 0, 1.26], radius_m: [0.2, 0.17], squash: [1, 0.9, 1], blend_m: 0.04}
  hump: {part: zebu_hump, bone: chest, at: [0.58, 0, 1.42], radius_m: 0.15, squash: [1.3, 0.7, 1], blend_m: 0.1}
  deep_dewlap: {part: zebu_dewlap, bone: neck1, at: [0.86, 0, 0.84], to: [1.1, 0, 1.04], radius_m: [0.14, 0.11], squash: [1, 0.28, 1], blend_m: 0.03}

parts:
  short_horn:
    bones: [horn]
    mirror: true
    tube:
      path: [[1.35, 0.06, 1.455], [1.35, 0.14, 1.47], [1.37, 0.2, 1.495], [1.41, 0.23, 1.54], [1.44, 0.22, 1.6]]
      radii_m: [0.032, 0.028, 0.022, 0.014, 0.004]
  long_horn:
    bones: [horn]
    mirror: true
    tube:
      path: [[1.35, 0.06, 1.455], [1.35, 0.17, 1.47], [1.37, 0.29, 1.49], [1.41, 0.38, 1.55], [1.43, 0.42, 1.65], [1.41, 0.43, 1.75]]
      radii_m: [0.038, 0.035, 0.03, 0.023, 0.014, 0.004]

build.horns: {horn.size: [0.65, 1.15], horn.pitch: [30, -15]}
build.horn_set: {horn.roll: [-15, 5, 35]}
build.stature: {trunk.size: [0.88, 1], head.size: [1.1, 1]}
build.face: {head.size: [1, 1.1], head.width: [1, 1.08], ear.size: [1, 1.22]}

postures:
  standing:
    variants: 150
    moves.look: {chest.yaw: [-9, -6, -1, 1, 6, 9], neck*.yaw: [-19, -12, -2, 2, 12, 19], head.yaw: [-30, -22, -4, 4, 22, 30]}
  walking: {variants: 40}
  grazing: {variants: 60}
  lying: {variants: 50}

colours.horn: ["#d6cbb0", "#a3967c", "#4a433b"]
colours.mealy: ["#cdbb9c", "#e0d8c8"]
colours.points: "#241c17"
colours.glint: ["#7f8796", "#a39a8c"]
colours.strap: ["#1c1a19", "#27467d", "#a32c24", "#6b4a2e", "#d9d0b8"]

markings.solid:  # paler below, and uneven as the sun has bleached it
  - {colour: patch}
  - {colour: mealy, beyond: [{at: [0, 0, 0.72], towards: [0, 0, -1]}], soft_m: 0.45, strength: [0, 0.4], chance: 0.5}
  - {colour: points, pattern: blotches, size_m: [0.4, 0.9], cover: 0.4, blur: 1.8, jagged: 0.4, strength: [0.1, 0.45]}
  - {colour: mealy, pattern: blotches, size_m: [0.15, 0.5], cover: 0.3, blur: 1.8, jagged: 0.7, strength: [0.05, 0.3]}
  - {colour: mealy, pattern: ridges, cover: 0.25, blur: 1, strength: [0, 0.25]}
  - {colour: points, pattern: hollows, cover: 0.25, blur: 1, strength: [0, 0.35]}
  - {colour: points, pattern: streaks, size_m: [0.03, 0.07], aspect: [0.3, 2], cover: 0.35, blur: 1.2, jagged: 0.5, strength: [0.05, 0.3]}
markings.dark_points:
  - {colour: points, beyond: [{at: [0.8, 0, 1.1], towards: [1, 0, 0.2]}], soft_m: 0.7, grow_m: [-0.4, 0.3], strength: [0.1, 0.7]}
  - {colour: points, parts: [foreshank, hindshank, foreleg, thigh], beyond: [{at: [0, 0, 0.5], towards: [0, 0, -1]}], soft_m: 0.5, strength: [0, 0.6]}
  - {colour: points, parts: [switch]}
markings.mealy_muzzle:
  - {colour: mealy, parts: [head], inside: [{at: [1.69, 0, 1.09], radius_m: 0.115}], soft_m: 0.04, strength: [0.5, 1]}
  - {colour: mealy, parts: [head], inside: [{at: [1.462, 0.115, 1.305], radius_m: 0.045}], soft_m: 0.04, strength: [0, 0.6]}
markings.white_face:
  - {colour: white, parts: [head, neck], beyond: [{at: [1.35, 0, 1.35], towards: [1, 0, -0.1]}], grow_m: [-0.02, 0.05], ragged_m: 0.012, jagged: 0.3}
  - {colour: patch, parts: [head], inside: [{at: [1.455, 0.125, 1.3], radius_m: 0.05}], ragged_m: 0.008, chance: 0.3}
  - {colour: white, inside: [{at: [1.3, 0, 1.12], to: [0.75, 0, 0.72], radius_m: [0.07, 0.17]}], ragged_m: 0.025, jagged: 0.3, chance: 0.7}
  - {colour: white, inside: [{at: [1.15, 0, 1.48], to: [0.6, 0, 1.48], radius_m: 0.07}], ragged_m: 0.02, jagged: 0.3, chance: 0.4}
  - {colour: white, beyond: [{at: [0, 0, 0.3], towards: [0, 0, -1]}], grow_m: [-0.1, 0.3], ragged_m: 0.04, chance: 0.7}
markings.belt:
  - {colour: white, beyond: [{at: [0.38, 0, 0], towards: [-1, 0, 0]}, {at: [-0.18, 0, 0], towards: [1, 0, 0]}], grow_m: [-0.06, 0.05], ragged_m: 0.015, jagged: 0.4}
markings.speckles:
  - {colour: white, pattern: blotches, size_m: [0.05, 0.14], cover: [0.4, 0.85], blur: 0.3, jagged: 0.6,
     inside: [{at: [0.5, 0, 1], to: [-0.7, 0, 1], radius_m: 0.45}], soft_m: 0.3, ragged_m: 0.12}
markings.weathering:  # ruffled hair that catches the sky, and on some a halter or a collar
  - {colour: glint, pattern: ridges, cover: 0.3, blur: 0.7, strength: [0.02, 0.2]}
  - {colour: glint, pattern: streaks, size_m: [0.04, 0.12], aspect: [0.3, 3], cover: [0.1, 0.35], blur: 0.7, jagged: 0.8, strength: [0.03, 0.2], chance: 0.7}
  - {colour: points, pattern: streaks, size_m: [0.04, 0.14], aspect: [0.3, 4], cover: [0.08, 0.3], blur: 0.6, jagged: 0.8, strength: [0.08, 0.35], chance: 0.7}
  - {colour: strap, parts: [head], beyond: [{at: [1.565, 0, 1.2], towards: [1, 0, -0.8]}, {at: [1.585, 0, 1.184], towards: [-1, 0, 0.8]}], soft_m: 0.004, chance: 0.12}
  - {colour: strap, parts: [neck], beyond: [{at: [1.14, 0, 1.28], towards: [1, 0, 0.2]}, {at: [1.19, 0, 1.29], towards: [-1, 0, -0.2]}], soft_m: 0.005, chance: 0.18}
markings.horns:
  - {colour: horn, parts: ["*_horn"]}
  - {colour: points, parts: ["*_horn"], beyond: [{at: [0, 0, 1.57], towards: [0, 0, 1]}], soft_m: 0.12, strength: [0.3, 0.9]}

coats:
  mostly_dark: {share: 5, hide: &dairy [beef_*, zebu_*, "*_horn"]}
  pied: {share: 9, hide: *dairy}
  mostly_white: {share: 6, hide: *dairy}
  red_pied: &sleek
    share: 7
    gloss: 0.004
    roughness: 0.45
    hide: [beef_*, zebu_*, long_horn]
    colours: {patch: &red ["#4f2515", "#7a3a1c", "#9a5426", "#b0723c"], nose: &pink ["#c9988c", "#a8786c"]}
    markings: [pied, dark_head, white_points, blaze, horns, weathering, bare_parts, modelling, dirt]
  jersey:
    <<: *sleek
    share: 7
    hide: *dairy
    colours: {patch: ["#6b4a2e", "#a8763f", "#c29c6b", "#8f8172"], nose: &black_nose ["#1d1b1c", "#353030"]}
    build: {small: {trunk.size: [0.86, 0.98], head.length: 0.92}}
    markings: [solid, dark_points, mealy_muzzle, weathering, bare_parts, modelling, dirt]
  angus:
    <<: *sleek
    share: 13
    hide: &polled_beef [zebu_*, "*_horn", "*_teat"]
    colours: {patch: &black ["#121114", "#1d1c20", "#2b231f", "#0c0b0c"], mealy: ["#4a3b30", "#55565e"], nose: *black_nose, skin: "#2b2624", hoof: "#2b2724"}
    build: &beefy
      stocky:
        trunk.width: [1.02, 1.12]
        chest.width: [1.08, 1.22]
        chest.depth: 1.02
        neck*.width: [1.15, 1.4]
        neck*.depth: [1.02, 1.14]
        neck*.length: [0.9, 0.78]
        head.width: [1.05, 1.15]
        head.length: 0.93
        head.size: 1.07
        udder.size: 0.62
      short_legs:
        forearm.length: [0.8, 0.95]
        gaskin.length: [0.78, 0.945]
        "*shank.length": [0.72, 0.92]
        "*shank.width": 1.15
        "*shank.depth": 1.15
        forearm.width: 1.2
        forearm.depth: 1.15
        thigh.width: 1.2
        gaskin.width: 1.25
        tail*.length: 0.88
    markings: &plain [solid, horns, weathering, bare_parts, modelling, dirt]
  red:
    <<: *sleek
    share: 11
    hide: *polled_beef
    colours: {patch: *red, nose: *pink, mealy: "#c79a66"}
    build: *beefy
    markings: *plain
  horned_brown:
    <<: *sleek
    share: 9
    hide: [beef_*, zebu_*, long_horn, ear_tag, "*_teat"]
    colours: {patch: ["#1d1a19", "#3d2a1e", "#6b3d20", "#a3683a", "#bf9a6b"]}
    build: {dry: {udder.size: 0.55, neck*.width: 1.15}}
    markings: [solid, dark_points, horns, weathering, bare_parts, modelling, dirt]
  hereford:
    <<: *sleek
    share: 8
    hide: [zebu_*, long_horn, "*_teat"]
    colours: {patch: ["#17161a", "#4a2214", "#702f18", "#94491f"], nose: *pink, mealy: "#7a4a2b"}
    build: *beefy
    markings: [solid, white_face, horns, weathering, bare_parts, modelling, dirt]
  simmental:
    <<: *sleek
    share: 6
    hide: [zebu_*, beef_crest, long_horn]
    colours: {patch: *red, nose: *pink}
    markings: [mostly_dark, white_points, white_face, horns, weathering, bare_parts, modelling, dirt]
  charolais:
    <<: *sleek
    share: 7
    hide: *polled_beef
    colours: {patch: ["#bfa273", "#d9c9a8", "#e3ded2"], points: "#94805e", nose: *pink, ear_lining: "#b3907c"}
    build: *beefy
    markings: *plain
  belted:
    <<: *sleek
    share: 1
    hide: *polled_beef
    colours: {patch: *black, mealy: "#3b332d", nose: *black_nose}
    build: *beefy
    markings: [solid, belt, weathering, bare_parts, modelling, dirt]
  longhorn:
    <<: *sleek
    share: 3
    hide: [beef_*, zebu_*, short_horn, ear_tag, "*_teat"]
    colours: {patch: ["#1d1a19", "#5c2e19", "#9a5426"]}
    build: {dry: {udder.size: 0.55, horn.length: [0.9, 1.5], horn.roll: -20}}
    markings: [solid, speckles, horns, weathering, bare_parts, modelling, dirt]
  zebu:
    <<: *sleek
    share: 8
    hide: [beef_*, long_horn, ear_tag, "*_teat"]
    colours: {patch: ["#2b2624", "#7d5c40", "#b5a48c", "#cfcac0", "#e0ddd6"], points: "#4a443f", nose: *black_nose}
    build: {lean: {udder.size: 0.5, belly.width: 0.9, ear.size: [1.05, 1.3], ear.roll: [0, -40], horn.roll: 35, horn.pitch: -25}}
    markings: [solid, dark_points, horns, weathering, bare_parts, modelling, dirt]
  highland:
    share: 4
    hide: [zebu_*, short_horn, ear_tag, "*_teat"]
    colours: {patch: ["#2b211b", "#7d421f", "#b06e33", "#c9a066"], points: "#4a2a16"}
    build: *beefy
    droop: 0.9
    down_m: {trunk: 0.17, beef_rump: 0.17, beef_crest: 0.17, neck: 0.17, head: 0.08, foreleg: 0.13, thigh: 0.14}
    markings: *plain
  pied_calf:
    <<: *sleek
    share: 3
    hide: &young [beef_*, zebu_*, "*_horn", udder, "*_teat"]
    colours: {}
    build: &calf
      age: {trunk.size: [0.56, 0.75], head.size: [1.22, 1.1]}
      leggy:
        trunk.length: 0.72
        chest.length: 0.88
        rump.length: 0.88
        belly.length: 0.8
        belly.width: 0.76
        belly.depth: 0.82
        trunk.width: 0.86
        trunk.depth: 0.92
        chest.depth: 0.9
        neck*.length: 0.82
        head.length: 0.85
        ear.size: 1.12
        "*shank.width": 1.2
        "*shank.depth": 1.2
        tail*.length: 0.8
    markings: [pied, dark_head, white_points, blaze, weathering, bare_parts, modelling, dirt]
  brown_calf:
    <<: *sleek
    share: 6
    hide: *young
    colours: {patch: ["#17161a", "#3d2a1e", "#7a3a1c", "#b0723c", "#d9c9a8"]}
    build: *calf
    markings: *plain
