# yaml-language-server: $schema=recipe.schema.json
description: White ducks in a barn, from a camera on the ceiling
frames: 48
place: goose_barn

animals:
  species: white_duck
  count: [15, 70]
  postures: {alert: 0.38, foraging: 0.22, lying: 0.36, wing_spreading: 0.04}
  dirt: [0, 0.2]
  huddling: [0.3, 0.9]
  at_walls: [0, 0.3]

camera:
  mount: {height_m: [2.6, 4], tilt_deg: 90}
  pitch: [-15, 0]
  orbit: true
  hfov_deg: [55, 75]
  distortion: [-0.03, 0]
  exposure_ev: [-0.7, 0.1]
  veil: [0, 0.12]
  lens_dirt: [0, 0.5]
  motion_blur_s: [0, 0.04]
  sharpening: [0, 1.2]
  overlay: {timestamp: 0.5}
  video_compression: [0, 0.5]

light: {intensity: [0.5, 1.3], kelvin: [2500, 8000]}

coverage:
  - {name: dense, when: {count: [80, 2000]}, at_least: 0.15, fill: {animals.count: [95, 150]}}
  - {name: low_light, when: {intensity: [0, 0.3]}, at_least: 0.1, fill: {light.intensity: [0.1, 0.3], light.kelvin: [2000, 3000]}}

checks:
  - {name: severe_overlap, measure: hidden_share, at_most: 0.2}
  - name: too_dark
    measure: brightness
    at_least: 0.1
    corrections: &toward_good_exposure
      - {name: relight, aim: {light.intensity: 0.35}}
  - {name: overexposed, measure: brightness, at_most: 0.75, corrections: *toward_good_exposure}
  - {name: correspondence, measure: index_agreement, at_least: 0.998}
