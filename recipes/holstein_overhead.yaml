# Holsteins in sand stalls under one fixed camera, by daylight and by dim orange lamps.
# The view, counts and exposure follow the training photos of the real Holsteins (docs/gallery.md).
description: Holsteins lying and standing in sand stalls, from straight above, by day and night
frames: 48
image: {width: 512, height: 288}
place: sand_stalls

animals:
  species: stalled_holstein
  count: [1, 5]
  count_skew: 1.4
  postures: {lying: 0.78, standing: 0.17, walking: 0.05}
  scale: [0.88, 1]
  dirt: [0, 0.05]
  clustering: [0.3, 1]
  at_trough: 0
  clearance_m: -0.25  # neighbours touch under the dividers

camera:
  aim: {at: middle, side_deg: [174, 180], off_m: [0, 0.3]}
  mount: {height_m: [4, 4.8], tilt_deg: 90}
  pitch: [-6, 0]
  orbit: true
  hfov_deg: [62, 72]
  exposure_ev: [-0.9, 0.2]
  auto_exposure: [0.3, 0.8]
  contrast: [1, 1.35]
  vignette: [0.1, 0.5]
  blur_px: [0.3, 0.6]
  sharpening: [0, 0.6]
  noise: [0.002, 0.01]
  jpeg_quality: [75, 92]

light: {intensity: [0.5, 1.3], kelvin: [5000, 9000]}
labels: {max_truncation: 0.8}

coverage:
  - name: night
    when: {night: 1}
    at_least: 0.4
    fill:
      light.period: night
      light.intensity: [0.07, 0.26]
      light.kelvin: [2000, 3000]
      camera.white_balance: [0.1, 0.5]
      camera.auto_exposure: [0, 0.25]
      camera.exposure_ev: [-0.6, 0.2]
      camera.contrast: [0.9, 1.1]
      camera.noise: [0.004, 0.014]
  - name: side_by_side
    when: {count: [3, 1000]}
    at_least: 0.2
    fill: {animals.count: [4, 5]}
  - name: standing
    of: animals
    when: {posture: standing}
    at_least: 0.1
    fill: {animals.postures: {standing: 0.6, lying: 0.4}}

checks:
  - name: black_night
    measure: brightness
    at_least: 0.05
    corrections: [{name: relight, aim: {light.intensity: 0.11}}]
  - name: burnt_out
    measure: clipped_share
    at_most: 0.2
    corrections: [{name: dim, scale: {light.intensity: [0.4, 0.7]}}]
  - name: correspondence  # agreement of the labels with the Cycles index pass; never retried
    measure: index_agreement
    at_least: 0.998
