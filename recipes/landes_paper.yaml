# yaml-language-server: $schema=recipe.schema.json
# Every range and correction is Table 1's of the goose paper. The paper gives no thresholds but the 5% of
# low light, so the others are ours. docs/papers.md says how each ambiguous line was read.
extends: landes_dense
description: Table 1 of the goose-counting paper to the letter, with its projected 3D boxes
attempts: 40  # a light correction that may go either way needs more attempts

animals:
  count: [10, 50]
  postures: {foraging: 0.5, alert: 0.4, lying: 0.05, wing_spreading: 0.05}
  vertical_jitter_m: 0.2
  dirt: 0
  huddling: 0
  at_walls: 0

camera: {pitch: [-30, 30], focal_mm: [18, 50], lens_dirt: 0, motion_blur_s: 0, sharpening: 0, video_compression: 0}
light: {intensity: [0.5, 1.5], kelvin: [2000, 10000]}
labels: {min_visibility: 0.15, box: cuboid}

coverage:
  - name: dense
    when: {count: [80, 2000]}
    at_least: 0.2
    fill: {animals.count: [80, 150], animals.at_trough: [0.3, 0.6]}
  - name: lying
    of: animals
    when: {posture: lying}
    at_least: 0.1
    fill: &rare_postures {animals.postures: {foraging: 0.3, alert: 0.24, lying: 0.23, wing_spreading: 0.23}}
  - name: wing_spreading
    of: animals
    when: {posture: wing_spreading}
    at_least: 0.1
    fill: *rare_postures
  - name: low_view
    when: {pitch: [-60, -31]}
    at_least: 0.05
    fill: {camera.pitch: [-60, 60]}
  - name: high_view
    when: {pitch: [31, 60]}
    at_least: 0.05
    fill: {camera.pitch: [-60, 60]}
  - name: low_light
    when: {intensity: [0, 0.3]}
    at_least: 0.05
    fill: {light.intensity: [0.05, 0.3], light.kelvin: [2000, 3000]}

checks:
  - name: floating
    measure: floating_m
    at_most: 0.05
    corrections: &stricter_contact
      - name: ground_contact
        set: {animals.vertical_jitter_m: 0.05, animals.clearance_m: 0.01}
  - name: interpenetration
    measure: interpenetration_m
    at_most: 0.01
    corrections: *stricter_contact
  - name: severe_overlap
    measure: hidden_share
    at_most: 0.3
    corrections:
      - name: thin
        scale: {animals.count: [0.7, 0.9]}
      - name: thin_and_space
        scale: {animals.count: [0.6, 0.8]}
        set: {animals.min_distance: 0.5}
  - name: box_mismatch
    measure: box_iou
    at_least: 0.42
    corrections:
      - name: narrow_pitch  # from ±30
        scale: {camera.focal_mm: [0.85, 1.15]}
        set: {camera.pitch: [-15, 15]}
      - name: longer_lens  # from ±45, and 18 to 50 mm
        set: {camera.focal_mm: [35, 80], camera.pitch: [-25, 25]}
  - name: too_dark
    measure: brightness
    when: {intensity: [0.3001, 1000]}  # night is meant to be dark
    at_least: 0.14
    corrections: &resample_light
      - name: relight
        scale: {light.intensity: [0.8, 1.2]}
        set: {light.kelvin: [4000, 7000]}
  - name: overexposed
    measure: brightness
    at_most: 0.8
    corrections: *resample_light
  - name: correspondence  # agreement of the labels with the Cycles index pass; never retried
    measure: index_agreement
    at_least: 0.998
