# Cattle as people photograph them: at eye level, from a portrait to a herd far off.
# Counts, sizes and exposure follow the training photos of the real cows (docs/gallery.md).
description: Dairy, beef, zebu and Highland cattle and calves in fields and yards, with masks
frames: 48
image: {width: 512, height: 384}
place: pasture

animals:
  species: pasture_cattle
  count: [1, 4]
  count_skew: 1.7
  postures: {standing: 0.53, grazing: 0.2, walking: 0.12, lying: 0.15}
  one_coat: 0.5
  scale: [0.92, 1.08]
  clustering: [0, 0.5]
  at_trough: 0
  alignment: [0.45, 0.9]
  curious: [0.1, 0.6]
  clearance_m: [0, 0.6]

camera:
  mount: {tilt_deg: [0, 7]}
  pitch: [-2, 7]
  orbit: true
  roll_deg: [-3, 3]
  animal_span: [0.65, 1.9]  # of a lone cow; a herd is seen from further off
  farthest: [1.1, 2.8]
  focal_mm: [30, 90]
  defocus_px: [0, 1.5]
  blur_px: [0.25, 0.45]
  sharpening: [0, 0.5]
  exposure_ev: [0, 1]
  auto_exposure: [0.3, 0.8]
  contrast: [0.95, 1.3]
  saturation: [0.35, 1.25]
  vignette: [0, 0.25]
  veil: [0, 0.05]
  noise: [0.001, 0.006]
  jpeg_quality: [80, 94]

light: {intensity: [0.7, 1.4], kelvin: [4200, 9000]}
labels: {min_visibility: 0.25, yolo: segment}

coverage:
  - name: landscape  # a few small animals in a wide view
    when: {focal_mm: [20, 29]}
    at_least: 0.09
    fill: {camera.focal_mm: [24, 29], camera.animal_span: [0.13, 0.5], animals.count: [1, 4]}
  - name: from_a_hill
    when: {pitch: [8, 40]}
    at_least: 0.03
    fill: {camera.pitch: [8, 28], camera.animal_span: [0.2, 1.1]}
  - name: far_off
    of: animals
    when: {area: [0, 1000]}
    at_least: 0.06
    fill: {camera.animal_span: [0.12, 0.4]}
  - name: lying
    of: animals
    when: {posture: lying}
    at_least: 0.06
    fill: {animals.postures: {lying: 0.7, standing: 0.3}}
  - name: herd
    when: {count: [4, 1000]}
    at_least: 0.08
    fill: {animals.count: [4, 6], camera.animal_span: [0.8, 2.4]}

attempts: 16
checks:
  - {name: in_sight, measure: count, at_least: 1}
  - name: apart  # a photographer waits for the animals to stand fairly clear of each other
    measure: occlusion
    at_most: 0.3
    corrections:
      - name: spread
        scale: {camera.animal_span: [0.85, 0.95]}
        set: {animals.clustering: [0, 0.3]}
  - name: too_dark
    measure: brightness
    at_least: 0.15
    corrections: &relight [{name: relight, aim: {light.intensity: 0.45}}]
  - name: overexposed
    measure: brightness
    at_most: 0.8
    corrections: *relight
  - name: correspondence  # agreement of the labels with the Cycles index pass; never retried
    measure: index_agreement
    at_least: 0.998
