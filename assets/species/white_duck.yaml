# The white Pekin duck: the example of docs/species.md.
extends: landes_goose
name: white_duck
label: duck
length_m: 0.48

build.size: {trunk.size: [0.66, 0.78]}
build.neck: {neck*.length: [0.66, 0.84], neck*.width: 1.08, neck*.depth: 1.08, head.size: 1.16}
build.bill: {bill.length: [1.05, 1.18], bill.width: 1.12}
build.tail: {tail.pitch: [6, 24], wingtip.length: 0.7, wingtip.pitch: [-2, 6]}
build.fat: {trunk.width: [1.05, 1.22], belly.depth: 0.85}
build.wings: {arm.size: 0.8}
build.legs: {leg.length: [0.62, 0.75], shank.length: [0.7, 0.8], shank.width: 1.15}
parts:
  bill: {tube: {radii_m: [[0.014, 0.022], [0.0135, 0.016], [0.0135, 0.01], [0.0145, 0.0075], [0.013, 0.006], [0.007, 0.003]]}}  # flat, and broadest near the tip

colours.cream: ["#dbcda0", "#ddd6c0"]
colours.bill: ["#e58f3c", "#e8a466", "#dba98e"]
markings.white_plumage:
  - {colour: white}
  - {colour: cream, pattern: blotches, size_m: 0.3, cover: 0.5, blur: 2, strength: [0.1, 0.6]}
  - {colour: cream, parts: [head, neck], beyond: [{at: [0, 0, 0.4], towards: [0, 0, 1]}], soft_m: 0.1, strength: [0.2, 0.9]}
  - {colour: white, parts: [trunk, "*_wing"], pattern: shingles, size_m: [0.015, 0.03], growth: 4, relief: [0.08, 0.25], strength: 0.4}
  - {colour: white, parts: ["*_primaries", "*_tertials", open_secondaries, tail], pattern: rims, relief: [0.15, 0.35]}
  - {colour: dirt, parts: [trunk, folded_*], pattern: streaks, size_m: [0.04, 0.09], aspect: 0.2, blur: 1.2, strength: [0.05, 0.3]}

coats:
  grey: null
  pale: null
  pied: null
  white: {markings: [white_plumage, bare_parts, dirt]}
