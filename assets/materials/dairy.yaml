# Floors, feed and fittings of a dairy farm. docs/places.md explains the settings.
materials:
  yard_earth:
    mapping: floor
    size_m: 5
    px: 512
    colour: "#857259"
    tints: ["#ffffff", "#fff5e8", "#d6dce6"]
    brightness: [0.6, 1.5]
    soiled: [0, 0.3]
    layers:
      - {kind: noise, colours: ["#5e4f3c", "#a39175"], size_m: [0.6, 0.6], cover: 0.8, detail: 0.92}
      - &hoof_prints {kind: spots, colours: ["#5a4c3a", "#8f7e64"], size_m: [0.13, 0.1], count: 1400, shadow: 0.35, opacity: 0.45}
      - {kind: strokes, colours: ["#6b5a38", "#b5a171"], size_m: [0.16, 0.008], count: 500, shadow: 0.3, opacity: 0.7}
      - &dung {kind: noise, colours: ["#332b1c", "#4d4229"], size_m: [0.3, 0.3], cover: 0.04, softness: 0.6, detail: 0.8, opacity: 0.85}
    stain: &wet_patches
      size_m: 19
      px: 256
      layers:
        - {kind: noise, colours: ["#c4bcae", "#aba59a"], size_m: [4, 4], detail: 0.88}
        - {kind: noise, colours: ["#7d7363"], size_m: [4, 3], cover: 0.16, softness: 1, detail: 0.85}
  grooved_concrete:
    mapping: floor
    size_m: 3.6
    px: 512
    colour: "#82807b"
    tints: ["#ffffff", "#e8efff", "#fff2de"]
    brightness: [0.9, 1.8]
    wet: [0.15, 0.8]
    soiled: [0.05, 0.5]
    layers:
      - {kind: noise, colours: ["#66635c", "#989794"], size_m: [0.5, 0.5], cover: 0.8, detail: 0.95}
      - {kind: grid, colours: ["#4a463d"], size_m: [0.12, 0.12], joint_m: [0.018, 0.018], opacity: 0.7, shadow: 0.1}
      - {kind: noise, colours: ["#4a422f", "#6e6449"], size_m: [1.2, 0.6], cover: 0.4, softness: 1.5, detail: 0.93, opacity: 0.8}
      - *dung
    stain: *wet_patches
  bedding:
    mapping: floor
    size_m: 2.6
    px: 256
    colour: "#b0a58f"
    tints: ["#ffffff", "#ffe9c7", "#c9bba8"]
    layers:
      - {kind: noise, colours: ["#8a7f69", "#c7bda8"], size_m: [0.25, 0.25], cover: 0.8, detail: 0.92}
      - {<<: *hoof_prints, colours: ["#857a63", "#bdb39e"], count: 300}
  silage:
    mapping: floor
    size_m: 1.1
    px: 256
    colour: "#6b5f3f"
    tints: ["#ffffff", "#f0f7e8", "#fff0e0"]
    brightness: [0.7, 1.15]
    layers: [{kind: strokes, colours: ["#45412b", "#857655", "#b8aa85"], size_m: [0.09, 0.009], count: 3500, shadow: 0.45}]
  trough_water:
    mapping: floor
    size_m: 1
    px: 64
    colour: "#3f4f52"
    tints: ["#ffffff", "#d6f2e6", "#c9d6e6"]
    layers: [{kind: noise, colours: ["#8a9ca6"], size_m: [0.2, 0.07], cover: 0.25, softness: 1, detail: 0.4, opacity: 0.7}]
    gloss: 0.009  # under 0.01, which would add a Cycles pass
    roughness: 0.3
  bristles:
    size_m: 0.5
    px: 128
    colour: "#f2f2f2"
    tints: ["#f0c419", "#f0c419", "#e8731f", "#d63a2b", "#3d7dd1", "#4da64d"]
    layers: [{kind: strokes, colours: ["#595959", "#bfbfbf"], size_m: [0.1, 0.006], count: 500, angle_deg: [-12, 12], opacity: 0.7}]
  overexposed_ground:  # bright instead of emissive, so that it darkens at night
    mapping: floor
    size_m: 20
    colour: "#f5f5ee"
    brightness: [0.9, 1.6]
    layers: [{kind: noise, colours: ["#a3b88c"], size_m: [5, 5], cover: 0.3, opacity: 0.7}]
  night_sky:  # black where a camera sees it, and lit overhead for the light that the ground throws back
    size_m: 180
    colour: "#14161f"
    layers: [{kind: fill, colours: ["#ffffff"], fade_m: [125, 104]}]
