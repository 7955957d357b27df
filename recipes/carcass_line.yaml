# yaml-language-server: $schema=recipe.schema.json
description: Plucked broilers on a shackle line, normal or with feathers, torn skin, broken limbs or dirt
frames: 48
seed: 0
image: {width: 640, height: 640, quality: standard}
place: shackle_line

animals:
  species: broiler_carcass
  count: 1  # the target `multiple` brings the frames with several
  postures: {wings_folded: 0.42, wings_slack: 0.3, neck_cut: 0.22, whole: 0.06}
  scale: [0.92, 1.06]
  clustering: [0.9, 1]
  clearance_m: -0.045  # neighbours' wings press together
  # Small defects are hidden more often than broken limbs, so more of them are drawn.
  defects: {feathers: 1.2, torn_skin: 1.5, dirt: 1.6, broken_wing: 0.95, broken_leg: 0.6}
  defect_rate: 1.4

camera:
  aim: {at: shackle, side_deg: [0, 180], off_m: [0, 0.07]}
  animal_span: [0.68, 1]
  mount: {tilt_deg: 0}
  pitch: [-12, 9]
  orbit: true
  roll_deg: [-3, 3]
  focal_mm: [35, 60]
  distortion: [-0.02, 0.01]
  auto_exposure: [0, 0.1]  # a meter would take the curtain for grey, and burn the skin out
  exposure_ev: [-0.4, 0.3]
  white_balance: [0.75, 1]
  contrast: [1, 1.25]
  saturation: [0.8, 1.15]
  defocus_px: [0, 3]
  veil: [0, 0.03]
  motion_blur_s: [0, 0.004]
  sharpening: [0, 0.8]

light: {intensity: [0.75, 1.25], kelvin: [3800, 7500]}
labels: {min_visibility: 0.15, min_pixels: 16, max_truncation: 0.9, box: visible, yolo: segment}
splits: {train: 0.7, val: 0.18, test: 0.12}
attempts: 30  # few views give some overlap but not too much

coverage:
  - {name: single, when: {count: 1}, at_least: 0.35, fill: {animals.count: 1}}
  - name: multiple
    when: {count: [2, 100]}
    at_least: 0.34
    fill: &several {animals.count: [2, 4], camera.animal_span: [1, 1.35]}
  - name: overlapping
    when: {occlusion: [0.05, 1]}
    at_least: 0.1
    fill: {<<: *several, camera.aim.side_deg: [35, 145]}  # aslant along the line
  - {name: normal, of: animals, when: {class: normal}, at_least: 0.35, fill: {animals.defect_rate: 1}}
  - {name: defect, of: animals, when: {class: defect}, at_least: 0.35, fill: {animals.defect_rate: 1.8}}
  - {name: feathers, of: animals, when: {defect: feathers}, at_least: 0.06, fill: {animals.defects: feathers}}
  - {name: torn_skin, of: animals, when: {defect: torn_skin}, at_least: 0.06, fill: {animals.defects: torn_skin}}
  - {name: broken_wing, of: animals, when: {defect: broken_wing}, at_least: 0.06, fill: {animals.defects: broken_wing}}
  - {name: broken_leg, of: animals, when: {defect: broken_leg}, at_least: 0.06, fill: {animals.defects: broken_leg}}
  - {name: dirt, of: animals, when: {defect: dirt}, at_least: 0.06, fill: {animals.defects: dirt}}

checks:
  - {name: severe_overlap, measure: hidden_share, at_most: 0}  # a sliver of a carcass would go unlabelled
  - {name: looking_along_the_line, measure: occlusion, at_most: 0.3}
  - name: burnt_out
    measure: clipped_share
    at_most: 0.02
    corrections:
      - name: dim
        scale: {light.intensity: [0.6, 0.8]}
  - name: correspondence  # agreement of the labels with the Cycles index pass; never retried
    measure: index_agreement
    at_least: 0.998
