# yaml-language-server: $schema=recipe.schema.json
# Camera, bird sizes, litter and exposure follow the training photos of the real broilers (docs/gallery.md).
description: Hundreds of white broilers on litter, at feeder and drinker lines, from a camera under the roof
frames: 48
image: {width: 640, height: 360}
place: broiler_house

animals:
  species: broiler
  count: [100, 320]
  postures: {sitting: 0.6, standing: 0.2, pecking: 0.07, feeding: 0.1, drinking: 0.02, stretching: 0.01}
  one_coat: 1  # a flock is of one age
  scale: [0.8, 1.12]
  clustering: [0.2, 0.8]
  huddling: [0.3, 0.85]
  at_trough: [0.02, 0.2]
  alignment: [0, 0.3]

camera:
  mount: {height_m: [2.1, 3.2], tilt_deg: 66}
  pitch: [-14, 12]
  orbit: true
  yaw_deg: [70, 110]
  roll_deg: [-6, 6]
  hfov_deg: [66, 82]
  distortion: [-0.06, -0.02]
  exposure_ev: [-0.8, 0]
  white_balance: [0.8, 1]
  contrast: [0.7, 1.1]
  saturation: [0.5, 1.2]
  vignette: [0.15, 0.7]
  veil: [0, 0.06]
  blur_px: [0, 0.35]
  lens_dirt: [0, 0.2]
  motion_blur_s: [0, 0.04]
  sharpening: [0.3, 1.6]
  overlay: {timestamp: 0.8}
  video_compression: [0, 0.15]
  noise: [0.002, 0.008]
  jpeg_quality: [85, 97]

light: {period: {day: 5, infrared: 1}, intensity: [0.6, 1.3], kelvin: [5000, 13000]}
labels: {min_visibility: 0.6, max_truncation: 0.7}

coverage:
  - name: hundreds
    when: {count: [200, 2000]}
    at_least: 0.15
    fill: {animals.count: [260, 360], camera.mount.height_m: [2.5, 3.4]}
  - name: feeding
    of: animals
    when: {posture: feeding}
    at_least: 0.025
    fill: {animals.count: [70, 120]}
  - name: partly_hidden
    of: animals
    when: {visibility: [0.3, 0.9]}
    at_least: 0.1
    fill: {camera.pitch: [-26, -14], animals.huddling: [0.7, 0.9]}

checks:
  - name: severe_overlap
    measure: hidden_share
    at_most: 0.15
    corrections:
      - {name: thin, scale: {animals.count: [0.7, 0.9]}}
  - name: too_dark
    measure: brightness
    at_least: 0.18
    corrections: &toward_good_exposure
      - {name: relight, aim: {light.intensity: 0.4}}
  - {name: overexposed, measure: brightness, at_most: 0.7, corrections: *toward_good_exposure}
  - {name: correspondence, measure: index_agreement, at_least: 0.995}
