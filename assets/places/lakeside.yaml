description: Open water and its banks through the year, with grass, mud, reeds, trees and changing skies
length_m: 600
width_m: 600
ceiling_m: 200
focus_m: 1
focus_margin_m: 300  # the focus is in the middle, and the shores are drawn around it
ground: ground
water: {material: water, width_m: [6, 250], offshore_m: [1, 50], inland_m: [0.7, 80]}
libraries: [outdoors]

choices:
  ground: lawn
  water: {glassy_water: 1.2, still_water: 2.6, rippled_water: 3, ruffled_water: 1.4, choppy_water: 1.8}
  leaves: {summer_leaves: 3, autumn_leaves: 1, bare_twigs: 1}
  reed: {dry_reed: 1, summer_leaves: 1}

themes:
  park:
    weight: 4
    choices: {leaves: {summer_leaves: 6, autumn_leaves: 1}}
    placements:
      - &turf {prop: turf, where: in_view, chance: 0.65, count: [35, 50], distance_m: 15, scale: [0.9, 1.4], shade: [1.05, 1.35]}
      - {prop: flowers, where: in_view, chance: 0.2, count: [3, 15], distance_m: 15}
      - {prop: fallen_leaves, where: in_view, chance: 0.3, count: [2, 10], distance_m: 15}
  meadow:
    weight: 1.5
    choices: {leaves: summer_leaves}
    placements:
      - *turf
      - &tussocks {prop: tussock, where: in_view, count: [15, 50], distance_m: 20, scale: [0.35, 1.2], shade: [0.9, 1.7]}
      - {prop: weeds, where: in_view, count: [3, 20], distance_m: 20, scale: [0.4, 1.3]}
  marsh:
    weight: 2.5
    choices: {ground: dry_grass, reed: dry_reed, leaves: {bare_twigs: 2, autumn_leaves: 1, summer_leaves: 1}}
    placements:
      - *turf
      - *tussocks
      - &sticks {prop: sticks, where: in_view, chance: 0.7, count: [3, 20], distance_m: 10}
      - {prop: reeds, where: behind, chance: 0.6, count: [14, 24], distance_m: [1.5, 25], scale: [0.6, 1.3], over: both}
  shore:
    weight: 2.5
    choices: {ground: {mud: 2, gravel: 2, wet_mud: 2, paving: 1}}
    placements:
      - {prop: pebbles, where: in_view, chance: 0.6, count: [5, 30], distance_m: 12, scale: [0.4, 1.5], shade: [0.5, 1.5]}
      - {prop: {weeds: 1, sticks: 1, fallen_leaves: 1}, where: in_view, chance: 0.5, count: [2, 12], distance_m: 12, scale: [0.4, 1]}
  woodland:
    weight: 0.6
    choices: {ground: leaf_litter}
    placements:
      - {prop: fallen_leaves, where: in_view, count: [4, 25], distance_m: 10, shade: [0.4, 1]}
      - *sticks
      - {prop: {tree: 1, bare_tree: 1, bush: 1, bare_bush: 1}, where: behind, count: [3, 8], distance_m: [6, 30], scale: [0.7, 1.3]}
  winter:
    weight: 0.7
    choices: {ground: snow, leaves: bare_twigs, reed: dry_reed}
    placements:
      - {prop: {stalks: 2, drift: 2}, where: in_view, count: [0, 10], distance_m: 25, scale: [0.4, 1.2]}

lighting:
  sunny: {weight: 5, sky: {blue_sky: 3, pale_sky: 2, cloudy_sky: 2}, sky_share: [0.45, 0.75], sun: {elevation_deg: [18, 55]}}
  overcast: {weight: 4, sky: {grey_sky: 3, pale_sky: 1}, sky_share: [0.7, 0.92], sun: {elevation_deg: [10, 45], spread_deg: [20, 50]}}
  evening: {weight: 2, sky: {evening_sky: 1, blue_sky: 2}, sky_share: [0.7, 0.88], sun: {elevation_deg: [6, 18]}}

placements:
  # The background, which also colours the water
  - {prop: {tree: 3, thicket: 2, bare_tree: 2}, where: behind, chance: 0.7, count: [10, 20], distance_m: [30, 250], scale: [0.7, 1.8], shade: [0.6, 1.3]}
  - {prop: {bush: 3, bare_bush: 1}, where: behind, chance: 0.45, count: [5, 16], distance_m: [6, 70], scale: [0.6, 2], shade: [0.6, 1.4]}
  - {prop: reeds, where: behind, chance: 0.3, count: [8, 20], distance_m: [2, 40], scale: [0.5, 1.2], shade: [0.7, 1.3]}
  - {prop: rock, where: behind, chance: 0.15, count: [10, 40], distance_m: [1, 20], scale: [0.5, 2], shade: [0.5, 1.5]}
  - {prop: hill, where: behind, chance: 0.4, count: [2, 4], distance_m: [250, 380], scale: [0.5, 1.2], shade: [0.4, 0.9]}
  - {prop: {fence: 3, hut: 1, bench: 1}, where: behind, chance: 0.2, count: [1, 3], distance_m: [4, 60]}
  # Things that are not birds, some of a bird's size and colour
  - {prop: {rock: 4, log: 2, stump: 1, post: 1, buoy: 0.5, snag: 1.5}, where: in_view, chance: 0.45, count: [1, 6], distance_m: 25, scale: [0.4, 1.4], shade: [0.4, 1.6], over: both}
  - {prop: stalks, where: in_view, chance: 0.25, count: [2, 14], distance_m: 20, scale: [0.4, 1.3], over: both}
  - {prop: flotsam, where: in_view, chance: 0.15, count: [3, 25], distance_m: 25, scale: [0.5, 1.5], over: water}
  - {prop: {weeds: 1, tussock: 1}, where: scattered, chance: 0.15, count: [1, 4], distance_m: [0.3, 1.5], scale: [0.6, 1.3]}

props:
  turf: {soft: true, parts: [{shape: blades, material: ground, size_m: [1.5, 1.5, 0.06], count: 2400, width_m: 0.011, lean_deg: [5, 60]}]}
  tussock: {soft: true, variants: 2, parts: [{shape: blades, material: ground, size_m: [0.6, 0.6, 0.3], count: 220, width_m: 0.008, lean_deg: [5, 60]}]}
  flowers: {soft: true, parts: [{shape: leaves, material: petals, size_m: [1.8, 1.8, 0.03], count: 70, width_m: 0.02, roughness: 0.5, at_m: [0, 0, 0.04]}]}
  weeds: {soft: true, parts: [{shape: leaves, material: leaves, size_m: [0.3, 0.3, 0.28], count: 50, width_m: 0.04, roughness: 0.7, copies: 5, scatter_m: [0.3, 0.3, 0]}]}
  fallen_leaves: {soft: true, parts: [{shape: leaves, material: autumn_leaves, size_m: [1.8, 1.8, 0.03], count: 160, width_m: 0.045, roughness: 0.4, at_m: [0, 0, 0.005]}]}
  flotsam: {soft: true, parts: [{shape: leaves, material: leaves, size_m: [1, 1, 0.006], count: 30, width_m: 0.045, roughness: 0.1, copies: 5, scatter_m: [0.8, 0.8, 0]}]}
  sticks: {soft: true, parts: [{shape: blades, material: dry_reed, size_m: [1.3, 1.3, 0.5], count: 160, width_m: 0.006, lean_deg: [76, 89]}]}
  stalks: {soft: true, variants: 2, parts: [{shape: blades, material: reed, size_m: [0.7, 0.7, 0.8], count: 28, width_m: 0.011, lean_deg: [0, 45]}]}
  reeds: {soft: true, variants: 2, parts: [{shape: blades, material: reed, size_m: [2, 2, 1.9], count: 550, width_m: 0.02, lean_deg: [0, 22]}]}
  pebbles: {soft: true, parts: [{shape: lump, material: stone, size_m: [0.08, 0.06, 0.04], sides: 6, copies: 70, scatter_m: [0.7, 0.7, 0]}]}
  drift: {parts: [{shape: lump, material: ground, size_m: [1.5, 0.9, 0.25], sides: 14}]}
  bush:
    variants: 2
    parts:
      - {shape: leaves, material: leaves, size_m: [0.9, 0.9, 0.8], count: 150, width_m: 0.09, roughness: 0.8, at_m: [0, 0, 0.4], copies: 14, scatter_m: [0.7, 0.7, 0.55]}
  bare_bush: {parts: [{shape: blades, material: bare_twigs, size_m: [0.8, 0.8, 1.7], count: 260, width_m: 0.016, lean_deg: [0, 55]}]}
  thicket:
    parts:
      - {shape: leaves, material: leaves, size_m: [2.4, 2.4, 2], count: 110, width_m: 0.3, roughness: 0.8, at_m: [0, 0, 1.2], copies: 26, scatter_m: [2.6, 2.6, 1.8]}
  tree:
    variants: 2
    parts:
      - {shape: tube, material: bark, path_m: [[0, 0, -0.2], [0.05, 0, 1.5], [-0.1, 0.1, 3.2], [0.1, 0, 6.5]], radius_m: 0.17}
      - {shape: tube, material: bark, path_m: [[0, 0, 2], [0.7, 0, 3], [1.2, 0.3, 4.4], [2, 0.2, 5.6]], radius_m: 0.06, sides: 5, copies: 5, step_deg: [0, 0, 137], step_m: [0, 0, 0.3]}
      - {shape: leaves, material: leaves, size_m: [2.4, 2.4, 1.8], count: 110, width_m: 0.28, roughness: 0.8, at_m: [0, 0, 5], copies: 26, scatter_m: [2.1, 2.1, 2.5]}
  bare_tree:
    parts:
      - {shape: tube, material: bark, path_m: [[0, 0, -0.2], [0.08, 0, 2], [-0.1, 0.1, 4], [0.1, 0, 7.5]], radius_m: 0.11}
      - {shape: blades, material: bare_twigs, size_m: [0.3, 0.3, 3.2], count: 14, width_m: 0.06, lean_deg: [20, 70], at_m: [0, 0, 1.2], copies: 8, step_m: [0, 0, 0.7]}
      - {shape: blades, material: bare_twigs, size_m: [4, 4, 1.4], count: 110, width_m: 0.025, lean_deg: [0, 80], at_m: [0, 0, 2.4], copies: 6, step_m: [0, 0, 0.9]}
  hill: {parts: [{shape: lump, material: leaves, size_m: [220, 160, 22], sides: 32, roughness: 0.2}]}
  rock: {variants: 4, parts: [{shape: lump, material: stone, size_m: [0.6, 0.4, 0.3], roughness: 0.25, sides: 14}]}
  log:
    parts:
      - {shape: tube, material: bark, path_m: [[-0.9, 0, 0.04], [-0.2, 0.06, 0.07], [0.5, 0, 0.06], [1, -0.1, 0.1]], radius_m: 0.1}
      - {shape: tube, material: bark, path_m: [[0.3, 0, 0.1], [0.45, 0.1, 0.3], [0.7, 0.12, 0.42]], radius_m: 0.03, sides: 6}
  snag:
    parts:
      - {shape: tube, material: bark, path_m: [[0, 0, -0.05], [0.1, 0, 0.25], [0.12, 0.05, 0.5], [0.3, 0.05, 0.7]], radius_m: 0.025, sides: 6, copies: 3, scatter_m: [0.25, 0.25, 0]}
  stump: {parts: [{shape: lathe, material: bark, sides: 10, profile_m: [[0.26, 0], [0.17, 0.12], [0.15, 0.42], [0, 0.4]]}]}
  post: {parts: [{shape: tube, material: bark, path_m: [[0, 0, -0.1], [0.05, 0, 1.1]], radius_m: 0.05}]}
  buoy: {parts: [{shape: lathe, material: paintwork, sides: 12, profile_m: [[0.14, 0], [0.19, 0.1], [0.15, 0.22], [0.04, 0.3], [0.03, 0.42], [0, 0.42]]}]}
  fence:
    parts:
      - {shape: box, material: paintwork, size_m: [0.09, 0.09, 1.2], at_m: [-4, 0, -0.05], copies: 6, step_m: [1.6, 0, 0]}
      - {shape: box, material: paintwork, size_m: [8.2, 0.03, 0.1], at_m: [0, 0, 0.3], copies: 3, step_m: [0, 0, 0.33]}
  bench:
    parts:
      - {shape: box, material: bark, size_m: [1.7, 0.45, 0.05], at_m: [0, 0, 0.42]}
      - {shape: box, material: bark, size_m: [1.66, 0.04, 0.12], at_m: [0, 0.24, 0.55], copies: 2, step_m: [0, 0, 0.17]}
      - {shape: box, material: bark, size_m: [0.06, 0.4, 0.45], at_m: [-0.7, 0, -0.01], copies: 2, step_m: [1.4, 0, 0]}
  hut:
    parts:
      - {shape: box, material: paintwork, size_m: [5, 3.5, 2.6], at_m: [0, 0, -0.1]}
      - {shape: lathe, material: stone, sides: 4, profile_m: [[3.8, 2.45], [0, 3.8]], turn_deg: [0, 0, 45]}
      - {shape: box, material: bark, size_m: [0.7, 3.6, 0.9], at_m: [-1.5, 0, 1], copies: 3, step_m: [1.5, 0, 0]}
