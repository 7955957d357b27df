description: A poultry plant's overhead line of steel shackles, in a booth of dark curtains
length_m: [6, 7]
width_m: [4.2, 5]
ceiling_m: 3.4
focus_m: 0.2
focus_margin_m: 10  # the line runs down the middle
ground: plant_floor

choices:
  curtain: {black_cloth: 6, dark_cloth: 2, rubber_sheet: 1}

materials:
  plant_floor:
    mapping: floor
    size_m: 2
    px: 128
    colour: "#9c9b98"
    tints: ["#ffffff", "#efe6e0", "#dfe6e6"]
    wet: [0.3, 0.8]
    soiled: [0, 0.1]
    layers:
      - {kind: noise, colours: ["#84827e", "#adaba6"], size_m: [0.6, 0.6], detail: 0.85}
      - {kind: grid, colours: ["#4d4a45"], size_m: [0.25, 0.25]}
  black_cloth: &cloth
    mapping: wall
    size_m: 2.5
    px: 256
    colour: "#232326"
    brightness: [0.4, 1.5]
    layers:
      - {kind: noise, colours: ["#141416", "#333338"], size_m: [0.16, 2], cover: 0.7, detail: 0.5}
      - {kind: spots, colours: ["#3a3a3c", "#57524d"], size_m: [0.03, 0.008], count: 160, angle_deg: [80, 100], opacity: 0.5}
  dark_cloth: {<<: *cloth, brightness: [1.5, 3.5], tints: ["#8fb0ff", "#a0d9b8", "#ffffff"]}
  rubber_sheet: {<<: *cloth, gloss: 0.02, roughness: 0.4}
  stainless:
    colour: "#8d9194"
    gloss: 0.35
    roughness: 0.32
    brightness: [0.6, 1.2]
    layers: [{kind: noise, colours: ["#63666a", "#a9adb0"], size_m: [0.1, 0.1]}]
  nylon: {colour: "#e6e6e6", tints: ["#2c55b0", "#ffffff", "#6b6e70"], brightness: [0.6, 1]}

# Each theme is a line with its own pitch. Its prop is four shackles long, at the height of the hocks.
themes:
  wide: {weight: 3, placements: [{<<: &line {where: row, height_m: [1.7, 1.9]}, prop: wide_line, every_m: 1.6}]}
  close: {weight: 4, placements: [{<<: *line, prop: close_line, every_m: 1.16}]}
  crosswise: {weight: 2, placements: [{<<: *line, prop: crosswise_line, every_m: 0.8}]}

placements:
  - {prop: ceiling, where: overhead, height_m: 3.4}
  - {prop: curtain, where: walls, count: 4}
  - {prop: fold, where: walls, count: 4, chance: 0.6, every_m: [0.3, 0.7]}
  - {prop: post, where: walls, count: [1, 3], chance: 0.25, every_m: [1.4, 3], distance_m: 0.15}
  - {prop: pipe, where: walls, count: [1, 3], chance: 0.4, distance_m: 0.14, height_m: [0.5, 2.6], scale: [0.6, 1.5]}

lighting:
  strip_lights: {weight: 3, sky_share: [0.3, 0.55], lamps: {count: [3, 4], height_m: [2.3, 2.9], distance_m: [1.9, 2.8], radius_m: [0.1, 0.3]}}
  work_lamps: {weight: 1, sky_share: [0.55, 0.7], lamps: {count: 4, height_m: [2.1, 2.5], distance_m: [1.6, 2.2], radius_m: [0.04, 0.1]}}

props:
  ceiling: {blocks_light: false, parts: [{shape: sheet, material: curtain, size_m: [1.05, 1.05, 1]}]}
  curtain: {blocks_light: false, parts: [{shape: box, material: curtain, size_m: [1.02, 0.2, 3.6], at_m: [0, -0.1, -0.1]}]}
  fold: {blocks_light: false, parts: [{shape: tube, material: curtain, radius_m: 0.13, sides: 12, path_m: [[0, -0.06, -0.1], [0.03, -0.05, 1.5], [0, -0.11, 3.5]]}]}
  post: {blocks_light: false, parts: [{shape: box, material: stainless, size_m: [0.05, 0.05, 3.5]}]}
  pipe: {blocks_light: false, parts: [{shape: tube, material: stainless, path_m: [[-0.5, 0, 0], [0.5, 0, 0]], radius_m: 0.02}]}

  wide_line:
    stations: [{name: shackle, facing_deg: 90, turn_deg: 10, room_m: [0.002, 0.002, 0.002], <<: &wide {at_m: [-0.6, 0, 0], copies: 4, step_m: [0.4, 0, 0]}}]
    parts:
      - &slots  # one bent rod, with a slot for each hock
        <<: *wide
        shape: tube
        material: stainless
        radius_m: 0.0035
        sides: 6
        path_m: [[-0.004, 0, 0.34], [-0.09, 0, 0.25], [-0.102, 0, 0.22], [-0.1, 0, 0.12], [-0.078, 0, 0], [-0.073, 0.008, -0.018], [-0.06, 0.016, -0.026],
                 [-0.047, 0.008, -0.018], [-0.042, 0, 0], [-0.018, 0, 0.13], [0, 0, 0.148], [0.018, 0, 0.13], [0.042, 0, 0], [0.047, 0.008, -0.018],
                 [0.06, 0.016, -0.026], [0.073, 0.008, -0.018], [0.078, 0, 0], [0.1, 0, 0.12], [0.102, 0, 0.22], [0.09, 0, 0.25], [0.004, 0, 0.34]]
      - &brace {<<: *wide, shape: tube, material: stainless, radius_m: 0.003, sides: 6, path_m: [[-0.1, -0.004, 0.146], [0.1, -0.004, 0.146]]}
      - &stem {<<: *wide, shape: tube, material: stainless, radius_m: 0.005, sides: 6, path_m: [[0, 0, 0.146], [0, 0, 0.5]]}
      - &trolley {<<: *wide, shape: lathe, material: nylon, sides: 10, profile_m: [[0, 0.4], [0.016, 0.4], [0.016, 0.46], [0.035, 0.47], [0.035, 0.53]]}
      - &track {shape: box, material: stainless, size_m: [1.598, 0.06, 0.07], at_m: [0, 0, 0.52]}
  close_line:
    stations: [{name: shackle, facing_deg: 90, turn_deg: 10, room_m: [0.002, 0.002, 0.002], <<: &close {at_m: [-0.435, 0, 0], copies: 4, step_m: [0.29, 0, 0]}}]
    parts:
      - {<<: [*close, *slots]}
      - {<<: [*close, *brace]}
      - {<<: [*close, *stem]}
      - {<<: [*close, *trolley]}
      - {<<: *track, size_m: [1.158, 0.06, 0.07]}
  crosswise_line:  # each carcass faces the next
    stations: [{name: shackle, facing_deg: 180, turn_deg: 10, room_m: [0.002, 0.002, 0.002], <<: &crosswise {at_m: [-0.3, 0, 0], copies: 4, step_m: [0.2, 0, 0]}}]
    parts:
      - {<<: [*crosswise, *slots], turn_deg: [0, 0, 90]}
      - {<<: [*crosswise, *brace], turn_deg: [0, 0, 90]}
      - {<<: [*crosswise, *stem]}
      - {<<: [*crosswise, *trolley]}
      - {<<: *track, size_m: [0.798, 0.06, 0.07]}
