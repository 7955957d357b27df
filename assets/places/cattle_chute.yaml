extends: goose_barn  # for its people and clutter
description: A single-file cattle chute, 0.9 m wide, between boards, rails, steel sheets or walls
length_m: [22, 24]
width_m: [12, 14]
ceiling_m: 100
aisle_m: 0
focus_margin_m: 100  # so that lamps and clutter gather round the counting line
libraries: [farm, outdoors, dairy]
lane_m: [[-10, 0.9], [10, 0.9]]

choices.floor: {trodden_earth: 5, yard_earth: 2, mud: 1, grooved_concrete: 2, concrete_floor: 2, muck: 1, straw: 0.5, gravel: 0.5}
choices.railing: {steel: 4, painted_steel: 4, dark_metal: 1, timber: 1}
choices.panel: {sheet_metal: 2, painted_steel: 2, concrete_wall: 2, plaster: 1.5, blockwork: 1, boards: 1}

themes:
  deep_straw: null
  fine_litter: null
  hard_floor: null
  closed_boards:
    weight: 3
    placements:
      - {prop: closed_boards, <<: &side {where: lane, distance_m: [0.03, 0.08], scale: [0.78, 1.02]}}
      - &timber_posts {prop: timber_post, where: lane, every_m: [1.1, 2.2], distance_m: [0.06, 0.16], shade: [0.5, 1.2]}
  open_boards: {weight: 2, placements: [{<<: *side, prop: open_boards}, *timber_posts]}
  rails:
    weight: 3
    placements:
      - {<<: *side, prop: {round_rails: 2, flat_rails: 1}}
      - &steel_posts {prop: steel_post, where: lane, every_m: [0.9, 2.2], distance_m: [0.08, 0.12]}
  panels: {weight: 2.5, placements: [{<<: *side, prop: {panel: 2, half_panel: 1}}, *steel_posts]}

placements:
  - {prop: counting_point, where: middle}
  - {prop: cross_bars, where: middle, chance: 0.2, scale: [1, 1.1]}
  - {prop: catwalk, where: row, chance: 0.4, distance_m: [1.3, 1.4], length_m: [8, 16]}
  - {prop: {worker: 2, walking_worker: 1, bending_worker: 2}, where: scattered, chance: 0.4, count: [1, 2], distance_m: [1, 2.2]}
  - {prop: {bucket: 3, sack: 4, tub: 1, barrel: 2, hose: 1}, where: scattered, count: [0, 5], distance_m: [1, 3], scale: [0.8, 1.4], shade: [0.6, 1.2]}
  - {prop: dung, where: scattered, count: [0, 6], distance_m: [0, 2], shade: [0.3, 0.8]}

lighting:
  daylight: {weight: 4, sky_share: [0.35, 0.85], sun: {elevation_deg: [20, 70], spread_deg: [15, 50]}}
  sun: {weight: 3, sky: {blue_sky: 2, pale_sky: 1}, sky_share: [0.2, 0.5], sun: {elevation_deg: [30, 85], spread_deg: [0.5, 2]}}
  sun_patches: {weight: 2, sky_share: [0.4, 0.7]}
  lamps: {weight: 1.5, sky_share: [0.3, 0.6], lamps: {height_m: [3.5, 5.5], distance_m: [0.5, 3]}}

materials:
  trodden_earth:
    mapping: floor
    size_m: 2.5
    px: 512
    colour: "#66523f"
    tints: ["#ffffff", "#ffd9c7", "#ffc4a3", "#d9dbd6"]
    brightness: [0.5, 1.8]
    soiled: [0, 0.4]
    layers:
      - {kind: noise, colours: ["#3d3026", "#806b54"], size_m: [0.2, 0.2], cover: 0.8, detail: 0.95}
      - {kind: spots, colours: ["#42352a", "#857059"], size_m: [0.03, 0.02], count: 6000, shadow: 0.4, opacity: 0.6}
  planks:
    mapping: wall
    size_m: 3
    px: 512
    colour: "#9c8a70"
    tints: ["#ffffff", "#c9cfd6", "#d9b894", "#b39f8c", "#c4c2a3", "#d9a38a"]
    brightness: [0.5, 1.7]
    layers:
      - {kind: noise, colours: ["#66543f", "#b5a58c"], size_m: [1.2, 0.03], cover: 0.7, detail: 0.85}
      - {kind: noise, colours: ["#4d4230", "#8a7a5c"], size_m: [0.5, 0.3], cover: 0.35, detail: 0.92, opacity: 0.6}
      - {kind: spots, colours: ["#332b1d", "#b8ad99"], size_m: [0.025, 0.012], count: 700, opacity: 0.5}
      - {kind: fill, colours: ["#3d3324"], fade_m: [0, 1.1], opacity: 0.6}
  painted_steel:
    mapping: wall
    size_m: 2
    px: 256
    colour: "#e6e6e6"
    tints: ["#3d6b47", "#33558c", "#a1362a", "#c9a227", "#ffffff", "#7a4a2e", "#8c9194", "#3b3b3d"]
    layers:
      - {kind: noise, colours: ["#6b4a30", "#9c8c70"], size_m: [0.4, 0.15], cover: 0.3, detail: 0.92, opacity: 0.7}

props:
  counting_point:
    soft: true
    stations: [{name: chute, at_m: [0, 0, 0]}]
    parts: [{shape: sheet, material: floor, size_m: [0.1, 0.1, 1], at_m: [0, 0, -0.01]}]
  # Each side is 1 m long, and is stretched along the lane.
  closed_boards: {parts: [{shape: box, material: planks, size_m: [1, 0.05, 0.29], copies: 6, step_m: [0, 0, 0.3]}]}
  open_boards: {parts: [{shape: box, material: planks, size_m: [1, 0.05, 0.17], at_m: [0, 0, 0.15], copies: 5, step_m: [0, 0, 0.33]}]}
  round_rails: {parts: [{shape: tube, material: railing, path_m: [[-0.5, 0, 0.3], [0.5, 0, 0.3]], radius_m: 0.028, copies: 6, step_m: [0, 0, 0.27]}]}
  flat_rails: {parts: [{shape: box, material: railing, size_m: [1, 0.04, 0.1], at_m: [0, 0, 0.25], copies: 5, step_m: [0, 0, 0.32]}]}
  panel:
    parts:
      - {shape: box, material: panel, size_m: [1, 0.05, 1.6]}
      - {shape: box, material: railing, size_m: [1, 0.08, 0.06], at_m: [0, 0, 1.59]}
  half_panel:
    parts:
      - {shape: box, material: panel, size_m: [1, 0.05, 0.95]}
      - {shape: tube, material: railing, path_m: [[-0.5, 0, 1.15], [0.5, 0, 1.15]], radius_m: 0.028, copies: 3, step_m: [0, 0, 0.25]}
  timber_post: {parts: [{shape: box, material: planks, size_m: [0.15, 0.13, 1.85]}]}
  steel_post: {parts: [{shape: tube, material: railing, path_m: [[0, 0, 0], [0, 0, 1.75]], radius_m: 0.04}]}
  cross_bars:  # they tie the two sides together, above the animals
    soft: true
    parts: [{shape: tube, material: railing, radius_m: 0.025, path_m: [[0, -0.52, 0], [0, -0.52, 1.85], [0, -0.4, 1.97], [0, 0.4, 1.97], [0, 0.52, 1.85], [0, 0.52, 0]],
             at_m: [-5.6, 0, 0], copies: 9, step_m: [1.3, 0, 0]}]
  catwalk: {parts: [{shape: box, material: panel, size_m: [1, 0.6, 0.7]}]}
  dung: {soft: true, variants: 2, parts: [{shape: lump, material: muck, size_m: [0.28, 0.24, 0.05], roughness: 0.3, copies: 4, scatter_m: [1.2, 0.4, 0]}]}
