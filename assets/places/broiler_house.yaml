extends: goose_barn  # for its building and its clutter
description: A broiler house with litter, lines of pan feeders and nipple drinkers, and dim lamps
length_m: [9, 14]
width_m: [7, 10]
ceiling_m: 5
enclosed: true
aisle_m: 0
focus_m: 0.8
focus_margin_m: 1.4

choices.floor: {grey_litter: 5, caked_litter: 3.5, rice_hull: 0.7, muck: 1, shavings: 0.7}
choices.grill: {clean_plastic: 6, white_plastic: 1, yellow_plastic: 1, red_plastic: 1}
themes: {deep_straw: null, fine_litter: null, hard_floor: null}

lighting:
  daylight: {weight: 1, sky_share: [0.5, 0.8], sun: {elevation_deg: [45, 80], spread_deg: [30, 60]}}
  sun_patches: null
  lamps: {weight: 5, sky_share: [0.15, 0.55], lamps: {count: [1, 2], height_m: [1.8, 3], distance_m: [0.3, 2], radius_m: [0.03, 0.2]}}

placements:
  - {prop: roof, where: overhead, height_m: 5.1}
  - {prop: wall, where: walls, count: 4}
  - {prop: plinth, where: walls, count: 4, chance: 0.7, scale: [0.4, 0.8]}
  - {prop: fan, where: walls, count: [1, 2], chance: 0.5, every_m: [3.5, 7], height_m: [0.6, 1.2]}
  - {prop: feeder_line, where: row, chance: 0.92, every_m: 0.75, distance_m: [0, 0.5], length_m: 16, feeder: true}
  - {prop: drinker_line, where: row, chance: 0.6, count: [1, 2], every_m: 1.5, distance_m: [0.9, 2.2], length_m: 16}
  - {prop: {bell_drinker: 2, hopper: 1}, where: scattered, chance: 0.5, count: [1, 3], distance_m: [1, 2.8], scale: [0.7, 1], feeder: true}
  # Clutter: nothing here is labelled
  - {prop: {bucket: 2, sack: 2, tub: 1, barrel: 2, crate: 1}, where: scattered, chance: 0.5, count: [1, 2], distance_m: [1.2, 3], shade: [0.4, 1]}
  - {prop: cable, where: scattered, chance: 0.7, count: [1, 2], distance_m: [0, 1.5], scale: [0.7, 1.3]}
  - {prop: hanging_cord, where: scattered, chance: 0.6, count: [1, 3], distance_m: [0.2, 1.6]}
  - {prop: feathers, where: scattered, count: [0, 5], distance_m: [0, 2], scale: [0.4, 0.8], shade: [0.35, 0.85]}

props:
  feeder_line:
    parts:
      - {shape: lathe, material: grill, sides: 20, profile_m: [[0.14, 0.005], [0.17, 0.058], [0.156, 0.058], [0.14, 0.025]]}
      - {shape: lathe, material: mash, sides: 14, profile_m: [[0.15, 0.035], [0.05, 0.055]]}
      - {shape: tube, material: grill, sides: 4, radius_m: 0.0052, path_m: [[0.163, 0, 0.05], [0.15, 0, 0.125], [0.05, 0, 0.19]], turn_deg: [0, 0, 15], copies: 12, step_deg: [0, 0, 30]}
      - {shape: lathe, material: grill, sides: 14, profile_m: [[0.082, 0.05], [0.074, 0.095]]}
      - {shape: lathe, material: grill, sides: 14, profile_m: [[0.066, 0.13], [0.062, 0.185], [0.04, 0.205]]}
      - {shape: lathe, material: pan, sides: 12, profile_m: [[0.076, 0.09], [0.046, 0.16], [0.044, 0.23], [0.03, 0.33], [0, 0.33]]}
      - {shape: box, material: pan, size_m: [0.055, 0.06, 0.075], at_m: [0, 0, 0.31]}
      - {shape: tube, material: galvanised, path_m: [[-0.375, 0, 0.345], [0.375, 0, 0.345]], radius_m: 0.023}
    stations:  # in every other gap of the grill
      - {name: feed, turn_deg: 25, room_m: [0.015, 0.015, 0.04], at_m: [0.12, 0, 0.06], facing_deg: -180}
      - {name: feed, turn_deg: 25, room_m: [0.015, 0.015, 0.04], at_m: [0.06, 0.104, 0.06], facing_deg: -120}
      - {name: feed, turn_deg: 25, room_m: [0.015, 0.015, 0.04], at_m: [-0.06, 0.104, 0.06], facing_deg: -60}
      - {name: feed, turn_deg: 25, room_m: [0.015, 0.015, 0.04], at_m: [-0.12, 0, 0.06], facing_deg: 0}
      - {name: feed, turn_deg: 25, room_m: [0.015, 0.015, 0.04], at_m: [-0.06, -0.104, 0.06], facing_deg: 60}
      - {name: feed, turn_deg: 25, room_m: [0.015, 0.015, 0.04], at_m: [0.06, -0.104, 0.06], facing_deg: 120}
  drinker_line:
    parts:
      - {shape: tube, material: white_plastic, path_m: [[-0.75, 0, 0.27], [0.75, 0, 0.27]], radius_m: 0.013, sides: 6}
      - {shape: tube, material: galvanised, path_m: [[-0.75, 0, 0.31], [0.75, 0, 0.31]], radius_m: 0.013, sides: 6}
      - {shape: lathe, material: pan, sides: 6, profile_m: [[0.003, 0.18], [0.01, 0.21], [0.018, 0.27], [0.018, 0.32], [0, 0.33]], at_m: [-0.625, 0, 0], copies: 6, step_m: [0.25, 0, 0]}
      - {shape: tube, material: dark_metal, path_m: [[0, 0, 0.32], [0, 0, 5.1]], radius_m: 0.002, sides: 3}
    stations:
      - {name: water, turn_deg: 40, room_m: [0.005, 0.005, 0.03], at_m: [-0.625, 0, 0.18], facing_deg: 90, copies: 3, step_m: [0.5, 0, 0]}
      - {name: water, turn_deg: 40, room_m: [0.005, 0.005, 0.03], at_m: [-0.375, 0, 0.18], facing_deg: -90, copies: 3, step_m: [0.5, 0, 0]}
  cable:
    soft: true
    parts:
      - {shape: tube, material: dark_metal, radius_m: 0.009, sides: 4, path_m: [[-3, 0.5, 0], [-2, 0.2, 0], [-1, 0.03, 0], [0, 0, 0], [1, 0.08, 0], [2, 0.1, 0], [3, 0.4, 0]]}
  hanging_cord:
    soft: true
    parts: [{shape: tube, material: dark_metal, radius_m: 0.004, sides: 3, path_m: [[0, 0, 0], [0.1, 0, 0.5], [0.5, 0, 2], [1, 0, 5]]}]

materials:
  grey_litter:
    mapping: floor
    size_m: 2.1
    px: 512
    colour: "#85827d"
    tints: ["#ffffff", "#fff6ee", "#f4f4f8", "#fbf3f3", "#f7f5e8"]
    brightness: [0.9, 1.8]
    layers:
      - {kind: noise, colours: ["#5f5b55", "#918d88"], size_m: [0.09, 0.09], cover: 0.8, detail: 0.98}
      - {kind: spots, colours: ["#514d47", "#817d76", "#b0aca5"], size_m: [0.019, 0.011], count: 12000, shadow: 0.45, opacity: 0.75}
      - {kind: spots, colours: ["#4a463f", "#8c877e"], size_m: [0.035, 0.022], count: 500, shadow: 0.45, opacity: 0.6}
      - {kind: strokes, colours: ["#9a958a", "#d0cdc6"], size_m: [0.022, 0.009], count: 350, opacity: 0.8}
    stain: &damp
      size_m: 7
      px: 256
      layers:
        - {kind: noise, colours: ["#cfc9c0", "#d5d4d8"], size_m: [1.2, 1.2], detail: 0.88}
        - {kind: noise, colours: ["#99958a"], size_m: [0.9, 0.7], cover: 0.1, softness: 1.2, detail: 0.85}
  caked_litter:
    mapping: floor
    size_m: 2.4
    px: 512
    colour: "#605e59"
    brightness: [0.8, 1.9]
    layers:
      - {kind: noise, colours: ["#494740", "#706d68"], size_m: [0.25, 0.25], cover: 0.8, detail: 0.95}
      - {kind: spots, colours: ["#45423c", "#8c897f"], size_m: [0.024, 0.014], count: 4500, shadow: 0.4, opacity: 0.55}
      - {kind: strokes, colours: ["#7d796f", "#c4c1ba"], size_m: [0.02, 0.009], count: 200, opacity: 0.6}
    stain: *damp
  clean_plastic: {colour: "#ecebe6", px: 16, brightness: [0.8, 1.1]}
  galvanised:
    colour: "#9aa5ad"
    brightness: [0.6, 1.2]
    layers: [{kind: noise, colours: ["#7f898f", "#b0b8bd"], size_m: [0.3, 0.05], detail: 0.85}]
  mash:
    colour: "#8f7b62"
    size_m: 0.5
    brightness: [0.6, 1.5]
    layers: [{kind: noise, colours: ["#66523f", "#a8987a"], size_m: [0.05, 0.05], cover: 0.7, detail: 0.95}]
