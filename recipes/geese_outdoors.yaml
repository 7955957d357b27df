# Wild geese as people photograph them: at eye level through a long lens, on grass, on water and in flight.
# Postures, sizes, counts and exposure follow the training photos of the real geese (docs/gallery.md).
description: Canada and greylag geese on grass, water and shore and in flight, near and far
frames: 48
image: {width: 384, height: 256}
place: lakeside

animals:
  species: wild_goose
  count: [1, 6]
  count_skew: 7  # most frames hold one bird; `coverage` adds pairs, families and far flocks
  postures:
    swimming: 0.33
    splashing: 0.06
    alert: 0.27
    foraging: 0.065
    lying: 0.075
    sleeping: 0.025
    preening: 0.02
    wing_spreading: 0.015
    flying: 0.17
  one_coat: 0.85  # so that goslings come in broods
  scale: [0.85, 1.15]
  clustering: [0, 0.5]
  at_trough: 0
  alignment: [0.55, 1]
  clearance_m: [0, 0.3]

camera:
  mount: {tilt_deg: [2, 12]}  # below the horizon; birds in flight are seen level or from below
  pitch: [-1, 9]
  orbit: true
  roll_deg: [-3, 3]
  animal_span: [0.42, 1.15]  # of a lone bird; a flock is seen from further off
  focal_mm: [35, 300]
  defocus_px: [1, 8]
  blur_px: [0.2, 0.4]
  sharpening: [0, 0.25]
  exposure_ev: [0, 1.1]
  auto_exposure: [0.3, 0.8]
  contrast: [0.85, 1.25]
  saturation: [0.65, 1.2]
  vignette: [0, 0.25]
  noise: [0, 0.003]
  jpeg_quality: [80, 94]

light: {intensity: [0.7, 1.4], kelvin: [4500, 9000]}  # daylight
labels: {min_visibility: 0.25}

coverage:
  - name: pairs
    when: {count: [2, 3]}
    at_least: 0.07
    fill: {animals.count: 2}
    required: false
  - name: families  # small goslings beside a parent are often missed
    when: {count: [4, 9]}
    at_least: 0.05
    fill:
      animals.count: [4, 9]
      animals.count_skew: 1
      animals.young: 1
      animals.one_coat: 1
      animals.postures: {swimming: 4, alert: 3, foraging: 1.5, lying: 0.7}
      camera.animal_span: [0.45, 0.95]
    required: false
  - name: far_flocks  # birds of 10 to 30 px are the ones that a detector misses
    when: {count: [6, 24]}
    at_least: 0.11
    fill:
      animals.count: [7, 24]
      animals.count_skew: 2
      animals.clustering: [0, 0.2]
      camera.animal_span: [0.45, 1.15]
      camera.focal_mm: [80, 300]
    required: false

attempts: 16
checks:
  - name: apart  # a photographer waits for the birds to stand clear of each other
    measure: occlusion
    at_most: 0.14
    corrections:
      - name: spread
        scale: {camera.animal_span: [0.88, 0.95]}
        set: {animals.clustering: [0, 0.3]}
      - name: thin
        scale: {animals.count: [0.8, 0.9]}
