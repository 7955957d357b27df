# The Holstein, in the postures that the behaviours of holstein_behavior call for. See docs/gallery.md.
extends: holstein
name: holstein_behaving

keypoints:
  tongue: {bone: tongue, at: [1.665, 0, 1.074], depth_m: 0.02, joins: muzzle}
  chest: {bone: chest, at: [0.42, 0, 0.67], depth_m: 0.05, joins: withers}

colours.tongue: ["#d67f84", "#e3989a"]

postures:
  grazing: null  # a low head means eating, drinking or limping here
  lying: {station: {name: stall, keypoint: back, optional: true}}
  standing:  # square on four legs, head up
    variants: 24
    moves:
      carriage: &head_up {neck1.pitch: [8, -14], neck2.pitch: [0, -6], head.pitch: [2, -12]}
      look: {chest.yaw: [-4, 4], neck*.yaw: [-11, -4, 0, 4, 11], head.yaw: [-18, -6, 0, 6, 18]}
      fore_stance: &fore_stance {shoulder_left.pitch: [-3, 3], shoulder_right.pitch: [3, -3], forehoof_left.pitch: [3, -3], forehoof_right.pitch: [-3, 3]}
      hind_stance: &hind_stance {thigh_left.pitch: [-5, 2], thigh_right.pitch: [2, -5], hindhoof_left.pitch: [5, -2], hindhoof_right.pitch: [-2, 5]}
      swish: &swish {tail1.roll: [-12, -2, 0, 2, 12], tail2.roll: [-16, -3, 0, 3, 16], tail3.roll: [-24, -4, 0, 4, 24]}
  walking:  # the parts of the stride in which the legs are far apart and a foreleg swings
    variants: 24
    either_side: true
    moves:
      carriage: {neck1.pitch: [14, -4], head.pitch: [-2, -14]}
      turn: {chest.yaw: [-6, 6], rump.yaw: [5, -5], neck*.yaw: [-5, 5]}
      stride:
        thigh_left.pitch: [-23, -19, -16]
        hindshank_left.pitch: [4, 0, 0]
        hindhoof_left.pitch: [19, 19, 16]
        thigh_right.pitch: [12, 16, 15]
        gaskin_right.pitch: [0, 2, 8]
        hindshank_right.pitch: [2, 0, -6]
        hindhoof_right.pitch: [-12, -8, 12]
        shoulder_left.pitch: [-17, -19, -22]
        forearm_left.pitch: [-34, -26, -16]
        foreshank_left.pitch: [75, 55, 32]
        forehoof_left.pitch: [25, 18, 20]
        shoulder_right.pitch: [12, 14, 17]
        forehoof_right.pitch: [-12, -14, -15]
      swish: *swish
  limping:  # a hind foot bent under and dragged, the back arched, the body tilted and the head low
    variants: 18
    either_side: true
    sink: &planted [0.01, 0.018]
    moves:
      arch: {chest.pitch: [14, 19], shoulder.pitch: [-14, -19], rump.pitch: [-17, -22], thigh.pitch: [17, 22], tail1.pitch: [14, 18]}
      tilt: {trunk.roll: [-7, -11], shoulder_left.roll: [7, 11], shoulder_right.roll: [-7, -11], thigh_right.roll: [-7, -11], thigh_left.roll: [9, 15], shoulder_left.length: [0.94, 0.9], shoulder_right.length: [1.05, 1.08]}
      carriage: {neck1.pitch: [18, 28], neck2.pitch: [2, 6], head.pitch: [4, 18]}
      drag: {hindshank_left.pitch: [-4, 6], hindhoof_left.pitch: [68, 84], hindhoof_left.length: 1.25}
      prop: {thigh_right.pitch: [-14, -8], hindhoof_right.pitch: [14, 8]}
      short_step: {shoulder_left.pitch: [-7, 5], shoulder_right.pitch: [5, -7]}
    reach: {keypoint: hind_hoof_left, height_m: 0.07, move: {thigh_left.pitch: [24, 14, 4], gaskin_left.length: [1, 1.14, 1.16], hindshank_left.length: [1, 1.14, 1.16]}}
  eating:
    variants: 18
    sink: *planted
    station: {name: feed, keypoint: muzzle, contact_m: 0.22}
    moves:
      stoop: {chest.pitch: 4, shoulder.pitch: -4, shoulder.length: 0.94, head.pitch: [-6, 10], neck*.length: 1.3}
      sweep: {neck3.yaw: [-8, 8], head.yaw: [-14, 14]}
      fore_stance: *fore_stance
      hind_stance: *hind_stance
      swish: *swish
    reach: {keypoint: muzzle, height_m: [0.24, 0.3], move: {neck1.pitch: [20, 56], neck2.pitch: [2, 12]}}
  drinking:
    variants: 18
    sink: *planted
    station: {name: water, keypoint: muzzle, contact_m: 0.16}
    moves:
      stretch: {neck*.length: 1.15, head.pitch: [6, 20]}
      sweep: {neck*.yaw: [-5, 5]}
      fore_stance: *fore_stance
      hind_stance: *hind_stance
      swish: *swish
    reach: {keypoint: muzzle, height_m: 0.62, move: {neck1.pitch: [5, 45], neck2.pitch: [0, 10]}}
  grooming:  # leaning into the brush
    variants: 18
    sink: *planted
    station: {name: brush, keypoint: flank_left, contact_m: 0.62}
    moves:
      lean: {trunk.roll: [-5, -1], shoulder.roll: 2, thigh.roll: 2}
      carriage: {neck1.pitch: [16, -16], head.pitch: [4, -24]}
      look: {neck*.yaw: [-9, 6]}
      fore_stance: *fore_stance
      hind_stance: *hind_stance
      swish: *swish
  licking_itself:
    variants: 18
    either_side: true
    sink: *planted
    moves:
      tongue: &tongue_out {tongue.length: [2.5, 2.8], tongue.width: 1.45, tongue.depth: 2, jaw.pitch: 14, tongue.pitch: -2}
      curl: {chest.yaw: [16, 22], rump.yaw: -12, neck*.length: 1.3, neck1.yaw: 40, neck2.yaw: 48}
      height: {neck1.pitch: [4, -6], head.pitch: [-20, -28]}
      fore_stance: *fore_stance
      hind_stance: *hind_stance
      swish: *swish
    reach: {keypoint: tongue, onto: [trunk, foreleg], move: {neck3.yaw: [24, 62], head.yaw: [24, 72]}}
  licking_another:
    variants: 12
    sink: *planted
    partner: {posture: standing, keypoint: tongue, meets: flank_left, facing_deg: [50, 130], room_m: 0.12, contact_m: 0.14}
    moves:
      tongue: *tongue_out
      stretch: {neck*.length: 1.12, head.pitch: [-32, -20], neck*.yaw: [-4, 4]}
      fore_stance: *fore_stance
      hind_stance: *hind_stance
      swish: *swish
    reach: {keypoint: tongue, height_m: [1.02, 1.08], move: {neck1.pitch: [-5, 40]}}
  mounting:  # reared, with the chest on the other's rump and a foreleg down each of her sides
    variants: 12
    sink: *planted
    partner: {posture: mounted, keypoint: chest, meets: tail_base, facing_deg: [-5, 5], room_m: 0.06, contact_m: 0.5}
    moves:
      rear: {trunk.pitch: [-36, -40], rump.pitch: -4, thigh.pitch: [30, 34], gaskin.pitch: 6, hindhoof.pitch: 4, thigh.roll: 4, tail1.pitch: [35, 60]}
      clasp: {shoulder.pitch: [8, 18], shoulder.roll: 30, forearm.pitch: -8, forearm.roll: -6, foreshank.pitch: [30, 60], foreshank.roll: -14, forehoof.pitch: 25}
      carriage: {neck1.pitch: [24, 42], neck2.pitch: [4, 12], head.pitch: [-10, 10]}
      look: {neck*.yaw: [-6, 6]}
  mounted:
    variants: 12
    sink: *planted
    partner: {posture: mounting, keypoint: tail_base, meets: chest, facing_deg: [-5, 5], room_m: 0.06, contact_m: 0.5}
    moves:
      carriage: {neck1.pitch: [22, -4], head.pitch: [8, -10]}
      brace: {shoulder.pitch: [-8, -2], forehoof.pitch: [8, 2], thigh.roll: 3}
      look: {neck*.yaw: [-7, 7]}
  sniffing:  # two of these meet nose to nose, necks stretched and mouths shut
    variants: 12
    sink: *planted
    partner: {posture: sniffing, keypoint: muzzle, meets: muzzle, facing_deg: [135, 225], room_m: 0.05, contact_m: 0.13}
    moves:
      stretch: {neck*.length: 1.18, head.pitch: [-34, -22], neck*.yaw: [-4, 4]}
      tail: {tail1.pitch: [10, 55], tail2.pitch: [0, -25], tail3.pitch: [-8, -25]}
      fore_stance: *fore_stance
      hind_stance: *hind_stance
    reach: {keypoint: muzzle, height_m: 1.2, move: {neck1.pitch: [-15, 30]}}
