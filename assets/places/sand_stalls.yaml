description: A row of deep sand stalls with looped dividers, a neck rail, end walls and a grooved alley
length_m: 16
width_m: 8
ceiling_m: 8
focus_margin_m: 8  # the row is in the middle
ground: bedding
libraries: [farm]
choices:
  bedding: {sand: 6, dark_sand: 3, shavings: 0.5}
  pipe: {steel: 1, worn_pipe: 4}

placements:
  - {prop: {four_stalls: 2, eight_stalls: 1}, where: row, length_m: 0.1, every_m: 1}
  - {prop: alley, where: row, length_m: 0.1, every_m: 1}
  - {prop: hummocks, where: row, length_m: 0.1, every_m: 1}
  - {prop: {bucket: 1, sack: 1}, where: scattered, chance: 0.2, count: [1, 2], distance_m: [0.5, 3], shade: [0.3, 1.3]}

lighting:
  open_sides: {weight: 3, sky_share: [0.3, 0.7], sun: {elevation_deg: [18, 40], spread_deg: [20, 50]}}
  low_sun: {weight: 0.5, sky_share: [0.55, 0.8], sun: {elevation_deg: [25, 55]}}
  lamps: {night: true, sky_share: [0.12, 0.4], lamps: {count: [1, 2], height_m: [3.5, 5.5], distance_m: [2.5, 6], radius_m: [0.15, 0.5]}}

props:
  # Cows face +y, and the kerb is at y = 0. A camera aims at `middle`.
  four_stalls:
    parts:
      - &divider
        shape: tube
        material: pipe
        radius_m: 0.025
        path_m: [[0, 2.3, 1.25], [0, 1.6, 1.3], [0, 0.5, 1.2], [0, 0.25, 1.12], [0, 0.17, 0.95], [0, 0.25, 0.78], [0, 0.5, 0.72], [0, 1.3, 0.7], [0, 1.8, 0.35], [0, 2.3, 0.3]]
        at_m: [-1.25, 0, 0]
        copies: 3
        step_m: &stall [1.25, 0, 0]
      - &post {shape: tube, material: pipe, radius_m: 0.045, path_m: [[0, 2.3, 0], [0, 2.3, 1.4]], at_m: [-1.25, 0, 0], copies: 3, step_m: *stall}
      - &brace {shape: tube, material: any_plastic, radius_m: 0.04, path_m: [[0, 2.3, 0], [-0.25, 2.7, 0.6]], at_m: [-1.25, 0, 0], copies: 3, step_m: *stall}
      - {shape: tube, material: pipe, radius_m: 0.02, path_m: [[-2.6, 1.55, 1.38], [2.6, 1.55, 1.38]]}
      - {shape: box, material: end_wall, size_m: [0.16, 3.2, 1.35], at_m: [-2.6, 1.45, 0], copies: 2, step_m: [5.2, 0, 0]}
    stations:
      - &bed {name: bed, at_m: [-1.875, 0.2, 0.7], facing_deg: 90, turn_deg: 20, room_m: [0.25, 0.17, 1], copies: 4, step_m: *stall}
      - &floor {name: stall_floor, at_m: [-1.875, 0.98, 1.4], facing_deg: 90, turn_deg: 12, room_m: [0.15, 0.42, 1], copies: 4, step_m: *stall}
      - {name: middle, at_m: [-0.9, 1, 0], facing_deg: 90, copies: 3, step_m: [0.9, 0, 0]}
  eight_stalls:
    parts:
      - {<<: *divider, at_m: [-5, 0, 0], copies: 9}
      - {<<: *post, at_m: [-5, 0, 0], copies: 9}
      - {<<: *brace, at_m: [-5, 0, 0], copies: 9}
      - {shape: tube, material: pipe, radius_m: 0.02, path_m: [[-5, 1.55, 1.38], [5, 1.55, 1.38]]}
    stations:
      - {<<: *bed, at_m: [-4.375, 0.2, 0.7], copies: 8}
      - {<<: *floor, at_m: [-4.375, 0.98, 1.4], copies: 8}
      - {name: middle, at_m: [-2, 1, 0], facing_deg: 90, copies: 9, step_m: [0.5, 0, 0]}
  alley:
    soft: true
    parts:
      - {shape: box, material: grooved_concrete, size_m: [16, 4, 0.02], at_m: [0, -2.08, 0]}
      - {shape: box, material: concrete_floor, size_m: [16, 0.08, 0.035], at_m: [0, -0.04, 0]}
  hummocks:
    soft: true
    variants: 6
    parts:
      - {shape: lump, material: bedding, size_m: [0.5, 0.3, 0.1], roughness: 0.3, sides: 10, at_m: [0, 1.7, -0.02], copies: 160, scatter_m: [5, 1.4, 0]}
      - {shape: lump, material: bedding, size_m: [0.2, 0.1, 0.06], roughness: 0.3, sides: 6, at_m: [0, 1.6, -0.005], copies: 200, scatter_m: [4, 1.5, 0]}
  bucket: {soft: true, parts: [{shape: lathe, material: any_plastic, profile_m: [[0, 0.03], [0.11, 0.03], [0.15, 0.3]]}]}
  sack: {soft: true, parts: [{shape: lump, material: sacking, size_m: [0.7, 0.4, 0.15]}]}

materials:
  sand: &sand
    mapping: floor
    size_m: 4
    px: 512
    colour: "#98938e"
    tints: ["#ffffff", "#f5f0ff", "#ffefdb", "#e8f2f7"]
    brightness: [1.3, 2.3]
    layers:
      - {kind: noise, colours: ["#57524f", "#b8b4b0"], size_m: [0.3, 0.2], cover: 0.7, detail: 0.8, opacity: 0.7}
      - {kind: spots, colours: ["#858079", "#b3afab"], size_m: [0.2, 0.07], count: 700, shadow: 0.65, opacity: 0.6}  # hoof prints
      - {kind: noise, colours: ["#45403d"], size_m: [0.12, 0.06], cover: 0.15, softness: 1, detail: 0.8, opacity: 0.5}
      - {kind: spots, colours: ["#3d3833", "#b8b4b0"], size_m: [0.022, 0.016], count: 5000, shadow: 0.5, opacity: 0.55}
    stain: &damp
      size_m: 13
      px: 128
      layers: [{kind: noise, colours: ["#8a827a"], size_m: [1.2, 1.6], cover: 0.35, detail: 0.75}]
  dark_sand: {<<: *sand, tints: ["#c2b5a3", "#b3aba3"], brightness: [1.1, 2.2]}
  grooved_concrete:
    mapping: floor
    size_m: 3
    px: 512
    colour: "#77746f"
    brightness: [0.5, 1.7]
    tints: ["#ffffff", "#ffe8d1", "#dbeaf5"]
    layers:
      - {kind: grid, colours: ["#2b2621"], size_m: [3, 0.11], joint_m: [0.01, 0.018], shadow: 0.15}
      - {kind: noise, colours: ["#3d3226", "#5c4d3d"], size_m: [0.25, 0.1], cover: 0.4, detail: 0.95, opacity: 0.8}
    stain: *damp
  end_wall:
    size_m: 3
    px: 256
    colour: "#aaa69e"
    brightness: [0.45, 1.3]
    layers:
      - {kind: noise, colours: ["#6e665a", "#a8876b"], size_m: [1.2, 0.8], cover: 0.35, softness: 4, detail: 0.8, opacity: 0.55}
      - {kind: spots, colours: ["#4a3d2e", "#7a6650"], size_m: [0.03, 0.02], count: 900, opacity: 0.5}
  worn_pipe: {colour: "#b0b3b3", size_m: 3, brightness: [0.35, 1.1], layers: [{kind: noise, colours: ["#70604d"], size_m: [0.7, 0.7], cover: 0.25}]}
