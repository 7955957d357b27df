extends: goose_barn
description: A fenced run that narrows to a counting passage 1.5 m long and 1 m wide
length_m: [26, 28]
width_m: [9, 12]
aisle_m: 0
focus_margin_m: 100  # so that lamps and clutter gather round the passage

# Along x, the run's width between its fences. The counting line is at 0.
lane_m: [[-12, 1.2], [-1.5, 1.2], [-0.75, 1], [0.75, 1], [1.5, 1.2], [12, 1.2]]

themes:
  deep_straw: {weight: 2, placements: [{prop: straw_wisps, where: scattered, count: [4, 8], distance_m: [0, 4], shade: [0.5, 1.1]}]}

placements:
  - {prop: roof, where: overhead, height_m: 6.1}
  - {prop: wall, where: walls, count: 4}
  - {prop: lane_rails, where: lane, distance_m: 0.03}
  - {prop: lane_post, where: lane, every_m: [1.2, 1.8], distance_m: 0.04}
  - {prop: gateway, where: middle}
  - {prop: {trough: 3, half_pipe: 1, pan_line: 1}, where: row, chance: 0.6, every_m: 1.5, distance_m: [1.6, 3], length_m: [2, 8]}
  - {prop: {rails: 2, bars: 2, low_wall: 1}, where: row, chance: 0.5, every_m: 2, distance_m: [2, 4], length_m: [6, 20]}
  - {prop: {bucket: 3, sack: 4, crate: 2, tub: 2}, where: scattered, count: [2, 9], distance_m: [1.2, 4], scale: [0.8, 1.2], shade: [0.6, 1.1]}
  - {prop: {crouching_worker: 1, wheelbarrow: 2}, where: scattered, chance: 0.4, distance_m: [2.5, 4]}  # low, so the line stays in view
  - {prop: feathers, where: scattered, count: [0, 5], distance_m: [0, 3], shade: [0.35, 0.85]}

props:
  lane_rails:
    parts:
      - {shape: box, material: plinth, size_m: [1, 0.05, 0.06], at_m: [0, 0, -0.02]}
      - {shape: tube, material: railing, path_m: [[-0.5, 0, 0.34], [0.5, 0, 0.34]], radius_m: 0.011}
  lane_post: {parts: [{shape: tube, material: railing, path_m: [[0, 0, -0.02], [0, 0, 0.36]], radius_m: 0.012}]}
  gateway:  # the passage: a plate on the floor, and a post at each corner
    stations: [{name: passage, at_m: [0, 0, 0]}]
    parts:
      - {shape: sheet, material: trough, size_m: [1.5, 1, 1], at_m: [0, 0, 0.002]}
      - {shape: box, material: railing, size_m: [0.04, 0.04, 0.5], at_m: [-0.75, 0.545, -0.02], copies: 2, step_m: [1.5, 0, 0]}
      - {shape: box, material: railing, size_m: [0.04, 0.04, 0.5], at_m: [-0.75, -0.545, -0.02], copies: 2, step_m: [1.5, 0, 0]}
