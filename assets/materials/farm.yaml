# Floors, walls and fittings of farm buildings. docs/places.md explains the settings.
materials:
  # Floors
  straw:
    mapping: floor
    size_m: 2.2
    px: 512
    colour: "#3d2f1c"
    brightness: [0.6, 1.2]
    layers:
      - {kind: strokes, colours: ["#54411f", "#8a7040"], size_m: [0.16, 0.005], count: 9000, shadow: 0.4}
      - {kind: noise, colours: ["#3b2d1b"], size_m: [0.2, 0.2], cover: 0.35, opacity: 0.7}
      - {kind: strokes, colours: ["#6e5a38", "#a38d5e", "#d4c397"], size_m: [0.2, 0.007], count: 4200, shadow: 0.65}
      - &droppings {kind: spots, colours: ["#2c2a1a", "#4d482c"], size_m: [0.04, 0.022], count: 110, opacity: 0.8}
      - &feathers {kind: spots, colours: ["#706a5e", "#cfcabb"], size_m: [0.04, 0.011], count: 30, opacity: 0.7}
    stain: &trodden
      size_m: 11
      px: 256
      layers:
        - {kind: noise, colours: ["#c9bfae", "#b5ad9f"], size_m: [3, 3], detail: 0.88}
        - {kind: noise, colours: ["#857a68"], size_m: [3.5, 2.5], cover: 0.14, softness: 1.2, detail: 0.82}
  shavings:
    mapping: floor
    size_m: 1.9
    px: 512
    colour: "#7d6848"
    brightness: [0.55, 1.15]
    layers:
      - {kind: strokes, colours: ["#8f7750", "#c4aa7c", "#e0cfa8"], size_m: [0.017, 0.008], count: 36000, shadow: 0.35}
      - {kind: noise, colours: ["#5e4d33", "#77654a"], size_m: [0.16, 0.16], cover: 0.3, opacity: 0.6, detail: 0.9}
      - *droppings
      - *feathers
    stain: *trodden
  rice_hull:
    mapping: floor
    size_m: 1.7
    px: 512
    colour: "#6b5538"
    layers:
      - {kind: noise, colours: ["#4d3c28", "#8a7250"], size_m: [0.05, 0.05], cover: 0.7, detail: 0.95}
      - {kind: strokes, colours: ["#4a3823", "#96794c", "#bda372"], size_m: [0.009, 0.004], count: 40000, shadow: 0.3}
      - {kind: noise, colours: ["#4f4230"], size_m: [0.25, 0.25], cover: 0.25, opacity: 0.55, detail: 0.85}
      - *droppings
      - *feathers
    stain: *trodden
  muck:
    mapping: floor
    size_m: 2.3
    px: 512
    colour: "#544838"
    brightness: [0.7, 1.6]
    layers:
      - {kind: noise, colours: ["#352d22", "#7a6c55"], size_m: [0.14, 0.14], cover: 0.75, detail: 0.92}
      - {kind: spots, colours: ["#463c2d", "#776a54"], size_m: [0.03, 0.02], count: 5000, shadow: 0.4, opacity: 0.6}
      - {kind: strokes, colours: ["#6b5a38", "#a8935f"], size_m: [0.09, 0.003], count: 1300, shadow: 0.4, opacity: 0.8}
      - *droppings
      - *feathers
    stain: *trodden
  concrete_floor:
    mapping: floor
    size_m: 3
    px: 512
    colour: "#97938a"
    brightness: [0.55, 1.1]
    wet: [0, 0.4]
    soiled: [0, 0.25]
    layers:
      - {kind: noise, colours: ["#77736a", "#aaa69c"], size_m: [0.3, 0.3], cover: 0.8, detail: 0.97}
      - {kind: grid, colours: ["#45403a"], size_m: [3, 3], joint_m: [0.012, 0.012]}
      - &smears {kind: noise, colours: ["#3f3826", "#6e6343"], size_m: [0.6, 0.6], cover: 0.22, softness: 1.4, detail: 0.92, opacity: 0.75}
      - {kind: spots, colours: ["#33311f", "#5c583c", "#c9c6b5"], size_m: [0.04, 0.025], count: 450, opacity: 0.7}
      - {kind: strokes, colours: ["#8a7445", "#c2ad78"], size_m: [0.1, 0.004], count: 500, shadow: 0.4}
      - *feathers
    stain: *trodden
  plastic_slats:
    mapping: floor
    size_m: 2
    px: 512
    colour: "#d6d3c8"
    tints: ["#ffffff", "#f2ead6", "#d9d9d9", "#7dab8c", "#c97a5c", "#707070"]
    brightness: [0.55, 0.95]
    soiled: [0, 0.4]
    layers:
      - {kind: grid, colours: ["#2b261e"], size_m: [2, 0.0385], joint_m: [0, 0.015]}
      - {kind: grid, colours: ["#cfccc0"], size_m: [0.125, 0.5], joint_m: [0.022, 0.04]}
      - {kind: grid, colours: ["#4a453a"], size_m: [1, 0.5], joint_m: [0.005, 0.005], shadow: 0.12}
      - *smears
      - *droppings
      - *feathers
    stain: *trodden
  wooden_slats:
    mapping: floor
    size_m: 2.4
    px: 512
    colour: "#96846a"
    wet: [0, 0.3]
    soiled: [0, 0.3]
    layers:
      - {kind: noise, colours: ["#6b5b45", "#ab9c82"], size_m: [0.6, 0.02], cover: 0.7, detail: 0.85}
      - {kind: grid, colours: ["#1f1a14"], size_m: [1.2, 0.06], joint_m: [0.008, 0.018], shadow: 0.25}
      - *smears
      - *droppings
      - *feathers
    stain: *trodden
  mesh_floor:
    mapping: floor
    size_m: 1.6
    px: 512
    colour: "#332c21"
    soiled: [0, 0.3]
    layers:
      - {kind: noise, colours: ["#211c15", "#5c513c"], size_m: [0.2, 0.2], detail: 0.85}
      - {kind: grid, colours: ["#9c988a"], size_m: [0.8, 1.6], joint_m: [0.04, 0.04], opacity: 0.7}
      - {kind: grid, colours: ["#d1cdbd"], size_m: [0.025, 0.025], joint_m: [0.007, 0.007]}
      - *smears
      - *feathers
    stain: *trodden

  # Walls. A wall's stain keeps its foot on the floor.
  blockwork:
    mapping: wall
    size_m: 2.4
    px: 256
    colour: "#b3afa6"
    tints: ["#ffffff", "#ffffff", "#f5ead3", "#d6d6d6"]
    layers:
      - &mottle {kind: noise, colours: ["#8a857a", "#c9c5ba"], size_m: [0.7, 0.7], softness: 3, detail: 0.95, opacity: 0.4}
      - {kind: grid, colours: ["#77736b"], size_m: [0.4, 0.2], joint_m: [0.013, 0.013], stagger: true, shadow: 0.13}
    stain: &grime
      size_m: 9
      px: 256
      layers:
        - {kind: noise, colours: ["#b8b0a0"], size_m: [0.3, 2.5], cover: 0.2, detail: 0.9, opacity: 0.45}
        - {kind: noise, colours: ["#c2bcb0"], size_m: [1.5, 1], cover: 0.4, detail: 0.85, opacity: 0.7}
        - {kind: noise, colours: ["#6b5c45", "#94856b"], size_m: [0.5, 0.35], cover: 0.8, detail: 0.9, fade_m: [0.2, 1.1]}
        - {kind: fill, colours: ["#6e6a63"], fade_m: [5.5, 1.2], opacity: 0.9}
  brickwork:
    mapping: wall
    size_m: 1.8
    px: 256
    colour: "#a36a4d"
    layers:
      - {kind: grid, colours: ["#a39b8c"], size_m: [0.225, 0.075], joint_m: [0.012, 0.012], stagger: true, shadow: 0.35}
      - *mottle
    stain: *grime
  plaster:
    mapping: wall
    size_m: 3
    px: 256
    colour: "#dedbd1"
    tints: ["#ffffff", "#ffffff", "#f7edd4", "#e0b55c", "#c4d6c7", "#bdbab5"]
    layers:
      - *mottle
      - {kind: noise, colours: ["#8f897d"], size_m: [0.12, 0.12], cover: 0.015, softness: 0.5, detail: 0.9, opacity: 0.6}
      - {kind: grid, colours: ["#8f897d"], size_m: [1.5, 3], joint_m: [0.015, 0], shadow: 0.06}
    stain: *grime
  boards:
    mapping: wall
    size_m: 2.4
    px: 256
    colour: "#a88c66"
    tints: ["#ffffff", "#c9cfd6", "#b39f8c"]
    layers:
      - {kind: noise, colours: ["#75593a", "#bda37d"], size_m: [0.03, 0.9], cover: 0.7, detail: 0.85}
      - {kind: grid, colours: ["#2e2418"], size_m: [0.16, 2.4], joint_m: [0.012, 0.01], shadow: 0.3}
    stain: *grime
  sheet_metal:
    mapping: wall
    size_m: 2
    px: 256
    colour: "#cdd0d1"
    tints: ["#ffffff", "#d9d9d9", "#8fb0d6", "#94b39a", "#f2e8cf"]
    layers:
      - {kind: grid, colours: ["#f0f0f0"], size_m: [0.2, 2], joint_m: [0.07, 0]}
      - {kind: grid, colours: ["#85888a"], size_m: [0.2, 2], joint_m: [0.025, 0.01], shadow: 0.06}
      - {kind: noise, colours: ["#8a6545"], size_m: [0.15, 0.7], cover: 0.07, opacity: 0.5}
    stain: *grime
  concrete_wall:
    mapping: wall
    size_m: 2.5
    px: 256
    colour: "#a6a197"
    layers: [*mottle, {kind: grid, colours: ["#635f57"], size_m: [2.5, 2.5], joint_m: [0.02, 0]}]
    stain: *grime
  timber_beam: {mapping: wall, colour: "#6b5a45", size_m: 2, layers: [{kind: noise, colours: ["#3d3226"], size_m: [1, 0.05]}]}
  roofing:
    mapping: floor
    size_m: 3
    px: 128
    colour: "#b8b2a6"
    tints: ["#ffffff", "#d9b880", "#a6a6a6"]
    layers: [*mottle, {kind: grid, colours: ["#4d463c"], size_m: [3, 0.5], joint_m: [0.14, 0.06], shadow: 0.15}]
  daylit_glass:
    colour: "#e9f0f7"
    glow: 1.6
    brightness: [0.3, 1.5]
    layers: [{kind: noise, colours: ["#b3bfad"], size_m: [0.6, 0.4], opacity: 0.6}]
  lamp_glass: {colour: "#fffdf5", px: 16, glow: 4}

  # Fittings
  steel:
    colour: "#a3a6a6"
    size_m: 1.2
    px: 128
    brightness: [0.5, 1.2]
    layers:
      - {kind: noise, colours: ["#7d8080", "#bfc2c2"], size_m: [0.2, 0.2], detail: 0.85}
      - &dirt {kind: noise, colours: ["#54442e", "#85714f"], size_m: [0.7, 0.7], cover: 0.25, softness: 3, detail: 0.85, opacity: 0.55}
  dark_metal: {colour: "#38383a", layers: [{kind: noise, colours: ["#4f463c"], size_m: [0.2, 0.2]}]}
  timber:
    colour: "#967b57"
    size_m: 1.2
    px: 128
    tints: ["#ffffff", "#c9d1db", "#b8a694"]
    layers: [{kind: noise, colours: ["#66503a", "#b39a75"], size_m: [0.5, 0.02], cover: 0.7, detail: 0.85}, *dirt]
  red_plastic:
    colour: "#a82a20"
    px: 128
    brightness: [0.55, 1.05]
    layers: &soiled
      - {kind: noise, colours: ["#5c4c36", "#9c8c70"], size_m: [0.18, 0.18], cover: 0.4, softness: 3, detail: 0.92, opacity: 0.5}
      - {kind: spots, colours: ["#332b1d", "#94866b"], size_m: [0.018, 0.01], count: 350, opacity: 0.55}
  yellow_plastic: {colour: "#cca62f", px: 128, brightness: [0.55, 1.05], layers: *soiled}
  white_plastic: {colour: "#dbd9cf", px: 128, brightness: [0.6, 1.05], layers: *soiled}
  any_plastic:
    colour: "#e6e6e6"
    px: 128
    tints: ["#4a72b0", "#4d805e", "#454545", "#d18240", "#ffffff", "#999999", "#b04a40", "#d9ba4a"]
    brightness: [0.5, 1]
    layers: *soiled
  sacking:  # in the colours of birds, so that colour alone does not make an animal
    colour: "#e0dcd1"
    px: 128
    tints: ["#ffffff", "#c7b391", "#9e9485", "#807566", "#b5b5b5"]
    layers:
      - {kind: noise, colours: ["#8f897d"], size_m: [0.25, 0.04], cover: 0.3, detail: 0.4, opacity: 0.6}
      - {kind: strokes, colours: ["#3b5ea3", "#387a4a"], size_m: [0.16, 0.05], count: 5, angle_deg: 0, opacity: 0.7}
      - *dirt
  feed:
    colour: "#b39b69"
    brightness: [0.55, 1.05]
    size_m: 0.6
    px: 128
    layers: [{kind: spots, colours: ["#85693d", "#d6c08f"], size_m: [0.012, 0.008], count: 3500, shadow: 0.35}, *dirt]
  dirty_water: {colour: "#45422f", px: 16}
  loose_straw:
    colour: "#b0965c"
    size_m: 0.9
    px: 128
    layers: [{kind: strokes, colours: ["#755c30", "#dbc68f"], size_m: [0.2, 0.007], count: 1500, angle_deg: [-25, 25], shadow: 0.4}]
  down: {colour: "#d6d2c7", layers: [{kind: noise, colours: ["#7a7266"], size_m: [0.05, 0.05], cover: 0.3}]}

  # People and machinery
  overalls:
    colour: "#e0e0e0"
    px: 128
    tints: ["#2f4a80", "#27334f", "#3d5c45", "#55595e", "#ffffff", "#a9c4e0", "#a8402f"]
    layers:
      - {kind: noise, colours: ["#7d7d7d"], size_m: [0.16, 0.035], cover: 0.3, detail: 0.5, opacity: 0.55}  # creases
      - *dirt
  skin: {colour: "#dba88c", px: 16, brightness: [0.25, 1.05]}
  hair: {colour: "#ffffff", px: 16, tints: ["#2b2420", "#4d3826", "#8a8378", "#2f4a80", "#d9d9d9"]}  # or a cap
  rubber: {colour: "#262927", layers: [*dirt]}
  machine_paint: {colour: "#e6e6e6", px: 128, tints: ["#d9a521", "#b5332a", "#3d7a3d", "#d96b21", "#d9d9d9"], layers: *soiled}
