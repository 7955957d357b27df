# yaml-language-server: $schema=recipe.schema.json
description: Video of Landes geese driven through a counting passage, with tracks and true crossings
frames: 300
seed: 0
image: {width: 640, height: 288, quality: standard}
place: goose_passage

animals: {species: landes_goose, count: 1, scale: [1.05, 1.2], dirt: [0, 0.2]}  # the flow decides how many

video:
  fps: 30
  clip_frames: 100
  flow: medium

camera:
  aim: {at: passage, side_deg: [87, 93], off_m: [0, 0.1]}
  mount: {height_m: 2.5, tilt_deg: 35}  # from straight above, even a packed flock hides under a tenth of itself
  pitch: 0
  orbit: true
  roll_deg: [-1, 1]
  hfov_deg: 93
  blur_px: [0.3, 0.6]
  veil: [0, 0.08]
  noise: [0.002, 0.008]
  lens_dirt: [0, 0.3]
  motion_blur_s: [0.004, 0.016]
  sharpening: [0, 0.7]
  video_compression: [0, 0.3]
  jpeg_quality: [90, 95]

light: {intensity: [0.6, 1.4], kelvin: [3000, 8000]}
labels: {min_visibility: 0.15, min_pixels: 16, max_truncation: 0.9, box: visible, yolo: detect}
splits: {train: 0.6, val: 0.2, test: 0.2}

# The paper's three flows, by the mean share of a bird that is hidden.
coverage:
  - {name: sparse, of: clips, when: {occlusion: [0, 0.1]}, at_least: 0.2, fill: {video.flow: sparse}}
  - {name: medium, of: clips, when: {occlusion: [0.1, 0.3]}, at_least: 0.2, fill: {video.flow: medium}}
  - {name: dense, of: clips, when: {occlusion: [0.3, 1]}, at_least: 0.2, fill: {video.flow: dense}}

checks:
  - name: too_dark
    measure: brightness
    at_least: 0.2
    corrections: &toward_good_exposure
      - name: relight
        aim: {light.intensity: 0.42}
  - name: overexposed
    measure: brightness
    at_most: 0.72
    corrections: *toward_good_exposure
  - name: correspondence  # agreement of the labels with the Cycles index pass; never retried
    measure: index_agreement
    at_least: 0.998
