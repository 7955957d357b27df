# Adult cattle as they are handled in a chute, many of them zebu: dusty, branded, with heads high or low.
extends: pasture_cattle
name: chute_cattle

postures.walking: {variants: 120}

gait:
  speed_m_s: [0.9, 1.6]
  carriage:
    head: {neck1.pitch: [38, 18, 2, -14], head.pitch: [-4, -10, -14, -6]}
    bend: {chest.yaw: [-3, 3], rump.yaw: [4, -4]}
  sways:
    look: {period_s: [3, 8], move: {neck*.yaw: [-6, 6], head.yaw: [-22, 22]}}
    nod: {period_s: [3, 7], move: {neck1.pitch: [-12, 14], head.pitch: [-16, 12]}}
    swish: {period_s: [1.2, 3], move: {tail1.roll: [-16, 16], tail2.roll: [-18, 18]}}
    tail_lift: {period_s: [4, 9], move: {tail1.pitch: [-4, 0, 22]}}
    ears: {period_s: [1.5, 4], move: {ear.yaw: [-24, 24]}}

colours.dust: ["#8a7a5e", "#b58a5c", "#c98f6b", "#d4a08c"]

markings.weathering:
  - {colour: glint, pattern: ridges, cover: 0.3, blur: 0.7, strength: [0.02, 0.2]}
  - {colour: dust, pattern: blotches, size_m: [0.4, 1.1], cover: [0.2, 0.6], blur: 1.4, jagged: 0.3, strength: [0.1, 0.6], chance: 0.6}
  - {colour: points, pattern: streaks, size_m: [0.04, 0.14], aspect: [0.3, 4], cover: [0.05, 0.2], blur: 0.6, jagged: 0.8, strength: [0.05, 0.3], chance: 0.5}
  - {colour: points, parts: [trunk], inside: [{at: [0.5, 0, 1.45], to: [-0.8, 0, 1.45], radius_m: 0.035}], soft_m: 0.04, ragged_m: 0.01, strength: [0.15, 0.6], chance: 0.4}  # a dorsal stripe
  - {colour: dirt, pattern: blotches, size_m: [0.04, 0.2], cover: [0.1, 0.5], blur: 0.6, jagged: 0.8, strength: [0.3, 0.8], chance: 0.6,
     inside: [{at: [-0.85, 0.08, 1.3], radius_m: 0.22}], soft_m: 0.2}  # dung on the rump
  - {colour: points, pattern: rims, size_m: [0.06, 0.1], strength: [0.3, 0.7], inside: [{at: [-0.6, 0.22, 1.3], radius_m: 0.08}], chance: 0.3}  # a brand
markings.smooth:
  - {colour: patch}
  - {colour: points, pattern: blotches, size_m: [0.5, 1], cover: 0.35, blur: 1.8, strength: [0, 0.35]}
  - {colour: points, pattern: hollows, cover: 0.25, blur: 1, strength: [0.05, 0.35]}
  - {colour: points, parts: [trunk], pattern: streaks, size_m: [0.09, 0.13], aspect: [7, 12], cover: 0.4, blur: 1.2, strength: [0.05, 0.4],
     inside: [{at: [0.3, 0.25, 1.15], to: [-0.05, 0.3, 1.15], radius_m: 0.2}], soft_m: 0.15}  # ribs

coats:
  longhorn: {share: 0}
  highland: {share: 0}
  pied_calf: {share: 0}
  brown_calf: {share: 0}
  zebu: {share: 10}
  white_zebu: &zebu
    share: 24
    gloss: 0.004
    roughness: 0.45
    hide: [beef_*, "*_horn", ear_tag, "*_teat"]
    colours: {patch: ["#cfc6b8", "#e0dbd2", "#e8dcd4", "#eeeae4"], points: ["#6b6560", "#94806b"], nose: "#262324", ear_lining: "#b3907c"}
    build:
      lean: {udder.size: 0.5, belly.width: [0.8, 0.98], trunk.width: [0.9, 1], neck*.width: [0.8, 1.05], neck*.length: [1.2, 1], head.width: 0.9}
      long_ears: {ear.length: [1.1, 1.5], ear.roll: [10, -35]}
      horns: {horn.roll: [20, 55], horn.pitch: -30, horn.length: [0.6, 1.5]}
    markings: [smooth, horns, weathering, bare_parts, dirt]
  horned_zebu:
    <<: *zebu
    share: 12
    hide: [beef_*, long_horn, ear_tag, "*_teat"]
    colours: {patch: ["#8f8b87", "#c2b8a8", "#dcc6a4", "#e6e1d8"], points: "#57524d", nose: "#262324"}
  red_zebu:
    <<: *zebu
    share: 8
    colours: {patch: ["#5c2e19", "#9a5426", "#c29159", "#d1b083"], points: "#3d2a1e", nose: "#262324"}
