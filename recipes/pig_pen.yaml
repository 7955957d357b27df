# yaml-language-server: $schema=recipe.schema.json
# Pig barns in general. Counts, sizes and exposure include those of the real pigs (docs/gallery.md).
description: Pigs that huddle and lie along the walls of a pen, from a surveillance camera above it
frames: 48
image: {width: 640, height: 360}
place: pig_barn

animals:
  species: pig
  count: [16, 48]
  postures: {lying_on_side: 0.46, lying_on_belly: 0.22, standing: 0.15, walking: 0.05, rooting: 0.07, feeding: 0.09, sitting: 0.04}
  one_coat: 0.75
  scale: [0.7, 0.86]  # growers
  dirt: [0, 0.2]
  wetness: [0, 0.03]
  spray_marks: [0, 0.2]
  clustering: [0.2, 0.8]
  huddling: [0.6, 1]
  at_walls: [0.1, 0.6]
  at_trough: [0, 0.1]
  alignment: 0

camera:
  mount: {height_m: [3.1, 4.9], tilt_deg: [68, 90]}
  pitch: 0
  orbit: false
  yaw_deg: [80, 100]
  hfov_deg: [72, 82]
  distortion: [-0.08, -0.01]
  exposure_ev: [-1.1, 0.4]
  auto_exposure: [0.4, 0.9]
  white_balance: [0.5, 1]
  contrast: [0.75, 1.4]
  saturation: [0.4, 1.15]
  vignette: [0, 0.8]
  veil: [0, 0.12]
  blur_px: [0, 0.65]
  noise: [0.002, 0.01]
  lens_dirt: [0, 0.8]
  motion_blur_s: [0, 0.025]
  sharpening: [0.1, 1.1]
  overlay: {timestamp: 0.6, privacy_masks: 0.3}
  video_compression: [0, 0.2]
  jpeg_quality: [80, 96]

light: {period: {day: 9, night: 1, infrared: 1.2}, intensity: [0.5, 1.4], kelvin: [4000, 14000]}
labels: {min_visibility: 0.3, max_truncation: 0.8, yolo: segment}

coverage:
  - name: fisheye
    when: {focal_mm: [6, 20.7]}
    at_least: 0.22
    fill: {camera.distortion: fisheye, camera.hfov_deg: [100, 106], camera.mount.height_m: [3, 4.7]}
  - name: oblique
    when: {tilt_deg: [0, 65]}
    at_least: 0.1
    fill: {camera.mount.tilt_deg: [35, 65], camera.mount.height_m: [2.4, 3.6], camera.yaw_deg: [-180, 180]}
  - name: finishers_close_up
    when: {height_m: [0, 2.8], tilt_deg: [66, 90]}
    at_least: 0.08
    fill: {camera.mount.height_m: [2.2, 2.8], animals.scale: [0.88, 1.04], animals.count: [6, 16]}

checks:
  - {name: severe_overlap, measure: hidden_share, at_most: 0.25}
  - {name: interpenetration, measure: interpenetration_m, at_most: 0.01}
  - name: too_dark
    measure: brightness
    at_least: 0.12
    corrections: &toward_good_exposure
      - {name: relight, aim: {light.intensity: 0.35}}
  - {name: overexposed, measure: brightness, at_most: 0.72, corrections: *toward_good_exposure}
  - {name: correspondence, measure: index_agreement, at_least: 0.995}
