# yaml-language-server: $schema=recipe.schema.json
# Many short clips at a low frame rate, because a detector learns more from new scenes than from similar frames.
# To test a counter, set video.fps: 30 and a larger video.clip_frames.
description: Video of cattle in single file through a chute, from a shaking camera close above their backs
frames: 48
image: {width: 640, height: 360}
place: cattle_chute

animals:
  species: chute_cattle
  count: 0  # the flow decides how many, and the view need not hold a whole animal
  scale: [0.84, 1.02]
  dirt: [0, 0.12]
  spray_marks: [0, 0.1]

video:
  fps: 2
  clip_frames: 4
  flow: medium
  flows: {sparse: [0.25, 0.4], medium: [0.45, 0.9], dense: [1.5, 2]}
  pace: [0.8, 1.5]
  stops: [0, 0.15]
  outbound: 0.5
  shake_deg: [0, 6]

camera:
  aim: {at: chute, side_deg: [68, 112], off_m: [0, 0.22], height_m: 1.2}
  mount: {height_m: [2.05, 2.8], tilt_deg: [60, 90]}
  pitch: 0
  orbit: false
  roll_deg: [-8, 8]
  hfov_deg: [52, 80]
  exposure_ev: [-0.5, 0.7]
  white_balance: [0.45, 1]
  contrast: [0.85, 1.35]
  saturation: [0.6, 1.4]
  veil: [0, 0.06]
  blur_px: [0.3, 1.5]
  noise: [0.001, 0.008]
  lens_dirt: [0, 0.25]
  motion_blur_s: [0.001, 0.02]
  sharpening: [0, 0.8]
  video_compression: [0, 0.4]
  jpeg_quality: [80, 95]

light: {intensity: [0.7, 1.4], kelvin: [3500, 9000]}
# An animal is longer than the image, so it is labelled as soon as its muzzle is in view.
labels: {min_visibility: 0.1, min_pixels: 900, max_truncation: 1}
splits: {train: 0.86, val: 0.1, test: 0.04}

coverage:
  - {name: nose_to_tail, of: clips, when: {count: [1.1, 100]}, at_least: 0.15, fill: {video.flow: dense}}
  - {name: gaps, of: clips, when: {count: [0, 0.7]}, at_least: 0.05, fill: {video.flow: sparse}}
  - name: whole_animals
    of: clips
    when: {height_m: [3.1, 100]}
    at_least: 0.08
    fill: {camera.mount.height_m: [3.1, 4.2], camera.aim.side_deg: [0, 180]}
  - name: along_the_chute
    of: clips
    when: {tilt_deg: [0, 59]}
    at_least: 0.06
    fill: {camera.aim.side_deg: [0, 35], camera.mount.tilt_deg: [42, 59]}

checks:
  - {name: behind_the_side, measure: hidden_share, at_most: 0.4}
  - name: too_dark
    measure: brightness
    at_least: 0.2
    corrections: &toward_good_exposure
      - {name: relight, aim: {light.intensity: 0.42}}
  - {name: overexposed, measure: brightness, at_most: 0.78, corrections: *toward_good_exposure}
  - {name: correspondence, measure: index_agreement, at_least: 0.995}
