extends: goose_barn  # for its building and its clutter
description: A pig pen between partitions, with a solid or slatted floor, feeders, and more pens next door
length_m: [3.6, 7]
width_m: [2.8, 4.8]
surround_m: [0.3, 4]
next_door: 0.3
enclosed: true
ceiling_m: 5
aisle_m: 0
focus_m: 0.6
focus_margin_m: 2

choices.floor: {pen_concrete: 1}  # the themes replace this
choices.slats: {concrete_slats: 2, cross_slats: 2, plastic_grid: 2}
choices.panel: {any_plastic: 3, concrete_wall: 3, steel: 1, white_plastic: 1}
choices.railing: {steel: 4, dark_metal: 1, any_plastic: 1}

themes:
  deep_straw: {weight: 1, choices: {floor: {straw: 2, shavings: 1, muck: 1}}, placements: []}
  fine_litter: null
  hard_floor: null
  solid: {weight: 3, choices: {floor: pen_concrete}}
  part_slatted:
    weight: 3
    choices: {floor: pen_concrete}
    placements:
      - {prop: slat_strip, where: walls, count: [1, 2], scale: [1, 5]}
  slatted:
    weight: 4
    choices: {floor: {concrete_slats: 3, cross_slats: 3, plastic_grid: 2}}
    placements:
      - {prop: mat, where: scattered, chance: 0.3, distance_m: [0.5, 2], scale: [0.7, 1.4]}

lighting:
  daylight: {weight: 3, sky_share: [0.35, 0.85], sun: {elevation_deg: [25, 70], spread_deg: [15, 60]}}
  sun_patches: {weight: 0.7, sky_share: [0.55, 0.8]}
  window_light: {weight: 3, sky_share: [0.2, 0.6], lamps: {count: [1, 2], height_m: [1.4, 2.6], distance_m: [1.5, 4], radius_m: [0.3, 0.9]}}
  lamps: {weight: 3, sky_share: [0.2, 0.6], lamps: {count: [1, 3], height_m: [2, 3.5], distance_m: [0.3, 3], radius_m: [0.04, 0.4]}}

placements:
  - {prop: roof, where: overhead, height_m: 5.1}
  - {prop: wall, where: walls, count: 4}
  - {prop: window, where: walls, count: [1, 3], every_m: [1.8, 3], distance_m: 0.03, height_m: [1.1, 1.5]}
  - {prop: {panel: 3, panel_and_rails: 3, pen_rails: 3, pen_bars: 3}, where: partitions, count: 4, scale: [0.75, 1.1], every_m: 1}
  - {prop: long_trough, where: pen, chance: 0.45, every_m: 1.6, distance_m: 0.26}
  - {prop: {box_feeder: 3, round_feeder: 3, pan: 1}, where: scattered, chance: 0.85, count: [1, 2], distance_m: [0.8, 3], scale: [0.8, 1.1], feeder: true}
  - {prop: overhead_pipe, where: row, chance: 0.4, distance_m: [0.4, 1.8], height_m: [1.2, 2], scale: [0.5, 1.3]}
  - {prop: overhead_pipe, where: cross_row, chance: 0.4, distance_m: [0.3, 2.2], height_m: [1.2, 2], scale: [0.5, 1.3]}
  # Clutter: nothing here is labelled
  - {prop: {drinker: 3, toy: 2, heat_lamp: 1}, where: scattered, chance: 0.8, count: [1, 3], distance_m: [0.6, 3]}
  - {prop: {bucket: 2, sack: 3, tub: 1, barrel: 1, hose: 1}, where: scattered, chance: 0.45, count: [1, 2], distance_m: [1, 3.5], shade: [0.5, 1.1]}
  - {prop: {worker: 2, wheelbarrow: 1}, where: scattered, chance: 0.15, distance_m: [1, 3]}

props:
  slat_strip: {soft: true, parts: [{shape: sheet, material: slats, size_m: [1, 1, 1], at_m: [0, 0.5, 0.001]}]}
  mat: {soft: true, parts: [{shape: box, material: any_plastic, size_m: [1.2, 0.8, 0.006]}]}
  panel:
    parts:
      - {shape: box, material: panel, size_m: [0.999, 0.05, 0.95], at_m: [0, 0, -0.02]}
      - &post {shape: box, material: railing, size_m: [0.05, 0.07, 1], at_m: [-0.5, 0, -0.02]}
  panel_and_rails:
    parts:
      - {shape: box, material: panel, size_m: [0.999, 0.05, 0.55], at_m: [0, 0, -0.02]}
      - {shape: tube, material: railing, path_m: [[-0.5, 0, 0.68], [0.5, 0, 0.68]], radius_m: 0.017, sides: 5, copies: 3, step_m: [0, 0, 0.14]}
      - *post
  pen_rails:
    parts:
      - {shape: tube, material: railing, path_m: [[-0.5, 0, 0.1], [0.5, 0, 0.1]], radius_m: 0.017, sides: 5, copies: 7, step_m: [0, 0, 0.14]}
      - *post
  pen_bars:
    parts:
      - {shape: tube, material: railing, path_m: [[-0.5, 0, 0.08], [0.5, 0, 0.08]], radius_m: 0.02, sides: 5, copies: 2, step_m: [0, 0, 0.85]}
      - {shape: tube, material: railing, path_m: [[-0.45, 0, 0.08], [-0.45, 0, 0.93]], radius_m: 0.009, sides: 4, copies: 10, step_m: [0.1, 0, 0]}
  long_trough:
    stations: [{name: feed, at_m: [-0.64, 0.04, 0.17], facing_deg: -90, turn_deg: 25, room_m: [0.05, 0.04, 0.06], copies: 5, step_m: [0.32, 0, 0]}]
    parts:
      - {shape: box, material: trough, size_m: [1.599, 0.025, 0.13], at_m: [0, -0.16, -0.01], copies: 2, step_m: [0, 0.32, 0]}
      - {shape: sheet, material: feed, size_m: [1.6, 0.3, 1], at_m: [0, 0, 0.05]}
      - {shape: tube, material: railing, path_m: [[-0.8, -0.16, 0.13], [-0.8, 0.16, 0.13]], radius_m: 0.008, sides: 4, copies: 4, step_m: [0.4, 0, 0]}
  box_feeder:
    stations: [{name: feed, at_m: [-0.33, 0.2, 0.17], facing_deg: -90, turn_deg: 25, room_m: [0.03, 0.03, 0.06], copies: 3, step_m: [0.33, 0, 0]}]
    parts:
      - {shape: box, material: trough, size_m: [1, 0.02, 0.9], at_m: [0, -0.26, 0], copies: 2, step_m: [0, 0.28, 0]}
      - {shape: box, material: trough, size_m: [0.02, 0.3, 0.91], at_m: [-0.5, -0.12, 0], copies: 2, step_m: [1, 0, 0]}
      - {shape: box, material: trough, size_m: [1, 0.02, 0.12], at_m: [0, 0.3, 0]}
      - {shape: sheet, material: feed, size_m: [0.98, 0.28, 1], at_m: [0, 0.16, 0.05], copies: 2, step_m: [0, -0.28, 0.65]}
  round_feeder:
    stations:
      - &at_pan {name: feed, at_m: [0.27, 0, 0.17], facing_deg: 180, turn_deg: 25, room_m: [0.03, 0.03, 0.06]}
      - {<<: *at_pan, at_m: [-0.27, 0, 0.17], facing_deg: 0}
      - {<<: *at_pan, at_m: [0, 0.27, 0.17], facing_deg: -90}
      - {<<: *at_pan, at_m: [0, -0.27, 0.17], facing_deg: 90}
    parts:
      - {shape: lathe, material: steel, sides: 16, profile_m: [[0.32, 0], [0.36, 0.12], [0.33, 0.12], [0.3, 0.04], [0, 0.04]]}
      - {shape: lathe, material: any_plastic, sides: 16, profile_m: [[0.06, 0.06], [0.07, 0.5], [0.28, 0.85], [0.29, 1.15], [0.27, 1.15], [0.26, 0.9]]}
      - {shape: lathe, material: feed, sides: 16, profile_m: [[0.265, 0.95], [0, 1]]}
  pan: {parts: [{shape: lathe, material: trough, sides: 16, profile_m: [[0.2, 0], [0.25, 0.1], [0.22, 0.1], [0.19, 0.03], [0, 0.03]]}]}
  overhead_pipe: {soft: true, parts: [{shape: tube, material: railing, path_m: [[-0.7, 0, 0], [0.7, 0, 0]], radius_m: 0.022, sides: 6}]}
  drinker:
    parts:
      - {shape: lathe, material: steel, sides: 10, profile_m: [[0.05, 0.15], [0.11, 0.25], [0.09, 0.25], [0, 0.18]]}
      - {shape: tube, material: steel, path_m: [[0.08, 0, 0], [0.08, 0, 1.7]], radius_m: 0.013, sides: 5}
  toy: {variants: 3, parts: [{shape: lump, material: any_plastic, size_m: [0.26, 0.22, 0.26], roughness: 0.08, sides: 12}]}
  heat_lamp:
    soft: true
    parts:
      - {shape: lathe, material: steel, sides: 12, profile_m: [[0.16, 0.9], [0.12, 1.02], [0.04, 1.1], [0.04, 1.22], [0, 1.22]]}
      - {shape: tube, material: dark_metal, path_m: [[0, 0, 1.2], [0, 0, 5]], radius_m: 0.005, sides: 3}

materials:
  pen_concrete:
    mapping: floor
    size_m: 3.4
    px: 512
    colour: "#918e86"
    tints: &floor_tints ["#ffffff", "#ffffff", "#f4f0d4", "#e8ecdc", "#e6e8f0", "#f5e6da", "#e8d9b8"]
    brightness: [0.4, 1.5]
    wet: [0, 0.6]
    soiled: [0, 0.5]
    layers:
      - &aggregate {kind: noise, colours: ["#77746c", "#a5a299"], size_m: [0.25, 0.25], cover: 0.8, detail: 0.98}
      - {kind: noise, colours: ["#5f5a48", "#85806c"], size_m: [0.5, 0.5], cover: 0.2, softness: 1.2, detail: 0.95, opacity: 0.5}
      - &specks {kind: spots, colours: ["#3d3a2c", "#6b664e", "#b5b2a4"], size_m: [0.03, 0.02], count: 900, opacity: 0.5}
    stain: &worn
      size_m: 9
      px: 256
      layers:
        - {kind: noise, colours: ["#cfc9b8", "#c2c4c4"], size_m: [2, 2], detail: 0.88}
  concrete_slats: &slats
    mapping: floor
    size_m: 3
    px: 512
    colour: "#8f8b84"
    tints: *floor_tints
    brightness: [0.35, 1.5]
    wet: [0, 0.7]
    soiled: [0, 0.5]
    layers:
      - *aggregate
      - {kind: grid, colours: ["#1c1a16"], size_m: [3, 0.1], joint_m: [0, 0.02]}
      - {kind: grid, colours: ["#858179"], size_m: [0.75, 3], joint_m: [0.11, 0]}
      - *specks
    stain: *worn
  cross_slats:
    <<: *slats
    layers:
      - *aggregate
      - {kind: grid, colours: ["#24211b"], size_m: [0.125, 3], joint_m: [0.022, 0], shadow: 0.12}
      - {kind: grid, colours: ["#858179"], size_m: [3, 1], joint_m: [0, 0.12]}
      - *specks
  plastic_grid:
    <<: *slats
    size_m: 2.4
    colour: "#cfccc4"
    tints: ["#ffffff", "#6f9f80", "#5578b5", "#c97a5c", "#707070", "#4d4d4d", "#d1b565"]
    brightness: [0.35, 0.95]
    layers:
      - {kind: grid, colours: ["#2b261e"], size_m: [2.4, 0.03], joint_m: [0, 0.011]}
      - {kind: grid, colours: ["#c4c1b6"], size_m: [0.1, 0.6], joint_m: [0.02, 0.035]}
      - {kind: grid, colours: ["#4a453a"], size_m: [0.4, 0.6], joint_m: [0.006, 0.006], shadow: 0.2}
      - *specks
