description: Fields, range, yards and beaches, with fences, walls, trees, sheds and things of a cow's size
extends: lakeside  # for its plants, rocks and skies
water: {width_m: [15, 250], inland_m: [12, 290]}
libraries: [outdoors, farm]
choices.siding: {boards: 3, brickwork: 1, blockwork: 1, plaster: 2, sheet_metal: 2, field_stone: 1.5}
choices.railing: {bark: 3, steel: 2, paintwork: 1}

themes:
  park: null
  marsh: null
  shore: null
  winter: {weight: 0.2}
  woodland: {weight: 0.5}
  meadow:
    weight: 6
    placements:
      - &sward {prop: sward, where: in_view, chance: 0.85, count: [25, 40], distance_m: 20, scale: [0.8, 1.7], shade: [1.2, 1.6]}
      - &tussocks {prop: tussock, where: in_view, chance: 0.6, count: [15, 60], distance_m: 30, scale: [0.6, 2], shade: [0.8, 1.7]}
      - {prop: {weeds: 2, flowers: 1}, where: in_view, chance: 0.4, count: [3, 20], distance_m: 25, scale: [0.8, 2.2]}
  range:
    weight: 2.5
    choices: {ground: dry_grass, reed: dry_reed}
    placements:
      - *sward
      - *tussocks
      - {prop: {bush: 1, bare_bush: 1, stalks: 2}, where: in_view, chance: 0.5, count: [3, 14], distance_m: 60, scale: [0.4, 1]}
  sand:
    weight: 1.2
    choices: {ground: {mud: 3, gravel: 1}}
    placements:
      - {prop: {pebbles: 2, sticks: 1, weeds: 1}, where: in_view, chance: 0.7, count: [5, 25], distance_m: 20, scale: [0.8, 2.2]}
  street:
    weight: 1.5
    choices: {ground: {paving: 3, asphalt: 3, mud: 2}}
    placements:
      - {prop: {house: 4, ruin: 0.5}, where: behind, chance: 0.9, count: [2, 5], distance_m: [6, 16], scale: [0.8, 1.2], shade: [0.4, 1.3]}
      - {prop: {person: 3, motorbike: 2, stall: 1, heap: 1, van: 1, sign: 1}, where: in_view, count: [2, 8], distance_m: 10, shade: [0.3, 1.4]}
      - {prop: {person: 3, motorbike: 1, stall: 1}, where: behind, chance: 0.6, count: [1, 5], distance_m: [1.5, 6], shade: [0.3, 1.4]}
  yard:
    weight: 2.2
    choices: {ground: {mud: 3, paving: 2, straw: 2, muck: 1, gravel: 1}}
    placements:
      - {prop: {shed: 3, hut: 1}, where: behind, chance: 0.85, count: [2, 4], distance_m: [7, 20], scale: [0.8, 1.3], shade: [0.4, 1.3]}
      - {prop: hurdle, where: behind, chance: 0.6, count: [2, 4], distance_m: [2, 8]}
      - {prop: {person: 2, barrel: 1, trough: 1, van: 0.7}, where: in_view, chance: 0.6, count: [1, 4], distance_m: 12, shade: [0.4, 1.4]}

placements:
  # The background
  - {prop: {tree: 3, thicket: 2, bare_tree: 1}, where: behind, chance: 0.6, count: [8, 20], distance_m: [30, 300], scale: [0.8, 2], shade: [0.4, 1.3]}
  - {prop: {tree: 3, bare_tree: 1}, where: behind, chance: 0.3, count: [1, 5], distance_m: [4, 30], scale: [0.9, 1.8], shade: [0.4, 1.3]}
  - {prop: {bush: 3, thicket: 1, bare_bush: 1}, where: behind, chance: 0.3, count: [5, 16], distance_m: [6, 70], scale: [0.7, 1.8], shade: [0.4, 1.4]}
  - {prop: {hill: 1, down: 1}, where: behind, chance: 0.55, count: [2, 4], distance_m: [200, 380], scale: [0.6, 1.6], shade: [0.4, 1.1]}
  - {prop: {shed: 2, hut: 1}, where: behind, chance: 0.15, count: [1, 3], distance_m: [15, 90], scale: [0.8, 1.5]}
  - {prop: {ruin: 1, house: 1}, where: behind, chance: 0.15, count: [1, 2], distance_m: [20, 150], scale: [1, 2.2], shade: [0.4, 1.3]}
  - {prop: mountain, where: behind, chance: 0.25, count: [2, 3], distance_m: [380, 420], scale: [0.7, 1.3]}
  # Boundaries, before the herd as well as behind it
  - {prop: {wire_fence: 4, rail_fence: 2}, where: row, chance: 0.45, count: 1, distance_m: [2, 14], length_m: [40, 70], every_m: 3, scale: [0.9, 1.15]}
  - {prop: stone_wall, where: cross_row, chance: 0.1, count: 1, distance_m: [5, 25], length_m: [30, 60], every_m: 3}
  # Things that are not cattle, many of their size and colours
  - {prop: {rock: 5, log: 2, stump: 0.4}, where: in_view, chance: 0.45, count: [1, 7], distance_m: 40, scale: [1, 3.2], shade: [0.3, 1.6]}
  - {prop: {bale: 2, trough: 1, barrel: 1, post: 2, person: 1.5, van: 0.6, bench: 0.5, heap: 1.5, boat: 0.5, motorbike: 0.5}, where: in_view, chance: 0.5, count: [1, 4], distance_m: 35, scale: [0.9, 1.2], shade: [0.4, 1.4]}

materials:
  field_stone:
    mapping: wall
    size_m: 3
    px: 256
    colour: "#38352f"
    brightness: [0.7, 1.6]
    layers: [{kind: spots, colours: ["#615c54", "#8c8578", "#b0a896"], size_m: [0.3, 0.14], count: 700, angle_deg: [-12, 12], shadow: 0.6}]
  cloth: {tints: ["#22262e", "#33476e", "#a33228", "#d9d6cf", "#59613d", "#c98f2e"], layers: [{kind: noise, colours: ["#8c8c8c"], size_m: [0.08, 0.3]}]}
  asphalt:
    mapping: floor
    size_m: 4
    px: 256
    colour: "#66666a"
    brightness: [0.7, 1.8]
    layers:
      - {kind: noise, colours: ["#4d4d50", "#8a8781"], size_m: [1.2, 0.8], cover: 0.7, detail: 0.97}
      - {kind: spots, colours: ["#2b2824", "#d9d6cf"], size_m: [0.08, 0.05], count: 50}
  haze: {size_m: 200, px: 128, colour: "#8c99ad", tints: ["#ffffff", "#c9d6c4", "#e8dcc9"], layers: [{kind: noise, colours: ["#66768c", "#a8adb3"], size_m: [25, 12], cover: 0.7, detail: 0.9}]}
  posters:
    size_m: 3
    px: 128
    colour: "#b5a894"
    hue_jitter: 0.2
    layers:
      - {kind: strokes, colours: ["#1f3d73", "#b02e24", "#e0b52e", "#f0eee8", "#2b5c3d", "#17161a"], size_m: [0.7, 0.35], count: 40, angle_deg: 0}
      - {kind: strokes, colours: ["#17161a", "#f0eee8"], size_m: [0.25, 0.04], count: 160, angle_deg: 0}
  tarpaulin: {size_m: 2, tints: ["#2b2b2e", "#5c4030", "#a3683a", "#d9d6cf", "#33476e"], layers: [{kind: noise, colours: ["#6b6b6b"], size_m: [0.9, 0.12], cover: 0.4, softness: 1}]}
  denim: {colour: "#39445c", px: 16, brightness: [0.3, 2]}
  face: {colour: "#b5866b", px: 16, brightness: [0.4, 1.3]}

props:
  sward: {soft: true, parts: [{shape: blades, material: ground, size_m: [3, 3, 0.11], count: 3000, width_m: 0.02, lean_deg: [5, 60]}]}
  # Cattle photos have a sharp background, so leaves are smaller than the lakeside's.
  bush: {parts: [{shape: leaves, material: leaves, size_m: [0.9, 0.9, 0.8], count: 280, width_m: 0.06, roughness: 0.8, at_m: [0, 0, 0.4], copies: 14, scatter_m: [0.7, 0.7, 0.55]}]}
  thicket: {parts: [{shape: leaves, material: leaves, size_m: [2.4, 2.4, 2], count: 260, width_m: 0.18, roughness: 0.8, at_m: [0, 0, 1.2], copies: 26, scatter_m: [2.6, 2.6, 1.8]}]}
  down: {parts: [{shape: lump, material: ground, size_m: [240, 170, 26], sides: 32, roughness: 0.2}]}
  wire_fence:
    parts:
      - {shape: tube, material: bark, path_m: [[0, 0, -0.1], [0.03, 0, 1.3]], radius_m: 0.05, sides: 6}
      - {shape: tube, material: steel, path_m: [[-1.5, 0, 0.35], [1.5, 0, 0.35]], radius_m: 0.005, sides: 3, copies: 4, step_m: [0, 0, 0.27]}
  rail_fence:
    parts:
      - {shape: box, material: railing, size_m: [0.11, 0.11, 1.35], at_m: [0, 0, -0.05]}
      - {shape: box, material: railing, size_m: [3, 0.04, 0.09], at_m: [0, 0, 0.35], copies: 3, step_m: [0, 0, 0.38]}
  hurdle:
    parts:
      - {shape: tube, material: railing, path_m: [[-2, 0, 0], [-2, 0, 1.6]], radius_m: 0.035, copies: 3, step_m: [2, 0, 0]}
      - {shape: tube, material: railing, path_m: [[-2, 0, 0.3], [2, 0, 0.3]], radius_m: 0.025, copies: 5, step_m: [0, 0, 0.3]}
  stone_wall: {parts: [{shape: box, material: field_stone, size_m: [3, 0.5, 1.2], at_m: [0, 0, -0.05]}]}
  shed:
    parts:
      - {shape: box, material: siding, size_m: [9, 5, 3.6], at_m: [0, 0, -0.1]}
      - {shape: box, material: roofing, size_m: [9.8, 5.8, 0.15], at_m: [0, 0, 3.5]}
      - {shape: box, material: dark_metal, size_m: [1.8, 5.06, 2.4], at_m: [-2, 0, -0.05]}
      - {shape: box, material: paintwork, size_m: [0.9, 5.08, 0.9], at_m: [1, 0, 1.4], copies: 2, step_m: [2, 0, 0]}
      - {shape: box, material: bark, size_m: [9.06, 1.3, 2.1], at_m: [0, 0.5, -0.03]}
  house:
    parts:
      - {shape: box, material: siding, size_m: [7, 6, 7], at_m: [0, 0, -0.1]}
      - {shape: box, material: dark_metal, size_m: [1.2, 6.06, 2.2], at_m: [-2, 0, -0.05], copies: 2, step_m: [3.6, 0, 0]}
      - {shape: box, material: bark, size_m: [7.06, 1.4, 2.3], at_m: [0, -1.4, -0.03], copies: 2, step_m: [0, 2.9, 0]}
      - {shape: box, material: posters, size_m: [7.2, 6.2, 0.8], at_m: [0, 0, 2.4]}
      - {shape: box, material: posters, size_m: [1.3, 6.1, 1.2], at_m: [-0.2, 0, 0.7]}
      - {shape: box, material: dark_metal, size_m: [0.9, 6.04, 1.3], at_m: [-2.2, 0, 4], copies: 3, step_m: [2.2, 0, 0]}
  ruin:
    variants: 2
    parts:
      - {shape: box, material: field_stone, size_m: [2.4, 2.4, 6], at_m: [0, 0, -1.5], copies: 5, scatter_m: [3, 1.5, 1.4]}
  mountain: {parts: [{shape: lump, material: haze, size_m: [300, 160, 70], sides: 32, roughness: 0.3}]}
  heap: {variants: 3, parts: [{shape: lump, material: tarpaulin, size_m: [1.3, 0.9, 0.8], sides: 12, roughness: 0.25, copies: 2, scatter_m: [0.5, 0.3, 0]}]}
  boat: {parts: [{shape: lathe, material: tarpaulin, sides: 8, profile_m: [[0, -1.7], [0.45, -1.1], [0.62, 0], [0.55, 1.4], [0, 1.45]], turn_deg: [0, 84, 0], at_m: [0, 0, 0.3]}]}
  sign:
    parts:
      - {shape: tube, material: steel, path_m: [[0, 0, 0], [0, 0, 2.4]], radius_m: 0.03, sides: 6}
      - {shape: box, material: posters, size_m: [0.9, 0.08, 0.7], at_m: [0, 0, 1.6]}
  stall:
    parts:
      - {shape: box, material: bark, size_m: [0.07, 0.9, 2], at_m: [-0.85, 0, 0], copies: 2, step_m: [1.7, 0, 0]}
      - {shape: box, material: posters, size_m: [1.8, 1, 0.5], at_m: [0, 0, 0.6]}
      - {shape: box, material: cloth, size_m: [2.2, 1.5, 0.12], at_m: [0, 0, 2]}
  motorbike:
    parts:
      - {shape: lathe, material: dark_metal, sides: 14, profile_m: [[0.2, 0], [0.31, 0], [0.31, 0.1], [0.2, 0.1], [0.2, 0]], turn_deg: [90, 0, 0], at_m: [-0.65, 0.05, 0.31], copies: 2, step_m: [1.3, 0, 0]}
      - {shape: lump, material: tarpaulin, size_m: [1.3, 0.4, 0.5], at_m: [-0.1, 0, 0.42], sides: 10, roughness: 0.25}
      - {shape: tube, material: steel, path_m: [[0.65, 0, 0.31], [0.4, 0, 1.05], [0.35, 0.35, 1.1], [0.35, -0.35, 1.1]], radius_m: 0.025, sides: 5}
  bale: {parts: [{shape: lathe, material: dry_reed, sides: 16, profile_m: [[0, 0], [0.62, 0], [0.68, 0.1], [0.68, 1.1], [0.62, 1.2], [0, 1.2]], turn_deg: [90, 0, 0], at_m: [0, 0.6, 0.64]}]}
  barrel: {parts: [{shape: lathe, material: any_plastic, sides: 12, profile_m: [[0.26, 0], [0.3, 0.2], [0.3, 0.7], [0.26, 0.9], [0, 0.9]]}]}
  trough:
    parts:
      - {shape: box, material: steel, size_m: [1.9, 0.6, 0.42], at_m: [0, 0, 0.3]}
      - {shape: box, material: dark_metal, size_m: [0.08, 0.55, 0.32], at_m: [-0.75, 0, -0.01], copies: 2, step_m: [1.5, 0, 0]}
  van:
    parts:
      - {shape: box, material: paintwork, size_m: [4.3, 1.7, 0.75], at_m: [0, 0, 0.35]}
      - {shape: box, material: dark_metal, size_m: [2.2, 1.6, 0.55], at_m: [-0.2, 0, 1.09]}
      - {shape: box, material: paintwork, size_m: [2.3, 1.66, 0.07], at_m: [-0.2, 0, 1.63]}
      - {shape: lathe, material: dark_metal, sides: 14, profile_m: [[0, 0], [0.36, 0], [0.36, 1.8], [0, 1.8]], turn_deg: [90, 0, 0], at_m: [-1.35, 0.9, 0.35], copies: 2, step_m: [2.7, 0, 0]}
  person:
    parts:
      - {shape: tube, material: denim, path_m: [[0.05, 0, 0], [0.03, 0, 0.5], [0, 0, 0.95]], radius_m: 0.08, at_m: [0, -0.1, 0], copies: 2, step_m: [0, 0.2, 0]}
      - {shape: lump, material: cloth, size_m: [0.28, 0.39, 0.7], at_m: [0, 0, 0.92], roughness: 0.05, sides: 12}
      - {shape: lump, material: cloth, size_m: [0.22, 0.52, 0.22], at_m: [0, 0, 1.33], roughness: 0.04, sides: 12}
      - {shape: lump, material: hair, size_m: [0.22, 0.21, 0.19], at_m: [-0.02, 0, 1.62], roughness: 0.04, sides: 12}
      - {shape: lump, material: face, size_m: [0.09, 0.06, 0.13], at_m: [0.1, -0.23, 0.78], roughness: 0.05, copies: 2, step_m: [0, 0.46, 0]}
      - {shape: lump, material: rubber, size_m: [0.3, 0.14, 0.14], at_m: [0.11, -0.1, 0], roughness: 0.04, copies: 2, step_m: [0, 0.2, 0]}
      - {shape: tube, material: cloth, path_m: [[0, 0, 1.42], [-0.03, 0, 1.12], [0.08, 0, 0.86]], radius_m: 0.05, at_m: [0, -0.23, 0], copies: 2, step_m: [0, 0.46, 0]}
      - {shape: lathe, material: face, sides: 10, profile_m: [[0.05, 1.42], [0.05, 1.52], [0.09, 1.58], [0.095, 1.68], [0.06, 1.74], [0, 1.76]]}
