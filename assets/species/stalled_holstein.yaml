# Holsteins that lie and stand in stalls, between the dividers and under the neck rail.
extends: holstein
name: stalled_holstein

postures:
  lying:
    variants: 120
    station: {name: bed, keypoint: tail_base, contact_m: 0.1}
    moves.huddle: {trunk.length: [0.8, 0.95], neck*.length: [0.72, 0.95], belly.length: 1.05}
    moves.spread: {trunk.width: [1.05, 1.22], belly.width: [1, 1.1], chest.width: [1.05, 1.2], rump.width: [1.05, 1.18]}
    moves.carriage: {neck1.pitch: [24, 0, -24], neck2.pitch: [6, -4, -8], head.pitch: [4, 22, 10]}
    moves.look:  # at the far end she sleeps with her head on her flank
      neck*.yaw: [-14, -6, -2, 0, 2, 6, 14, 34, 48, 52]
      head.yaw: [-25, -12, -4, 0, 4, 10, 16, 22, 25, 28]
  standing:
    variants: 44
    station: {name: stall_floor, keypoint: withers, contact_m: 0.1}
    moves.carriage: {neck1.pitch: [40, 16], head.pitch: [30, 5]}
    moves.look: {chest.yaw: [-7, 7], neck*.yaw: [-12, -2, 2, 12], head.yaw: [-22, -4, 4, 22]}
  grazing: null

coats:
  mostly_dark: {share: 0.45}
