# yaml-language-server: $schema=recipe.schema.json
description: Landes geese in a barn, from loose groups to 150 at the trough, seen from above
frames: 48
seed: 0
image: {width: 640, height: 640, quality: standard}
place: goose_barn

animals:
  species: landes_goose
  count: [10, 50]
  postures: {foraging: 0.5, alert: 0.35, lying: 0.08, wing_spreading: 0.07}
  dirt: [0, 0.2]
  huddling: [0, 0.7]
  at_walls: [0, 0.25]

camera:
  mount: {height_m: [2.5, 4], tilt_deg: 50}
  pitch: [-30, 30]
  orbit: true
  roll_deg: [-4, 4]
  focal_mm: [18, 50]
  distortion: [-0.02, 0.01]
  veil: [0, 0.15]  # barns are dusty
  lens_dirt: [0, 0.3]
  motion_blur_s: [0, 0.02]
  sharpening: [0, 0.7]
  video_compression: [0, 0.35]

light: {intensity: [0.5, 1.5], kelvin: [2000, 10000]}
labels: {min_visibility: 0.15, min_pixels: 16, max_truncation: 0.9, box: visible, yolo: detect}
splits: {train: 0.6, val: 0.2, test: 0.2}

# What the dataset as a whole must hold. Where the ranges above give too little, some frames take `fill`.
coverage:
  - name: dense
    when: {count: [80, 2000]}
    at_least: 0.2
    # From a low camera, most of a crowd hides behind its front row.
    fill: {animals.count: [90, 150], animals.at_trough: [0.3, 0.6], camera.pitch: [-22, 30]}
  - name: lying
    of: animals
    when: {posture: lying}
    at_least: 0.1
    fill: &rare_postures {animals.postures: {foraging: 0.32, alert: 0.24, lying: 0.23, wing_spreading: 0.21}}
  - name: wing_spreading
    of: animals
    when: {posture: wing_spreading}
    at_least: 0.1
    fill: *rare_postures
  - name: low_view
    when: {pitch: [-60, -31]}
    at_least: 0.05
    fill: {camera.pitch: [-60, -31]}
  - name: high_view
    when: {pitch: [31, 60]}
    at_least: 0.05
    fill: {camera.pitch: [31, 60]}
  - name: low_light
    when: {intensity: [0, 0.3]}
    at_least: 0.05
    fill: {light.intensity: [0.05, 0.3], light.kelvin: [2000, 3000]}
  - name: partly_hidden
    of: animals
    when: {visibility: [0.5, 0.9]}
    at_least: 0.1
    fill: &crowded_and_low {camera.pitch: [-35, -20], animals.count: [40, 80], animals.clustering: [0.9, 1]}
  - name: mostly_hidden
    of: animals
    when: {visibility: [0.15, 0.5]}
    at_least: 0.02
    fill: *crowded_and_low

# Limits on every frame. Corrections are tried in order, and never override a frame's assigned targets.
checks:
  - name: severe_overlap
    measure: hidden_share
    at_most: 0.3
    corrections:
      - name: thin
        scale: {animals.count: [0.7, 0.9]}
      - name: thin_and_space
        scale: {animals.count: [0.6, 0.8]}
        set: {animals.min_distance: 0.5}
  - name: floating
    measure: floating_m
    at_most: 0.05
    corrections:
      - name: ground_contact
        set: {animals.vertical_jitter_m: 0.05, animals.clearance_m: 0.01}
  - name: interpenetration
    measure: interpenetration_m
    at_most: 0.01
    corrections:
      - name: strict_collisions
        set: {animals.clearance_m: 0.01}
  - name: box_mismatch
    measure: box_iou
    at_least: 0.25
    corrections:
      - name: narrow_pitch
        scale: {camera.focal_mm: [0.85, 1.15]}
        set: {camera.pitch: [-15, 15]}
      - name: longer_lens
        set: {camera.focal_mm: [35, 80], camera.pitch: [-25, 25]}
  - name: too_dark
    measure: brightness
    when: {intensity: [0.3001, 1000]}  # night is meant to be dark
    at_least: 0.18
    corrections: &toward_good_exposure
      - name: relight
        aim: {light.intensity: 0.42}
        set: {light.kelvin: [4000, 7000]}
  - name: overexposed
    measure: brightness
    at_most: 0.75
    corrections: *toward_good_exposure
  - name: burnt_out
    measure: clipped_share
    at_most: 0.2
    corrections:
      - name: dim
        scale: {light.intensity: [0.4, 0.7]}
  - name: black_night
    measure: brightness
    at_least: 0.05
    corrections:
      - name: relight
        aim: {light.intensity: 0.12}
  - name: correspondence  # agreement of the labels with the Cycles index pass; never retried
    measure: index_agreement
    at_least: 0.998
