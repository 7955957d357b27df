extends: goose_barn  # for its building, people and machinery
description: A dairy's outdoor yard or free-stall barn, with a feed fence, water troughs and brushes
length_m: [20, 26]
width_m: [19, 22]
aisle_m: [5, 6]  # the feed passage
focus_m: 3
focus_margin_m: 6
libraries: [farm, outdoors, dairy]

choices.floor: {yard_earth: 1}  # the themes replace this
choices.wall: {blockwork: 2, plaster: 2, sheet_metal: 2, boards: 1}
choices.railing: {steel: 6, white_plastic: 1, red_plastic: 1}
choices.trough: {steel: 3, concrete_wall: 2, any_plastic: 1}

themes:
  deep_straw: null
  fine_litter: null
  hard_floor: null
  yard:
    weight: 1
    choices: {floor: {yard_earth: 4, mud: 1, grooved_concrete: 0.5}}
    placements:
      - &troughs {prop: water_trough, where: scattered, count: 2, distance_m: [2, 6]}
      - &brushes {prop: brush, where: scattered, count: 2, distance_m: [2, 6]}
      - &workers {prop: {worker: 2, walking_worker: 2, bending_worker: 1}, where: scattered, chance: 0.3, distance_m: [1, 7], scale: [0.92, 1.05]}
      - &clutter {prop: {wheelbarrow: 2, feed_cart: 1, sack: 2, bucket: 1}, where: scattered, chance: 0.4, count: [1, 2], distance_m: [4, 9], shade: [0.6, 1.1]}
      - {prop: {barrel: 1, round_bale: 1, post: 2}, where: scattered, chance: 0.5, distance_m: [4, 9]}
      - {prop: rails, where: walls, count: 4, every_m: 3}
      - {prop: {shed: 4, hedge: 2, round_bale: 1}, where: behind, count: [6, 10], distance_m: [29, 36], scale: [1, 1.5]}
  barn:
    weight: 1
    choices: {floor: {grooved_concrete: 4, yard_earth: 0.5}}
    placements:
      - {prop: roof, where: overhead, height_m: 6.1}
      - {prop: wall, where: walls, count: [0, 2]}
      - {prop: plinth, where: walls, count: 4, scale: [1, 1.4]}
      - {prop: eaves, where: walls, count: 4, height_m: [3, 3.6], shade: [0.4, 0.9]}
      - {prop: open_side, where: walls, count: 4}
      - {prop: post, where: walls, count: 4, every_m: [3, 5], distance_m: 0.1}
      - {prop: stall, where: row, every_m: 1.3, distance_m: [2, 4], length_m: [10, 18]}
      - *troughs
      - *brushes
      - *workers
      - *clutter

lighting:
  daylight: {themes: [barn], sky_share: [0.3, 0.6], sun: {elevation_deg: [20, 50], spread_deg: [10, 40]}}
  sun_patches: {weight: 0.8, themes: [barn]}
  lamps: null
  sunny: {weight: 3, themes: [yard], sky: {blue_sky: 2, pale_sky: 2, cloudy_sky: 1}, sky_share: [0.25, 0.55], sun: {elevation_deg: [25, 70]}}
  overcast: {weight: 2, themes: [yard], sky: grey_sky, sky_share: [0.65, 0.9], sun: {spread_deg: [20, 50]}}
  floodlights: {night: true, sky: night_sky, sky_share: [0.15, 0.3], lamps: {count: [2, 3], height_m: [4.5, 5.6], distance_m: [3, 7]}}

placements:
  - {prop: passage, where: pen}
  - {prop: {headlocks: 2, neck_rail: 1}, where: pen, every_m: 2.4}
  - {prop: skid_loader, where: walls, chance: 0.35, every_m: 100, distance_m: [1.5, 2.5]}
  - {prop: dung, where: scattered, count: [6, 16], distance_m: [0, 9], shade: [0.4, 0.8]}

props:
  open_side:  # rails, and the ground outside
    soft: true
    blocks_light: false
    parts:
      - {shape: sheet, material: overexposed_ground, size_m: [6, 60, 1], at_m: [0, -30.2, 0.01]}
      - {shape: box, material: timber_beam, size_m: [1, 0.06, 0.07], at_m: [0, 0, 1.85], copies: 2, step_m: [0, 0, 0.6]}
  rails:
    parts:
      - {shape: tube, material: railing, path_m: [[-1.5, 0, -0.05], [-1.5, 0, 1.55]], radius_m: 0.045}
      - {shape: tube, material: railing, path_m: [[-1.5, 0, 0.5], [1.5, 0, 0.5]], radius_m: 0.03, copies: 3, step_m: [0, 0, 0.45]}
  passage: {soft: true, parts: [{shape: sheet, material: concrete_floor, size_m: [1, 5, 1], at_m: [0, -2.5, 0.006]}]}

  # Cows stand on the +y side of a feed fence, and their feed lies on the other.
  neck_rail:
    variants: 2
    stations: &places_to_feed
      - {name: feed, at_m: [-0.8, -0.53, 0.27], facing_deg: -90, turn_deg: 8, room_m: [0.04, 0.06, 0.06], keep_off_m: 1, copies: 3, step_m: [0.8, 0, 0]}
    parts:
      - &kerb {shape: box, material: concrete_wall, size_m: [2.399, 0.12, 0.37], at_m: [0, 0, -0.02]}
      - &upright {shape: tube, material: railing, path_m: [[-1.2, 0, 0.3], [-1.2, 0, 1.6]], radius_m: 0.045}
      - &top_rail {shape: tube, material: railing, path_m: [[-1.2, 0, 1.42], [1.2, 0, 1.42]], radius_m: 0.032}
      - &ration {shape: lump, material: silage, size_m: [1.3, 0.95, 0.22], roughness: 0.12, sides: 16, at_m: [-0.9, -0.62, 0], copies: 4, step_m: [0.6, 0, 0]}
      - &spilt {shape: blades, material: silage, size_m: [3, 1.5, 0.14], count: 700, width_m: 0.012, lean_deg: [65, 88], at_m: [0, -0.85, 0.01]}
  headlocks:
    variants: 2
    stations: *places_to_feed
    parts:
      - *kerb
      - *upright
      - *top_rail
      - *ration
      - *spilt
      - {shape: tube, material: railing, path_m: [[-1.07, 0, 0.35], [-1.07, 0, 1.42]], radius_m: 0.02, sides: 6, copies: 3, step_m: [0.8, 0, 0]}
      - {shape: tube, material: railing, path_m: [[-0.57, 0, 0.35], [-0.47, 0, 1.42]], radius_m: 0.02, sides: 6, copies: 3, step_m: [0.8, 0, 0]}
  water_trough:
    stations:
      - &place_to_drink {name: water, at_m: [-0.45, -0.04, 0.62], facing_deg: 90, turn_deg: 30, room_m: [0.12, 0.08, 0.025], keep_off_m: 1.3, copies: 2, step_m: [0.9, 0, 0]}
      - {<<: *place_to_drink, at_m: [-0.45, 0.04, 0.62], facing_deg: -90}
    parts:
      - {shape: box, material: trough, size_m: [2.1, 0.05, 0.42], at_m: [0, -0.39, 0.27], copies: 2, step_m: [0, 0.78, 0]}
      - {shape: box, material: trough, size_m: [0.06, 0.85, 0.72], at_m: [-1.05, 0, -0.02], copies: 2, step_m: [2.1, 0, 0]}
      - {shape: sheet, material: trough_water, size_m: [2.08, 0.76, 1], at_m: [0, 0, 0.64]}
  brush:  # hung from an arm; a cow passes it on the side away from the post
    stations: [{name: brush, at_m: [0, 0.22, 1], facing_deg: 180, turn_deg: 25, room_m: [0.06, 0.02, 0.12], keep_off_m: 1.2}]
    parts:
      - {shape: box, material: railing, size_m: [0.13, 0.13, 2.35], at_m: [0, -0.8, -0.02]}
      - {shape: tube, material: dark_metal, path_m: [[0, -0.8, 2.25], [0, 0, 2.2]], radius_m: 0.045}
      - {shape: lathe, material: dark_metal, profile_m: [[0.03, 1.75], [0.04, 1.95], [0.11, 1.96], [0.11, 2.26], [0, 2.27]]}
      - {shape: lathe, material: bristles, sides: 14, profile_m: [[0, 0.8], [0.27, 0.82], [0.26, 1.1], [0.22, 1.35], [0.24, 1.6], [0.27, 1.86], [0, 1.88]]}
      - {shape: blades, material: bristles, size_m: [0.1, 0.1, 0.35], count: 110, width_m: 0.016, lean_deg: [82, 90], at_m: [0, 0, 0.82], copies: 14, step_m: [0, 0, 0.078]}
  stall:  # entered from -y
    stations: [{name: stall, at_m: [0, -0.2, 0.8], facing_deg: 90, turn_deg: 12, room_m: [0.15, 0.15, 1]}]
    parts:
      - {shape: box, material: bedding, size_m: [1.299, 2.7, 0.05], at_m: [0, 0.1, -0.02]}
      - {shape: box, material: concrete_wall, size_m: [1.299, 0.14, 0.06], at_m: [0, -1.3, -0.02]}
      - {shape: tube, material: steel, radius_m: 0.028, sides: 6,
         path_m: [[-0.65, 1.4, 0], [-0.65, 1.4, 1.15], [-0.65, 1.3, 1.22], [-0.65, -0.7, 1.2], [-0.65, -0.88, 1.1], [-0.65, -0.88, 0.9], [-0.65, -0.7, 0.8], [-0.65, 0.2, 0.7], [-0.65, 0.6, 0.45], [-0.65, 1.4, 0.42]]}
      - {shape: tube, material: steel, path_m: [[-0.65, 0.55, 1.27], [0.65, 0.55, 1.27]], radius_m: 0.028, sides: 6}

  dung: {soft: true, variants: 2, parts: [{shape: lump, material: muck, size_m: [0.28, 0.24, 0.05], roughness: 0.3, copies: 4, scatter_m: [1.2, 1.2, 0]}]}
  skid_loader:
    parts:
      - {shape: box, material: machine_paint, size_m: [2.1, 1.1, 0.85], at_m: [-0.15, 0, 0.22]}
      - {shape: box, material: dark_metal, size_m: [1.1, 0.92, 0.85], at_m: [0.2, 0, 1.05]}
      - {shape: box, material: machine_paint, size_m: [1.25, 1, 0.07], at_m: [0.2, 0, 1.89]}
      - &wheels {shape: tube, material: rubber, radius_m: 0.39, sides: 16, path_m: [[-0.55, 0.55, 0.39], [-0.55, 0.83, 0.39]], copies: 2, step_m: [1.05, 0, 0]}
      - {<<: *wheels, at_m: [0, -1.38, 0]}
      - {shape: tube, material: machine_paint, radius_m: 0.09, sides: 4, path_m: [[-1.05, -0.62, 0.9], [-1, -0.62, 1.45], [0.85, -0.62, 1], [1.15, -0.62, 0.35]], copies: 2, step_m: [0, 1.24, 0]}
      - {shape: box, material: dark_metal, size_m: [0.06, 1.7, 0.55], turn_deg: [0, 12, 0], at_m: [1.2, 0, 0.05]}
      - {shape: box, material: dark_metal, size_m: [0.7, 1.7, 0.05], at_m: [1.55, 0, 0.03]}
  round_bale: {parts: [{shape: tube, material: loose_straw, path_m: [[-0.6, 0, 0.6], [0.6, 0, 0.6]], radius_m: 0.65, sides: 16}]}
  hedge: {parts: [{shape: leaves, material: summer_leaves, size_m: [3, 3, 3], count: 200, width_m: 0.4, roughness: 0.8, copies: 8, scatter_m: [3, 1, 0]}]}
  shed:
    parts:
      - {shape: box, material: wall, size_m: [9, 5, 3.2], at_m: [0, 0, -0.1]}
      - {shape: box, material: sheet_metal, size_m: [9.6, 5.8, 0.15], turn_deg: [6, 0, 0], at_m: [0, 0, 3.1]}
