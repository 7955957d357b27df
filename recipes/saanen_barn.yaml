# yaml-language-server: $schema=recipe.schema.json
# The scene of the goat paper's Table 1, and the groups of its Table 7 (docs/gallery.md).
description: White Saanen dairy goats behind rails and each other, from about 40 degrees above, with masks
frames: 48
image: {width: 640, height: 360}
place: goat_barn

animals:
  species: saanen_goat
  count: [3, 8]
  postures: {standing: 0.26, walking: 0.13, nosing: 0.07, feeding: 0.28, rearing: 0.08, lying: 0.18}
  scale: [0.96, 1.04]
  dirt: [0, 0.15]
  spray_marks: [0, 0.12]
  clustering: [0.4, 0.95]
  huddling: [0, 0.5]
  at_walls: [0, 0.3]
  clearance_m: [-0.04, 0]

camera:
  mount: {height_m: [2.2, 3.1], tilt_deg: 40}
  aim: {at: feed, side_deg: [15, 180], off_m: [0, 0.8]}
  pitch: [-8, 8]
  orbit: true
  roll_deg: [-4, 4]
  hfov_deg: [46, 72]
  distortion: [-0.04, 0]
  exposure_ev: [-0.3, 0.6]
  contrast: [1, 1.35]
  veil: [0, 0.08]
  blur_px: [0.3, 0.7]
  lens_dirt: [0, 0.3]
  motion_blur_s: [0, 0.03]
  sharpening: [0, 0.7]
  overlay: {timestamp: 0.3}
  video_compression: [0, 0.35]

light: {period: {day: 9, night: 1}, intensity: [0.5, 1.3], kelvin: [3000, 8500]}
labels: {yolo: segment}
splits: {train: 0.7, val: 0.2, test: 0.1}

coverage:
  - {name: low_density, when: {count: [1, 2]}, at_least: 0.12, fill: {animals.count: [1, 2]}}
  - {name: medium_density, when: {count: [3, 5]}, at_least: 0.28, fill: {animals.count: [3, 5]}}
  - {name: high_density, when: {count: [6, 2000]}, at_least: 0.22, fill: {animals.count: [6, 9]}}
  - name: crowded
    when: {count: [12, 2000]}
    at_least: 0.1
    fill: &crowd {animals.count: [14, 24], animals.clustering: [0.9, 1], camera.pitch: [-10, 0]}
  - {name: mild_occlusion, when: {occlusion: [0, 0.1]}, at_least: 0.12, fill: {animals.count: [1, 2]}}
  - {name: moderate_occlusion, when: {occlusion: [0.1001, 0.25]}, at_least: 0.22, fill: {animals.count: [6, 9]}}
  - {name: severe_occlusion, when: {occlusion: [0.2501, 1]}, at_least: 0.1, fill: *crowd}
  - {name: lamplight, when: {night: 1}, at_least: 0.2, fill: {light.period: night}}
  - {name: feeding, of: animals, when: {posture: feeding}, at_least: 0.1}
  - {name: lying, of: animals, when: {posture: lying}, at_least: 0.1}
  - {name: rearing, of: animals, when: {posture: rearing}, at_least: 0.03}

checks:
  - name: severe_overlap
    measure: hidden_share
    at_most: 0.25
    corrections:
      - {name: thin, scale: {animals.count: [0.7, 0.9]}}
  - {name: interpenetration, measure: interpenetration_m, at_most: 0.05}
  - name: too_dark
    measure: brightness
    at_least: 0.15
    corrections: &toward_good_exposure
      - {name: relight, aim: {light.intensity: 0.38}}
  - {name: overexposed, measure: brightness, at_most: 0.72, corrections: *toward_good_exposure}
  - {name: correspondence, measure: index_agreement, at_least: 0.998}
