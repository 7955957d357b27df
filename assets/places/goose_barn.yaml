description: A poultry house with litter or slats, troughs, drinkers, rails and clutter
length_m: [12, 22]
width_m: [10, 14]
ceiling_m: 6
aisle_m: [0, 1.5]
focus_m: 1.2
focus_margin_m: 2
ground: floor
libraries: [farm]

choices:
  floor: {straw: 1}  # the themes replace this
  wall: {blockwork: 2, plaster: 3, boards: 1.5, sheet_metal: 2, brickwork: 1}
  eaves: {boards: 2, sheet_metal: 2}
  plinth: {concrete_wall: 3, blockwork: 1, plaster: 1}
  railing: {steel: 3, timber: 1, white_plastic: 1}
  trough: {steel: 2, timber: 1, white_plastic: 1}
  pan: {red_plastic: 4, yellow_plastic: 1}

themes:
  deep_straw:
    weight: 3
    choices: {floor: straw}
    placements:
      - {prop: straw_wisps, where: scattered, count: [14, 22], distance_m: [0, 5], shade: [0.5, 1.1]}
      - {prop: bale, where: scattered, chance: 0.4, count: [1, 2], distance_m: [1.5, 5]}
  fine_litter:
    weight: 4
    choices: {floor: {shavings: 2, rice_hull: 2, muck: 2}}
    placements:
      - {prop: straw_wisps, where: scattered, chance: 0.3, count: [2, 6], distance_m: [0, 5], shade: [0.4, 0.9]}
  hard_floor:
    weight: 3
    choices: {floor: {plastic_slats: 2, wooden_slats: 1, mesh_floor: 1, concrete_floor: 1.5}}

lighting:
  daylight: {weight: 3, sky_share: [0.2, 0.5], sun: {elevation_deg: [25, 70], spread_deg: [8, 40]}}
  sun_patches: {weight: 1.5, sky_share: [0.5, 0.7], sun: {elevation_deg: [35, 65], spread_deg: 0.03, through: skylights}}
  lamps: {weight: 5, sky_share: [0.12, 0.4], lamps: {count: [2, 3], height_m: [2.5, 4.5], distance_m: [1.5, 5], radius_m: [0.04, 0.2]}}

placements:
  # The building
  - {prop: roof, where: overhead, height_m: 6.1}
  - {prop: wall, where: walls, count: 4}
  - {prop: plinth, where: walls, count: 4, chance: 0.7, scale: [0.6, 1.3]}
  - {prop: eaves, where: walls, count: 4, chance: 0.8, height_m: [2.4, 3.1], shade: [0.5, 1]}
  - {prop: pier, where: walls, count: 4, chance: 0.7, every_m: [2.5, 4]}
  - {prop: window, where: walls, count: [1, 3], chance: 0.8, every_m: [2.2, 4], distance_m: 0.13, height_m: [1.2, 1.6], scale: [0.8, 1.1]}
  - {prop: fan, where: walls, count: [1, 2], chance: 0.7, every_m: [3.5, 7], height_m: [0.8, 2]}
  - {prop: door, where: walls, count: [1, 2], every_m: 30}
  - {prop: pipe, where: walls, count: [2, 4], chance: 0.7, distance_m: [0.3, 0.4], height_m: [1.3, 3.2], scale: [1, 5]}
  - {prop: strip_light, where: walls, count: [2, 4], every_m: [3, 5], distance_m: 0.6, height_m: [3.3, 4.5]}
  - {prop: {rails: 2, bars: 2, netting: 1}, where: pen, every_m: 2, distance_m: 0.25}
  # Furniture, most of it near the focus
  - {prop: {trough: 3, half_pipe: 1}, where: row, chance: 0.85, every_m: 1.5, distance_m: [0.3, 2], length_m: [2, 8], feeder: true}
  - {prop: pan_line, where: row, chance: 0.5, every_m: 1.5, distance_m: [0.5, 3.5], length_m: [5, 16], feeder: true}
  - {prop: nipple_line, where: row, chance: 0.55, every_m: 2, distance_m: [0.8, 4], length_m: [5, 16]}
  - {prop: {rails: 2, bars: 2, netting: 1, low_wall: 1}, where: row, chance: 0.35, every_m: 2, distance_m: [0.8, 3.5], length_m: [6, 20]}
  - {prop: {rails: 2, bars: 2, netting: 1}, where: cross_row, chance: 0.3, every_m: 2, distance_m: [0.8, 4], length_m: [6, 14]}
  - {prop: post, where: row, chance: 0.3, every_m: [3, 5], distance_m: [1.5, 4]}
  - {prop: {bell_drinker: 2, hopper: 1}, where: scattered, chance: 0.7, count: [1, 5], distance_m: [0.6, 4.5], feeder: true}
  # Clutter: nothing here is labelled
  - {prop: {bucket: 3, sack: 4, crate: 2, tub: 2, barrel: 1, hose: 1}, where: scattered, count: [1, 7], distance_m: [1, 6], scale: [0.8, 1.2], shade: [0.6, 1.1]}
  - {prop: {worker: 2, walking_worker: 2, bending_worker: 1, crouching_worker: 1}, where: scattered, chance: 0.25, distance_m: [1, 4], scale: [0.9, 1.05]}
  - {prop: {wheelbarrow: 2, feed_cart: 1, heater: 1}, where: scattered, chance: 0.35, count: [1, 2], distance_m: [1.5, 5], shade: [0.6, 1.1]}
  - {prop: feathers, where: scattered, count: [0, 6], distance_m: [0, 4], shade: [0.35, 0.85]}

props:
  roof: {blocks_light: false, parts: [{shape: sheet, material: roofing, size_m: [1.05, 1.05, 1]}]}
  wall: {blocks_light: false, parts: [{shape: box, material: wall, size_m: [1.02, 0.2, 6.4], at_m: [0, -0.1, -0.1]}]}
  plinth: {parts: [{shape: box, material: plinth, size_m: [1.01, 0.16, 1], at_m: [0, 0.02, -0.1]}]}
  eaves:
    blocks_light: false
    parts:
      - {shape: box, material: eaves, size_m: [1.01, 0.1, 4]}
      - {shape: box, material: timber_beam, size_m: [1.01, 0.24, 0.16], at_m: [0, 0, -0.05], copies: 4, step_m: [0, 0, 0.9]}
  pier: {blocks_light: false, parts: [{shape: box, material: plinth, size_m: [0.26, 0.4, 6.3], at_m: [0, 0.01, -0.07]}]}
  skylights:
    soft: true
    parts:
      - {shape: box, material: dark_metal, size_m: [24, 1.9, 0.02], at_m: [0, -12, 0], copies: 9, step_m: [0, 3, 0]}
      - {shape: box, material: dark_metal, size_m: [1.1, 26, 0.02], at_m: [-12, 0, 0.3], copies: 9, step_m: [3, 0, 0]}
  window:
    blocks_light: false
    parts:
      - {shape: box, material: daylit_glass, size_m: [1.4, 0.04, 0.9]}
      - {shape: box, material: dark_metal, size_m: [0.05, 0.08, 0.94], at_m: [-0.7, 0, -0.02], copies: 4, step_m: [0.4667, 0, 0]}
      - {shape: box, material: dark_metal, size_m: [1.5, 0.1, 0.05], at_m: [0, 0, -0.035], copies: 3, step_m: [0, 0, 0.46]}
  fan:
    parts:
      - {shape: box, material: steel, size_m: [1.25, 0.52, 1.25]}
      - {shape: lathe, material: dark_metal, profile_m: [[0.57, 0], [0.57, 0.03], [0, 0.03]], sides: 20, turn_deg: [-90, 0, 0], at_m: [0, 0.25, 0.625]}
      - {shape: box, material: steel, size_m: [0.13, 0.01, 0.52], turn_deg: [0, 0, 25], at_m: [0, 0.32, 0.625], copies: 6, step_deg: [0, 60, 0]}
  door:
    blocks_light: false
    parts:
      - {shape: box, material: any_plastic, size_m: [1.6, 0.6, 2.3], at_m: [0, -0.01, -0.03]}
      - {shape: box, material: dark_metal, size_m: [0.04, 0.64, 2.34], at_m: [-0.8, -0.01, -0.04], copies: 3, step_m: [0.8, 0, 0]}
  pipe: {parts: [{shape: tube, material: steel, path_m: [[-0.5, 0, 0], [0.5, 0, 0]], radius_m: 0.03}]}
  strip_light: {blocks_light: false, parts: [{shape: box, material: lamp_glass, size_m: [1.2, 0.1, 0.06]}]}
  post: {parts: [{shape: box, material: railing, size_m: [0.13, 0.13, 6.2], at_m: [0, 0, -0.05]}]}

  rails:
    parts:
      - &upright {shape: tube, material: railing, path_m: [[-1, 0, -0.05], [-1, 0, 0.95]], radius_m: 0.028}
      - {shape: tube, material: railing, path_m: [[-1, 0, 0.22], [1, 0, 0.22]], radius_m: 0.019, copies: 3, step_m: [0, 0, 0.32]}
      - &end_upright {shape: tube, material: railing, path_m: [[0.94, 0, -0.05], [0.94, 0, 0.92]], radius_m: 0.022}
  bars:
    parts:
      - *upright
      - *end_upright
      - &frame {shape: tube, material: railing, path_m: [[-1, 0, 0.08], [1, 0, 0.08]], radius_m: 0.016, copies: 2, step_m: [0, 0, 0.75]}
      - {shape: tube, material: railing, path_m: [[-0.88, 0, 0.08], [-0.88, 0, 0.83]], radius_m: 0.008, sides: 4, copies: 15, step_m: [0.122, 0, 0]}
  netting:
    parts:
      - *upright
      - *end_upright
      - *frame
      - {shape: tube, material: railing, path_m: [[-0.92, 0, 0.08], [-0.92, 0, 0.83]], radius_m: 0.003, sides: 3, copies: 23, step_m: [0.081, 0, 0]}
      - {shape: tube, material: railing, path_m: [[-1, 0, 0.16], [0.94, 0, 0.16]], radius_m: 0.003, sides: 3, copies: 8, step_m: [0, 0, 0.083]}
  low_wall: {parts: [{shape: box, material: plinth, size_m: [1.99, 0.14, 0.55], at_m: [0, 0, -0.05]}]}

  trough:
    parts:
      - {shape: box, material: trough, size_m: [1.46, 0.02, 0.22], turn_deg: [14, 0, 0], at_m: [0, -0.11, -0.01]}
      - {shape: box, material: trough, size_m: [1.46, 0.02, 0.22], turn_deg: [-14, 0, 0], at_m: [0, 0.11, -0.01]}
      - {shape: box, material: trough, size_m: [0.025, 0.37, 0.25], at_m: [-0.73, 0, -0.02], copies: 2, step_m: [1.46, 0, 0]}
      - {shape: tube, material: trough, path_m: [[-0.73, 0, 0.215], [0.73, 0, 0.215]], radius_m: 0.011, sides: 6}
      - {shape: sheet, material: feed, size_m: [1.44, 0.28, 1], at_m: [0, 0, 0.12]}
  half_pipe:
    parts:
      - {shape: tube, material: white_plastic, path_m: [[-0.748, -0.085, 0.14], [0.748, -0.085, 0.14]], radius_m: 0.02, copies: 2, step_m: [0, 0.17, 0]}
      - {shape: box, material: white_plastic, size_m: [1.48, 0.19, 0.13], at_m: [0, 0, -0.01]}
      - {shape: sheet, material: dirty_water, size_m: [1.44, 0.17, 1], at_m: [0, 0, 0.138]}
  pan_line:
    parts:
      - {shape: lathe, material: pan, sides: 16, profile_m: [[0.13, 0.03], [0.21, 0.11], [0.21, 0.14], [0.19, 0.14], [0.16, 0.08], [0.1, 0.12], [0.05, 0.32], [0.045, 0.52], [0, 0.52]]}
      - {shape: lathe, material: feed, sides: 12, profile_m: [[0.18, 0.11], [0.09, 0.135]]}
      - {shape: tube, material: steel, path_m: [[-0.75, 0, 0.47], [0.75, 0, 0.47]], radius_m: 0.024}
      - &wire {shape: tube, material: dark_metal, path_m: [[0, 0, 0.5], [0, 0, 6.2]], radius_m: 0.003, sides: 3}
  nipple_line:
    parts:
      - {shape: tube, material: white_plastic, path_m: [[-1, 0, 0.48], [1, 0, 0.48]], radius_m: 0.016, sides: 6}
      - {shape: tube, material: steel, path_m: [[-1, 0, 0.53], [1, 0, 0.53]], radius_m: 0.014, sides: 6}
      - {shape: lathe, material: pan, profile_m: [[0.02, 0.33], [0.05, 0.37], [0.008, 0.35], [0.01, 0.55]], at_m: [-0.8, 0, 0], copies: 5, step_m: [0.4, 0, 0]}
      - *wire
  bell_drinker:
    parts:
      - {shape: lathe, material: pan, sides: 16, profile_m: [[0.17, 0.13], [0.2, 0.2], [0.185, 0.2], [0.16, 0.16], [0.14, 0.27], [0.1, 0.38], [0.03, 0.45], [0.02, 0.58], [0, 0.58]]}
      - *wire
  hopper:
    parts:
      - {shape: lathe, material: pan, sides: 16, profile_m: [[0.2, 0], [0.26, 0.11], [0.24, 0.11], [0.19, 0.03]]}
      - {shape: lathe, material: white_plastic, sides: 16, profile_m: [[0.12, 0.05], [0.18, 0.58], [0.165, 0.58], [0.14, 0.4]]}
      - {shape: lathe, material: feed, sides: 16, profile_m: [[0.22, 0.07], [0.1, 0.1], [0.1, 0.4], [0.155, 0.46], [0, 0.43]]}

  bucket: {parts: [{shape: lathe, material: any_plastic, sides: 14, profile_m: [[0.11, 0], [0.15, 0.29], [0.14, 0.29], [0.105, 0.04], [0, 0.04]]}]}
  tub:
    parts:
      - {shape: lathe, material: dark_metal, sides: 18, profile_m: [[0.25, 0], [0.32, 0.2], [0.3, 0.2], [0.26, 0.06]]}
      - {shape: lathe, material: dirty_water, sides: 18, profile_m: [[0.29, 0.13], [0, 0.13]]}
  barrel: {parts: [{shape: lathe, material: any_plastic, sides: 14, profile_m: [[0.23, 0], [0.28, 0.2], [0.28, 0.65], [0.23, 0.85], [0.21, 0.85], [0.21, 0.82], [0, 0.82]]}]}
  sack:
    variants: 3
    parts:
      - {shape: lump, material: sacking, size_m: [0.62, 0.38, 0.36], roughness: 0.14, sides: 18}
      - {shape: lump, material: sacking, size_m: [0.16, 0.2, 0.14], roughness: 0.35, at_m: [0.3, 0, 0.12]}
  bale:
    parts:
      - {shape: box, material: loose_straw, size_m: [0.9, 0.46, 0.38], at_m: [0, 0, -0.02]}
      - {shape: blades, material: loose_straw, size_m: [0.95, 0.5, 0.14], count: 250, width_m: 0.006, lean_deg: [60, 88], at_m: [0, 0, 0.35]}
  crate:
    parts:
      - {shape: box, material: any_plastic, size_m: [0.76, 0.54, 0.03], at_m: [0, 0, 0.02], copies: 2, step_m: [0, 0, 0.25]}
      - {shape: box, material: any_plastic, size_m: [0.03, 0.52, 0.29], at_m: [-0.355, 0, -0.01], copies: 9, step_m: [0.089, 0, 0]}
      - {shape: sheet, material: dark_metal, size_m: [0.3, 0.26, 1], at_m: [0, 0, 0.31]}
  hose:
    soft: true
    parts:
      - shape: tube
        material: any_plastic
        radius_m: 0.011
        sides: 6
        path_m: [[-2, 0.5, 0], [-1.5, 0.2, 0], [-1, 0.05, 0], [-0.5, 0, 0], [0, 0.05, 0], [0.25, 0.2, 0], [0.3, 0.42, 0], [0.12, 0.6, 0], [-0.12, 0.55, 0], [-0.22, 0.3, 0], [-0.1, 0, 0.008], [0.3, -0.25, 0], [0.9, -0.35, 0], [1.5, -0.25, 0], [2.1, 0, 0]]
  straw_wisps: {soft: true, variants: 2, parts: [{shape: blades, material: loose_straw, size_m: [2.2, 2.2, 0.26], count: 450, width_m: 0.005, lean_deg: [80, 88]}]}
  feathers: {soft: true, parts: [{shape: leaves, material: down, size_m: [2.5, 2.5, 0.008], count: 24, width_m: 0.025, roughness: 0.25, at_m: [0, 0, 0.004]}]}

  # People face +x. The `copies` of a limb are the right one and the left one.
  worker:
    variants: 2
    parts:
      - &boots {shape: lump, material: rubber, size_m: [0.3, 0.12, 0.14], roughness: 0.04, at_m: [0.05, -0.11, 0], copies: 2, step_m: [0, 0.22, 0]}
      - &boot_shafts {shape: tube, material: rubber, radius_m: 0.063, path_m: [[0, -0.11, 0.03], [0, -0.11, 0.38]], copies: 2, step_m: [0, 0.22, 0]}
      - &legs {shape: lathe, material: overalls, sides: 10, profile_m: [[0.05, 0.34], [0.075, 0.4], [0.076, 0.52], [0.098, 0.8], [0.085, 0.98]], at_m: [0, -0.1, 0], copies: 2, step_m: [0, 0.2, 0]}
      - &hips {shape: lump, material: overalls, size_m: [0.27, 0.39, 0.42], roughness: 0.05, sides: 14, at_m: [0, 0, 0.86]}
      - &chest {shape: lump, material: overalls, size_m: [0.28, 0.39, 0.56], roughness: 0.05, sides: 14, at_m: [0.01, 0, 1.07]}
      - &shoulders {shape: lump, material: overalls, size_m: [0.22, 0.5, 0.22], roughness: 0.04, sides: 14, at_m: [0, 0, 1.33]}
      - &head {shape: lump, material: skin, size_m: [0.19, 0.155, 0.26], roughness: 0.02, sides: 12, at_m: [0.03, 0, 1.53]}
      - &hair {shape: lump, material: hair, size_m: [0.21, 0.175, 0.17], roughness: 0.04, sides: 12, at_m: [0.01, 0, 1.62]}
      - &arm {shape: tube, material: overalls, radius_m: 0.05, path_m: [[0, 0.2, 1.42], [-0.03, 0.27, 1.13], [0.07, 0.26, 0.9]]}
      - {<<: *arm, path_m: [[0, -0.2, 1.42], [-0.02, -0.27, 1.13], [0.2, -0.2, 1.03]]}
      - &hands {shape: lump, material: skin, size_m: [0.09, 0.06, 0.13], roughness: 0.05, at_m: [0.09, 0.26, 0.81], copies: 2, step_m: [0.15, -0.45, 0.17]}
  walking_worker:  # carries a bucket
    variants: 2
    parts:
      - {<<: *boots, at_m: [-0.24, -0.1, 0.02], step_m: [0.57, 0.2, -0.02]}
      - &boot_shaft {shape: tube, material: rubber, radius_m: 0.063, path_m: [[-0.31, -0.1, 0.07], [-0.15, -0.1, 0.4]]}
      - {<<: *boot_shaft, path_m: [[0.28, 0.1, 0.03], [0.2, 0.1, 0.38]]}
      - &leg {shape: tube, material: overalls, radius_m: 0.082, sides: 10, path_m: [[-0.16, -0.1, 0.38], [-0.09, -0.1, 0.52], [0, -0.09, 0.95]]}
      - {<<: *leg, path_m: [[0.2, 0.1, 0.36], [0.17, 0.1, 0.52], [0, 0.09, 0.95]]}
      - *hips
      - *chest
      - *shoulders
      - *head
      - *hair
      - {<<: *arm, path_m: [[0, 0.2, 1.42], [-0.13, 0.27, 1.15], [-0.12, 0.28, 0.9]]}
      - {<<: *arm, path_m: [[0, -0.2, 1.42], [0.03, -0.28, 1.13], [0.08, -0.33, 0.88]]}
      - {<<: *hands, at_m: [-0.12, 0.28, 0.8], step_m: [0.2, -0.62, -0.02]}
      - {shape: lathe, material: any_plastic, sides: 12, profile_m: [[0, 0], [0.11, 0], [0.15, 0.29], [0.14, 0.29], [0, 0.2]], at_m: [0.08, -0.36, 0.42]}
  bending_worker:
    variants: 2
    parts:
      - *boots
      - *boot_shafts
      - *legs
      - {<<: *hips, size_m: [0.36, 0.4, 0.32], at_m: [0.03, 0, 0.86]}
      - {<<: *chest, turn_deg: [0, 70, 0], at_m: [0.13, 0, 1]}
      - {<<: *shoulders, at_m: [0.45, 0, 1.04]}
      - {<<: *head, turn_deg: [0, 55, 0], at_m: [0.56, 0, 1.09]}
      - {<<: *hair, turn_deg: [0, 55, 0], at_m: [0.61, 0, 1.16]}
      - {<<: *arm, path_m: [[0.45, -0.21, 1.12], [0.43, -0.23, 0.83], [0.56, -0.21, 0.6]], copies: 2, step_m: [0, 0.43, 0]}
      - {<<: *hands, at_m: [0.58, -0.21, 0.51], step_m: [0, 0.43, 0]}
  crouching_worker:
    variants: 2
    parts:
      - {<<: *boots, at_m: [0.05, -0.15, 0], step_m: [0, 0.3, 0]}
      - {<<: *boot_shafts, path_m: [[0, -0.15, 0.05], [0.2, -0.15, 0.38]], step_m: [0, 0.3, 0]}
      - {<<: *leg, path_m: [[0.17, -0.15, 0.33], [0.25, -0.15, 0.46], [0.16, -0.15, 0.5], [-0.17, -0.13, 0.38]], copies: 2, step_m: [0, 0.29, 0]}
      - {<<: *hips, size_m: [0.33, 0.42, 0.34], at_m: [-0.17, 0, 0.3]}
      - {<<: *chest, turn_deg: [0, 25, 0], at_m: [-0.13, 0, 0.48]}
      - {<<: *shoulders, at_m: [0.01, 0, 0.71]}
      - {<<: *head, turn_deg: [0, 25, 0], at_m: [0.08, 0, 0.88]}
      - {<<: *hair, turn_deg: [0, 25, 0], at_m: [0.1, 0, 0.97]}
      - {<<: *arm, path_m: [[0.02, -0.21, 0.8], [0.21, -0.24, 0.6], [0.44, -0.19, 0.5]], copies: 2, step_m: [0, 0.42, 0]}
      - {<<: *hands, at_m: [0.48, -0.19, 0.43], step_m: [0, 0.42, 0]}

  wheelbarrow:
    parts:
      - {shape: lathe, material: any_plastic, sides: 4, turn_deg: [0, 0, 45], profile_m: [[0, 0.33], [0.3, 0.33], [0.48, 0.6], [0.5, 0.6], [0.46, 0.59], [0.28, 0.35]]}
      - {shape: lump, material: muck, size_m: [0.58, 0.56, 0.24], sides: 12, at_m: [0, 0, 0.44]}
      - &handle {shape: tube, material: steel, radius_m: 0.017, sides: 6, path_m: [[0.52, 0.05, 0.19], [-0.25, 0.24, 0.34], [-0.65, 0.28, 0.56], [-0.9, 0.29, 0.6]]}
      - {<<: *handle, path_m: [[0.52, -0.05, 0.19], [-0.25, -0.24, 0.34], [-0.65, -0.28, 0.56], [-0.9, -0.29, 0.6]]}
      - {<<: *handle, path_m: [[-0.05, -0.22, 0.32], [-0.3, -0.24, 0], [-0.38, -0.25, 0.4]], copies: 2, step_m: [0, 0.47, 0]}
      - &wheel {shape: tube, material: rubber, radius_m: 0.19, sides: 16, path_m: [[0.52, -0.04, 0.19], [0.52, 0.04, 0.19]]}
  feed_cart:
    parts:
      - {shape: box, material: any_plastic, size_m: [1.1, 0.03, 0.55], at_m: [0, -0.3, 0.27], copies: 2, step_m: [0, 0.6, 0]}
      - {shape: box, material: any_plastic, size_m: [0.03, 0.64, 0.56], at_m: [-0.55, 0, 0.27], copies: 2, step_m: [1.1, 0, 0]}
      - {shape: box, material: feed, size_m: [1.08, 0.58, 0.4], at_m: [0, 0, 0.28]}
      - {<<: *handle, path_m: [[-0.55, -0.26, 0.7], [-0.75, -0.25, 0.98], [-0.77, -0.2, 1], [-0.77, 0.2, 1], [-0.75, 0.25, 0.98], [-0.55, 0.26, 0.7]]}
      - {<<: *wheel, path_m: [[-0.3, -0.4, 0.19], [-0.3, -0.33, 0.19]], copies: 2, step_m: [0, 0.73, 0]}
      - {<<: *wheel, radius_m: 0.13, path_m: [[0.4, -0.03, 0.13], [0.4, 0.03, 0.13]]}
  heater:  # a mobile forced-air heater on its fuel tank
    parts:
      - {shape: lathe, material: machine_paint, sides: 16, turn_deg: [0, 90, 0], at_m: [-0.55, 0, 0.55], profile_m: [[0, 0], [0.17, 0], [0.2, 0.05], [0.2, 0.95], [0.16, 1.1]]}
      - {shape: tube, material: dark_metal, radius_m: 0.15, sides: 16, path_m: [[0.5, 0, 0.55], [0.6, 0, 0.55]]}
      - {shape: box, material: dark_metal, size_m: [0.85, 0.4, 0.22], at_m: [0, 0, 0.14]}
      - {<<: *handle, path_m: [[0.35, -0.23, 0], [0.35, -0.23, 0.2], [0.7, -0.23, 0.75]], copies: 2, step_m: [0, 0.46, 0]}
      - {<<: *wheel, radius_m: 0.14, path_m: [[-0.3, -0.29, 0.14], [-0.3, -0.22, 0.14]], copies: 2, step_m: [0, 0.51, 0]}
