extends: goose_barn  # for its building and its clutter
description: A long dairy goat barn, with a feed fence between the aisle and the pens
length_m: 12.01  # six lengths of fence
width_m: [7.5, 9.5]
ceiling_m: 5
aisle_m: [2.4, 3.6]
focus_m: 1.2
focus_margin_m: 3

choices.floor: {concrete_floor: 1}
choices.railing: {steel: 4, painted_steel: 3, dark_metal: 1, timber: 0.5}
themes:
  fine_litter: {weight: 1.5, choices: {floor: {shavings: 1, muck: 1}}}
  hard_floor: {weight: 6, choices: {floor: {concrete_floor: 5, wooden_slats: 2, plastic_slats: 0.5}}}

lighting:
  daylight: {weight: 4, sky_share: [0.25, 0.5], sun: {elevation_deg: [20, 55], spread_deg: [4, 30]}}
  sun_patches: {weight: 2}
  lamps: {night: true, sky_share: [0.12, 0.35], lamps: {count: [2, 3], height_m: [2.8, 4.2], distance_m: [1.5, 5]}}

placements:
  - {prop: roof, where: overhead, height_m: 5.1}
  - {prop: wall, where: walls, count: 4}
  - {prop: plinth, where: walls, count: 4, chance: 0.7, scale: [0.8, 1.3]}
  - {prop: pier, where: walls, count: 4, chance: 0.6, every_m: [3, 4]}
  - {prop: window, where: walls, count: [2, 4], chance: 0.8, every_m: [2.2, 4], distance_m: 0.13, height_m: [1.3, 1.6], scale: [0.8, 1.1]}
  - {prop: door, where: walls, count: [1, 2], every_m: 30}
  - {prop: pipe, where: walls, count: [1, 3], chance: 0.6, distance_m: [0.3, 0.4], height_m: [1.8, 3], scale: [1, 2]}
  - {prop: {barred_feed_fence: 3, railed_feed_fence: 2}, where: pen, every_m: 2}
  - {prop: {railed_hurdle: 3, barred_hurdle: 2}, where: cross_row, chance: 0.85, count: [1, 3], every_m: 1, distance_m: [0.5, 5]}
  - {prop: post, where: row, chance: 0.2, every_m: [3, 5], distance_m: [0.5, 2]}
  # Clutter: nothing here is labelled
  - {prop: {bucket: 3, sack: 3, tub: 2, barrel: 1, bale: 1, hose: 1}, where: scattered, chance: 0.7, count: [1, 3], distance_m: [1, 5], scale: [0.9, 1.3], shade: [0.6, 1.1]}
  - {prop: {worker: 2, walking_worker: 2, bending_worker: 1, crouching_worker: 1}, where: scattered, chance: 0.25, distance_m: [1, 4], scale: [0.9, 1.05]}
  - {prop: {wheelbarrow: 2, feed_cart: 1}, where: scattered, chance: 0.25, distance_m: [1.5, 5], shade: [0.6, 1.1]}
  - {prop: straw_wisps, where: scattered, chance: 0.8, count: [2, 7], distance_m: [0, 3], shade: [0.4, 0.9]}

props:
  # The pen is toward +y, and the trough stands in the aisle.
  railed_feed_fence:
    parts:
      - &post {shape: tube, material: railing, path_m: [[-1, 0, -0.05], [-1, 0, 1.15]], radius_m: 0.028}
      - &neck_rails {shape: tube, material: railing, path_m: [[-1, 0, 0.33], [1, 0, 0.33]], radius_m: 0.019, copies: 2, step_m: [0, 0, 0.52]}
      - &kerb {shape: box, material: plinth, size_m: [1.998, 0.06, 0.28], at_m: [0, -0.02, -0.02]}
      - &trough_side {shape: box, material: plinth, size_m: [1.998, 0.06, 0.34], turn_deg: [12, 0, 0], at_m: [0, -0.56, -0.02]}
      - &fodder {shape: sheet, material: silage, size_m: [1.998, 0.56, 1], at_m: [0, -0.32, 0.22]}
      - &stalks {shape: blades, material: silage, size_m: [1.9, 0.3, 0.14], count: 160, width_m: 0.008, lean_deg: [55, 85], at_m: [0, -0.32, 0.22]}
      - {shape: tube, material: railing, path_m: [[-1, 0, 1.12], [1, 0, 1.12]], radius_m: 0.019}
    stations: &at_the_fence
      - {name: feed, at_m: [-0.8, -0.3, 0.3], facing_deg: -90, turn_deg: 9, room_m: [0.015, 0.04, 0.08], copies: 5, step_m: [0.4, 0, 0]}
      - {name: rail, at_m: [-0.4, 0.02, 0.88], facing_deg: -90, turn_deg: 10, room_m: [0.1, 0.01, 0.05], copies: 2, step_m: [0.8, 0, 0]}
  barred_feed_fence:
    parts:
      - *post
      - *neck_rails
      - *kerb
      - *trough_side
      - *fodder
      - *stalks
      - {shape: tube, material: railing, path_m: [[-0.92, 0, 0.33], [-0.92, 0, 0.85]], radius_m: 0.01, sides: 5, copies: 5, step_m: [0.4, 0, 0]}
      - {shape: tube, material: railing, path_m: [[-0.68, 0, 0.33], [-0.68, 0, 0.85]], radius_m: 0.01, sides: 5, copies: 5, step_m: [0.4, 0, 0]}
    stations: *at_the_fence
  railed_hurdle:
    parts:
      - &hurdle_posts {shape: tube, material: railing, path_m: [[-0.48, 0, -0.05], [-0.48, 0, 1.12]], radius_m: 0.018, copies: 2, step_m: [0.96, 0, 0]}
      - {shape: tube, material: railing, path_m: [[-0.5, 0, 0.16], [0.5, 0, 0.16]], radius_m: 0.016, copies: 5, step_m: [0, 0, 0.23]}
    stations: &at_the_hurdle
      - {name: rail, at_m: [0, 0.02, 0.88], facing_deg: -90, turn_deg: 10, room_m: [0.2, 0.01, 0.05]}
      - {name: rail, at_m: [0, -0.02, 0.88], facing_deg: 90, turn_deg: 10, room_m: [0.2, 0.01, 0.05]}
  barred_hurdle:
    parts:
      - *hurdle_posts
      - {shape: tube, material: railing, path_m: [[-0.5, 0, 0.1], [0.5, 0, 0.1]], radius_m: 0.017, copies: 2, step_m: [0, 0, 0.75]}
      - {shape: tube, material: railing, path_m: [[-0.36, 0, 0.1], [-0.36, 0, 0.85]], radius_m: 0.008, sides: 4, copies: 7, step_m: [0.12, 0, 0]}
    stations: *at_the_hurdle

materials:
  painted_steel:
    colour: "#d0d0d0"
    px: 128
    tints: ["#2f8068", "#4a72b0", "#8a5a42", "#707478", "#ffffff"]
    layers: [{kind: noise, colours: ["#6b5a48", "#9c8c78"], size_m: [0.2, 0.2], cover: 0.25, detail: 0.9, opacity: 0.6}]
  silage:
    mapping: floor
    colour: "#6a5e38"
    size_m: 1
    px: 256
    tints: ["#ffffff", "#e6f0dc", "#fff2e0"]
    hue_jitter: 0.02
    layers: [{kind: strokes, colours: ["#4a4430", "#8a825c", "#b5a980"], size_m: [0.07, 0.006], count: 4000, shadow: 0.45}]
