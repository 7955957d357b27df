# Ground, water, plants and skies. docs/places.md explains the settings.
materials:
  # Ground. Blades that use the ground's own material take the colour of the spot that they stand on.
  lawn:
    mapping: floor
    size_m: 2
    px: 512
    colour: "#5c7338"
    tints: ["#ffffff", "#ffffff", "#d9ffc4", "#fff0cc", "#c7ebd6", "#ffe0c7"]
    brightness: [0.7, 1.7]
    hue_jitter: 0.08
    layers:
      - {kind: noise, colours: ["#36501e", "#87944a"], size_m: [0.25, 0.25], cover: 0.8, detail: 0.92}
      - {kind: strokes, colours: ["#44602c", "#739448", "#9fb368", "#b8b380"], size_m: [0.045, 0.004], count: 26000, shadow: 0.4, opacity: 0.8}
      - {kind: spots, colours: ["#4d3b24", "#b89c66"], size_m: [0.045, 0.025], count: 45}
    stain: &patchy
      size_m: 29
      px: 256
      layers:
        - {kind: noise, colours: ["#a8b5a0", "#f0d9c2"], size_m: [2.5, 2.5], detail: 0.88}
        - {kind: noise, colours: ["#8f9494"], size_m: [7, 4], cover: 0.15, softness: 1, detail: 0.75, opacity: 0.7}
  dry_grass:
    mapping: floor
    size_m: 2.3
    px: 512
    colour: "#6b5b3d"
    tints: ["#ffffff", "#ffe6d1", "#e3f5cc", "#e6ebff"]
    brightness: [0.8, 1.7]
    layers:
      - {kind: noise, colours: ["#3d3423", "#7d8043", "#a38f63"], size_m: [0.35, 0.35], cover: 0.8, detail: 0.88}
      - {kind: strokes, colours: ["#5c5230", "#9c8a58", "#d1c29b"], size_m: [0.1, 0.004], count: 12000, shadow: 0.45, opacity: 0.85}
      - {kind: noise, colours: ["#55692f"], size_m: [0.5, 0.5], cover: 0.2, detail: 0.85, opacity: 0.6}
    stain: *patchy
  mud:
    mapping: floor
    size_m: 2.6
    px: 512
    colour: "#7a6c5a"
    tints: ["#ffffff", "#ffedd1", "#e3e8f0"]
    brightness: [0.5, 2.4]
    layers:
      - {kind: noise, colours: ["#50463a", "#998b75"], size_m: [0.35, 0.35], cover: 0.8, detail: 0.93}
      - {kind: spots, colours: ["#453c31", "#a39884"], size_m: [0.025, 0.016], count: 2500, shadow: 0.45, opacity: 0.75}
      - {kind: strokes, colours: ["#362c20", "#a89670"], size_m: [0.1, 0.005], count: 250, shadow: 0.4}
    stain: &damp
      size_m: 23
      px: 256
      layers: [{kind: noise, colours: ["#a3a099", "#d6d1c7"], size_m: [4, 2], detail: 0.85}]
  gravel:
    mapping: floor
    size_m: 1.9
    px: 512
    colour: "#57514a"
    tints: ["#ffffff", "#ffedd6", "#e6edf7"]
    brightness: [0.7, 1.6]
    layers:
      - {kind: spots, colours: ["#57524d", "#8f887d", "#b5afa6"], size_m: [0.017, 0.012], count: 26000, shadow: 0.5}
      - {kind: spots, colours: ["#4a4845", "#947f68", "#cfcac2"], size_m: [0.05, 0.033], count: 900, shadow: 0.6}
    stain: *damp
  paving:
    mapping: floor
    size_m: 3
    px: 256
    colour: "#9c9993"
    tints: ["#ffffff", "#fff0d9", "#a3a5ab"]
    layers:
      - {kind: noise, colours: ["#7d7a74", "#b5b2ab"], size_m: [0.3, 0.3], cover: 0.8, detail: 1}
      - {kind: grid, colours: ["#4a4a3d"], size_m: [3, 1.5], joint_m: [0.015, 0.015], shadow: 0.1}
      - {kind: spots, colours: ["#3d3d2b", "#8a7550"], size_m: [0.04, 0.02], count: 90}
    stain: *damp
  leaf_litter:
    mapping: floor
    size_m: 2.2
    px: 512
    colour: "#3b2f22"
    tints: ["#ffffff", "#f0ffd9", "#e0e8f5"]
    brightness: [0.8, 1.6]
    layers:
      - {kind: spots, colours: ["#473422", "#7d5833", "#ab8352", "#c9b38a"], size_m: [0.065, 0.035], count: 5000, shadow: 0.55}
      - {kind: noise, colours: ["#4a5e2b"], size_m: [0.5, 0.5], cover: 0.2, detail: 0.9, opacity: 0.75}
      - {kind: strokes, colours: ["#2b231a", "#bdad8f"], size_m: [0.2, 0.006], count: 400, shadow: 0.5}
    stain: *damp
  snow:
    mapping: floor
    size_m: 4
    px: 256
    colour: "#e8ebf0"
    tints: ["#ffffff", "#ffffff", "#d6e0ed"]
    brightness: [0.75, 1]
    hue_jitter: 0.015
    layers:
      - {kind: noise, colours: ["#c4ccdb"], size_m: [0.5, 0.3], cover: 0.35, detail: 0.85}
      - {kind: spots, colours: ["#5c5647", "#bac1cf"], size_m: [0.05, 0.03], count: 160, opacity: 0.5}

  # Water. Most of its colour is the sky and the banks that it mirrors.
  still_water: &water
    mapping: floor
    px: 64
    size_m: 9
    layers: [{kind: noise, colours: ["#dedede"], size_m: [3, 1]}]
    tints: ["#1f2b2b", "#333d24", "#4a422b", "#24384f", "#55662f", "#4f575c", "#14171a", "#6b5c42", "#2f5c5c", "#70757d", "#7d6b47"]
    brightness: [0.7, 2.2]
    glow: 0.8  # so that every ray is mirrored: a matt part beside the gloss would speckle
    gloss: 0.2
    roughness: 0.01  # a mirror, or else above 0.28: the denoiser leaves speckle on anything between
    ripples: {wave_m: [0.8, 0.5], slope: 0.014}
  rippled_water:
    <<: *water
    gloss: 0.26
    ripples: {wave_m: [0.6, 0.5], slope: 0.035}
  choppy_water:
    <<: *water
    tints: ["#24384f", "#33568c", "#3f4a52", "#2b3636", "#59616b", "#1d407a", "#4d4a40"]
    gloss: 0.2
    roughness: 0.29
    ripples: {wave_m: [0.6, 0.4], slope: 0.11}
  ruffled_water:  # a breeze breaks every reflection into fine streaks
    <<: *water
    roughness: 0.29
    ripples: {wave_m: [0.3, 0.2], slope: 0.06}
  glassy_water:  # mirrors a bird whole, which a detector must learn to pass over
    <<: *water
    ripples: {wave_m: [0.9, 0.6], slope: 0.006}
  wet_mud:
    <<: *water
    size_m: 3
    px: 256
    layers: [{kind: noise, colours: ["#707070", "#d9d9d9"], size_m: [0.4, 0.25], detail: 0.9}]
    tints: ["#6b5c47", "#5c5c59", "#85807a"]
    glow: 0
    gloss: 0.02
    roughness: 0.3
    ripples: {wave_m: [0.3, 0.25], slope: 0.04}

  # Plants and things
  summer_leaves: &foliage
    size_m: 3
    px: 128
    colour: "#5e7a42"
    tints: ["#ffffff", "#ffffff", "#b3d1c2", "#fff5b8"]
    brightness: [0.7, 2]
    hue_jitter: 0.08
    layers: [{kind: noise, colours: ["#364d2b", "#9fb366"], size_m: [0.6, 0.6], cover: 0.7, detail: 0.95}]
  autumn_leaves:
    <<: *foliage
    tints: ["#ffffff", "#e3e8f0", "#e0ffd9"]
    colour: "#96703b"
    layers: [{kind: noise, colours: ["#5c3d24", "#a3622b", "#d1ab4a"], size_m: [0.6, 0.6], cover: 0.7, detail: 0.95}]
  bare_twigs:
    <<: *foliage
    tints: ["#ffffff"]
    hue_jitter: 0.04
    colour: "#70665c"
    layers: [{kind: noise, colours: ["#3d362f", "#a1968a"], size_m: [0.6, 0.6], cover: 0.7, detail: 0.95}]
  dry_reed:
    size_m: 1.5
    colour: "#bfa575"
    tints: ["#ffffff", "#fff5e8", "#dde6f5"]
    brightness: [0.8, 1.5]
    layers: [{kind: noise, colours: ["#7a6140", "#e6d5ad"], size_m: [0.06, 0.6], cover: 0.7}]
  bark:
    px: 128
    colour: "#6b5f52"
    brightness: [0.4, 2]
    layers: [{kind: noise, colours: ["#2b241e", "#9c9182"], size_m: [0.3, 0.05], cover: 0.7, detail: 0.88}]
  stone:
    px: 128
    size_m: 1.5
    colour: "#8a857d"
    tints: ["#ffffff", "#ffebd1", "#e6edf5"]
    brightness: [0.4, 1.6]
    layers: [{kind: noise, colours: ["#4a4742", "#b8b3a8"], size_m: [0.3, 0.3], cover: 0.7, detail: 0.93}]
  petals: {px: 16, tints: ["#f2f2eb", "#f2f2eb", "#f5d62b"]}
  paintwork:
    tints: ["#e8e8e3", "#e8e8e3", "#303030", "#c2452f", "#3d66a3", "#8c8c8c"]
    layers: [{kind: noise, colours: ["#bdb5a8"], size_m: [0.5, 0.5], cover: 0.3, detail: 0.85}]

  # Skies: a metre is a degree, and the horizon is at 90.
  blue_sky:
    size_m: 180
    px: 256
    colour: "#4f86d9"
    layers:
      - {kind: fill, colours: ["#86b6f0"], fade_m: [98, 135]}
      - &haze {kind: fill, colours: ["#d3e2f0"], fade_m: [88, 103]}
  pale_sky:
    size_m: 180
    px: 512
    colour: "#97b8e3"
    layers:
      - {kind: noise, colours: ["#eef1f5"], size_m: [50, 9], cover: 0.35, softness: 2.5, detail: 0.8}
      - *haze
  cloudy_sky:
    size_m: 180
    px: 1024
    colour: "#6b9be0"
    layers:
      - *haze
      - {kind: noise, colours: ["#aab4c7", "#f0f1f5", "#ffffff"], size_m: [24, 10], cover: 0.42, softness: 0.6, detail: 0.72}
  grey_sky:
    size_m: 180
    px: 256
    colour: "#dcdfe5"
    layers: [{kind: noise, colours: ["#b0b6c2", "#f5f5f7"], size_m: [40, 12], cover: 0.7, detail: 0.7}]
  evening_sky:
    size_m: 180
    px: 256
    colour: "#8a9cc4"
    layers:
      - {kind: fill, colours: ["#f5d5b3"], fade_m: [92, 125]}
      - {kind: noise, colours: ["#8f8a9e", "#f5d0b8"], size_m: [50, 6], cover: 0.35, softness: 1.5, detail: 0.75}
