# yaml-language-server: $schema=recipe.schema.json
description: Nine behaviours of Holsteins in a yard or a free-stall barn, from above, by day and night
frames: 100
seed: 0
image: {width: 640, height: 448, quality: standard}
place: dairy_farm

animals:
  species: holstein_behaving
  count: [12, 20]
  scale: [0.96, 1.04]
  dirt: [0, 0.18]
  postures:
    {lying: 2.8, standing: 1.3, walking: 1.5, limping: 1.2, eating: 3.5, drinking: 2.5, grooming: 3,
     licking_itself: 1.1, licking_another: 0.5, mounting: 1, sniffing: 0.25}  # pairs often find no room
  clustering: 0
  at_trough: 0
  alignment: 0
  side_on: 0.8  # a gait can hardly be told from in front
  clearance_m: [0.32, 0.4]  # so that no cow seems to sniff or lick a mere neighbour

# The classes, in the paper's order. Both cows of a mounting or sniffing pair are `estrus`; a cow that is
# licked stays `stand`.
behaviours:
  lie: [lying]
  stand: [standing]
  walk: [walking]
  eat: [eating]
  drink: [drinking]
  lick: [licking_itself, licking_another]
  groom: [grooming]
  estrus: [mounting, mounted, sniffing]
  limp: [limping]

camera:
  mount: {height_m: [4, 5], tilt_deg: [28, 34]}
  aim: {at: {feed: 1, water: 1, brush: 1.4, stall: 1}, side_deg: [55, 140], off_m: [0, 2]}
  pitch: [-2, 3]
  orbit: true
  roll_deg: [-3, 3]
  hfov_deg: [70, 86]
  distortion: [-0.04, 0]
  auto_exposure: [0.5, 0.8]
  blur_px: [0.3, 0.6]
  contrast: [1, 1.3]
  veil: [0, 0.06]
  lens_dirt: [0, 0.3]
  motion_blur_s: [0, 0.04]
  sharpening: [0, 0.8]
  overlay: {timestamp: 0.5}
  video_compression: [0, 0.4]

light: {intensity: [0.7, 1.5], kelvin: [4500, 8000], period: day}  # the night frames come from `coverage`
labels: {min_visibility: 0.15, min_pixels: 16, max_truncation: 0.9, box: visible, yolo: detect}
splits: {train: 0.6, val: 0.2, test: 0.2}

coverage:
  # With the coverage margin, each of these takes a fifth of the frames: three by day to two at night.
  - name: night_colour
    when: {night: 1, infrared: 0}
    at_least: 0.156
    fill: {light.period: night, light.intensity: [0.25, 0.5], light.kelvin: [2800, 5500]}
  - name: night_infrared
    when: {infrared: 1}
    at_least: 0.156
    fill: {light.period: infrared, light.intensity: [0.4, 0.9]}
  # The paper has 153 limps to 3,629 stands. Here no class is rare.
  - {name: lie, of: animals, when: {class: lie}, at_least: 0.04, fill: {animals.postures.lying: 6}}
  - {name: stand, of: animals, when: {class: stand}, at_least: 0.04, fill: {animals.postures.standing: 6}}
  - {name: walk, of: animals, when: {class: walk}, at_least: 0.04, fill: {animals.postures.walking: 6}}
  - {name: eat, of: animals, when: {class: eat}, at_least: 0.04, fill: {animals.postures.eating: 10, camera.aim.at: feed}}
  - {name: drink, of: animals, when: {class: drink}, at_least: 0.04, fill: {animals.postures.drinking: 10, camera.aim.at: water}}
  - {name: lick, of: animals, when: {class: lick}, at_least: 0.04, fill: {animals.postures.licking_itself: 4}}
  - {name: groom, of: animals, when: {class: groom}, at_least: 0.04, fill: {animals.postures.grooming: 10, camera.aim.at: brush}}
  - {name: estrus, of: animals, when: {class: estrus}, at_least: 0.04, fill: {animals.postures.mounting: 3}}
  - {name: limp, of: animals, when: {class: limp}, at_least: 0.04, fill: {animals.postures.limping: 5}}

checks:
  - {name: empty, measure: count, at_least: 1}
  - name: severe_overlap  # a behaviour that cannot be seen cannot be learnt
    measure: occlusion
    at_most: 0.2
    corrections:
      - name: thin
        scale: {animals.count: [0.85, 0.95]}
  - {name: floating, measure: floating_m, at_most: 0.05}
  - {name: interpenetration, measure: interpenetration_m, at_most: 0.01}
  - name: too_dark
    measure: brightness
    when: {night: 0}
    at_least: 0.25
    corrections: &toward_good_exposure
      - name: relight
        aim: {light.intensity: 0.42}
  - {name: overexposed, measure: brightness, at_most: 0.75, corrections: *toward_good_exposure}
  - name: burnt_out
    measure: clipped_share
    at_most: 0.15
    corrections:  # by exposure, since the night target fixes the intensity
      - {name: stop_down, set: {camera.exposure_ev: [-1.1, -0.5]}}
      - {name: stop_far_down, set: {camera.exposure_ev: [-2.5, -1]}}
  - name: black_night
    measure: brightness
    when: {clipped_share: 0}
    at_least: 0.18
    corrections:
      - name: open_up
        set: {camera.exposure_ev: [0.5, 2]}
  - {name: correspondence, measure: index_agreement, at_least: 0.998}
