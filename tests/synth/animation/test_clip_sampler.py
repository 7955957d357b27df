from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest

from synth import check
from synth.datasets.mot import GroundTruthCrossingFinder
from synth.labels.annotator import transform_to_world
from synth.sampling.scene_sampler import annotate_scene

NARROW_VIEW = "camera.hfov_deg=50"  # gives a short lane, with few birds


def collect_tracks(clip, frames):
    """Return the (frame, annotation) pairs of each track ID, and the crossings of the counting line."""
    tracks, finder = defaultdict(list), GroundTruthCrossingFinder(clip.counting_line)
    for frame in frames:
        annotations, _ = clip.annotate_frame(frame)
        finder.add_frame(frame, {annotation.track_id: annotation.amodal_bbox for annotation in annotations})
        for annotation in annotations:
            tracks[annotation.track_id].append((frame, annotation))
    return tracks, finder.list_crossings()


def get_positions(clip, frame):
    animals = clip.get_scene(frame).flock.animals
    return {animal.track_id: animal.instance.transform[:3, 3] for animal in animals}


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("landes_passage", [NARROW_VIEW, "video.flow=dense"]),
        ("saanen_barn", []),
        pytest.param("landes_passage", ["animals.species=pig", "animals.scale=0.8"], marks=pytest.mark.slow),
        pytest.param("landes_passage", ["animals.species=broiler", NARROW_VIEW], marks=pytest.mark.slow),
    ],
)
def test_planted_feet_do_not_slide(start_clip, recipe, settings):
    clip, foot_positions = start_clip(recipe, *settings), defaultdict(list)
    names = check(recipe, settings).species.category.keypoints
    foot_indices = [index for index, name in enumerate(names) if "foot" in name or "hoof" in name]
    for frame in range(45):
        animals = clip.get_scene(frame).flock.animals
        for animal, agent in zip(animals, clip.animator.crowd.agents, strict=True):
            feet = transform_to_world(animal.keypoints[:, :3], animal.instance)[foot_indices]
            assert len(feet) == len(agent.feet)
            for index, position in enumerate(feet):
                foot_positions[animal.track_id, index].append(position)
    paths = [np.array(path) for path in foot_positions.values() if len(path) == 45]
    slips_m, planted_flags = [], []
    for path in paths:
        is_planted = path[:, 2] < path[:, 2].min() + 1e-4
        planted_flags += is_planted.tolist()
        slips_m += np.linalg.norm(np.diff(path, axis=0), axis=1)[is_planted[1:] & is_planted[:-1]].tolist()
    assert 0.45 < np.mean(planted_flags) < 0.9
    assert np.percentile(slips_m, 99) < 0.001
    assert np.median([np.linalg.norm(path[-1] - path[0]) for path in paths]) > 0.2


def test_dense_crowd_does_not_penetrate_itself_or_the_fence(start_clip):
    clip = start_clip("landes_passage", NARROW_VIEW, "video.flow=dense", "video.turns_back=0.1")
    along_m, widths_m = np.transpose(check("landes_passage").place.lane_m)
    spine, spine_gaps_m = np.linspace((-0.12, 0, 0), (0.08, 0, 0), 5), []
    for frame in range(0, 300, 30):
        instances = [animal.instance for animal in clip.get_scene(frame).flock.animals]
        for instance in instances:
            vertices = transform_to_world(instance.mesh.vertices, instance)
            x, y, _ = vertices[vertices[:, 2] < 0.36].T  # below the top rail
            assert (np.abs(y) < np.interp(x, along_m, widths_m) / 2 + 0.06).all()
        spines = [transform_to_world(spine, instance) for instance in instances]
        spine_gaps_m += [np.linalg.norm(a[:, None] - b, axis=2).min() for a, b in combinations(spines, 2)]
    assert 0.18 < min(spine_gaps_m) < 0.28  # a trunk is about 0.26 m wide, so the closest birds just touch


def test_tracks_start_and_end_at_the_image_border(start_clip):
    tracks, crossings = collect_tracks(start_clip("landes_passage", NARROW_VIEW), range(0, 360, 2))
    endpoints = [track[index] for track in tracks.values() for index in (0, -1)]
    truncations = [annotation.truncation for frame, annotation in endpoints if 0 < frame < 358]
    assert len(truncations) > 10 and min(truncations) > 0.7
    assert sum(crossing.direction == "in" for crossing in crossings) > 5


def test_birds_stop_on_the_line_turn_back_and_flap(start_clip):
    behaviour = "video.stops=1", "video.turns_back=0.5", "video.antics_per_minute=30"
    clip = start_clip("landes_passage", NARROW_VIEW, *behaviour, "video.flows.medium=0.15")
    tracks, crossings = collect_tracks(clip, range(0, 1200, 10))
    track_boxes = [[annotation.amodal_bbox for _, annotation in track] for track in tracks.values()]
    lefts_on_line = [
        [left for left, _, width, _ in boxes if 0 < clip.counting_line[0] - left < width]
        for boxes in track_boxes
    ]
    assert any(np.ptp(lefts[i : i + 4]) <= 2 for lefts in lefts_on_line for i in range(len(lefts) - 3))
    assert {crossing.direction for crossing in crossings} == {"in", "out"}
    postures = {annotation.attributes["posture"] for track in tracks.values() for _, annotation in track}
    assert postures == {"alert", "wing_spreading"}


def test_frame_is_independent_of_skipped_frames(start_clip):
    stepped, skipped = start_clip("landes_passage", NARROW_VIEW), start_clip("landes_passage", NARROW_VIEW)
    collect_tracks(stepped, range(20))
    assert stepped.annotate_frame(20) == skipped.annotate_frame(20)


def test_box_only_labels_approximate_full_labels(start_clip):
    clip = start_clip("landes_passage", NARROW_VIEW, "video.flow=dense")
    box_errors_px, visibility_errors = [], []
    for frame in (0, 30, 60):
        approximations = {annotation.track_id: annotation for annotation in clip.annotate_frame(frame)[0]}
        for expected in annotate_scene(clip.get_scene(frame)).labels.annotations:
            if expected.truncation < 0.8:
                actual = approximations[expected.track_id]
                box_errors_px.append(np.abs(np.subtract(actual.amodal_bbox, expected.amodal_bbox)).max())
                visibility_errors.append(abs(actual.visibility - expected.visibility))
                assert actual.truncation == pytest.approx(expected.truncation, abs=0.1)
    assert np.median(box_errors_px) <= 1 and np.percentile(box_errors_px, 90) <= 3  # birds span about 50 px
    assert np.mean(visibility_errors) < 0.04


def test_behaviour_class_matches_walking_speed(start_clip):
    flow = "video.stops=1", "video.flow=sparse", "video.flows.sparse=0.3"
    # Most layouts of this barn have no free lane, and clip 3 finds one in few attempts.
    clip = start_clip("holstein_behavior", *flow, "camera.distortion=0", "checks=[]", clip_index=3)
    speeds = defaultdict(list)
    for frame in range(0, 900, 30):
        previous_positions = get_positions(clip, frame)
        for animal in clip.get_scene(frame + 1).flock.animals:
            if animal.track_id in previous_positions:
                displacement = animal.instance.transform[:3, 3] - previous_positions[animal.track_id]
                speeds[animal.category].append(30 * np.linalg.norm(displacement))
    assert speeds.keys() == {"walk", "stand"}
    assert np.percentile(speeds["stand"], 90) < 0.25 and np.percentile(speeds["walk"], 5) > 0.1
    assert collect_tracks(clip, range(900, 1800, 15))[1]


def test_carcasses_move_with_their_shackles_across_the_line(start_clip):
    clip = start_clip("carcass_line", "video.flow=dense", "animals.defect_rate=0", "animals.postures=whole")
    names = check("carcass_line").species.category.keypoints
    hocks = [names.index("hock_left"), names.index("hock_right")]
    stations = np.array([station.point for station in clip.layout.stations])
    for frame in (0, 7, 40):
        scene = clip.get_scene(frame)
        pairs = zip(scene.props, clip.layout.props, strict=True)
        offsets = (moved.transform[:3, 3] - initial.transform[:3, 3] for moved, initial in pairs)
        offset = max(offsets, key=np.linalg.norm)
        assert scene.flock.animals and bool(frame) == offset.any()
        for animal in scene.flock.animals:
            attachment = transform_to_world(animal.keypoints[hocks, :3], animal.instance).mean(0)
            assert np.linalg.norm(stations + offset - attachment, axis=1).min() < 0.002
    _, crossings = collect_tracks(clip, range(40, 240, 10))
    assert crossings and {crossing.direction for crossing in crossings} == {"in"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flow", "minimum", "maximum"), [("sparse", 0, 0.1), ("medium", 0.1, 0.3), ("dense", 0.3, 1)]
)
@pytest.mark.parametrize("clip_index", range(2))
def test_occlusion_of_each_flow_matches_the_paper(start_clip, flow, minimum, maximum, clip_index):
    settings = f"video.flow={flow}", "image={width: 640, height: 288}"
    clip = start_clip("landes_passage", *settings, clip_index=clip_index)
    metrics = [clip.annotate_frame(frame)[1] for frame in range(0, 1800, 15)]
    occlusions, counts = ([frame[name] for frame in metrics] for name in ("occlusion", "count"))
    assert minimum < np.average(occlusions, weights=counts) < maximum


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("landes_passage", [NARROW_VIEW]),
        ("carcass_line", ["animals.defect_rate=0", "animals.postures=whole"]),
    ],
)
def test_velocity_matches_displacement_between_frames(start_clip, recipe, settings):
    clip = start_clip(recipe, *settings)
    before, animals, after = get_positions(clip, 0), clip.get_scene(1).flock.animals, get_positions(clip, 2)
    animals = [animal for animal in animals if animal.track_id in before.keys() & after.keys()]
    expected = np.mean([(after[animal.track_id] - before[animal.track_id]) * 15 for animal in animals], 0)
    velocity_m_s = np.mean([animal.velocity_m_s for animal in animals], 0)
    assert np.linalg.norm(velocity_m_s - expected) < 0.3 * np.linalg.norm(expected)


def test_unrendered_frames_honour_the_privacy_mask(start_clip):
    clip = start_clip("landes_passage", NARROW_VIEW, "camera.overlay.privacy_masks=1")
    assert clip.annotate_frame(1)[0] == annotate_scene(clip.get_scene(1)).labels.annotations != ()


@pytest.mark.parametrize(
    ("outbound", "direction"), [pytest.param(0, "in", marks=pytest.mark.slow), (1, "out")]
)
def test_tracks_start_and_end_at_the_border_of_a_shaking_view(start_clip, outbound, direction):
    settings = f"video.outbound={outbound}", "video.shake_deg=10", "video.turns_back=0"
    clip = start_clip("landes_passage", NARROW_VIEW, *settings)
    rotations = [clip.get_scene(frame).viewpoint.view.rotation for frame in (0, 1)]
    assert 0 < np.abs(rotations[1] - rotations[0]).max() < 0.05
    tracks, crossings = collect_tracks(clip, range(2, 240, 2))
    endpoints = [track[index] for track in tracks.values() for index in (0, -1)]
    assert min(annotation.truncation for frame, annotation in endpoints if 2 < frame < 238) > 0.6
    assert len(crossings) > 3 and {crossing.direction for crossing in crossings} == {direction}


def test_animals_wider_than_the_lane_still_enter_it(start_clip, tmp_path):
    place = tmp_path / "narrow.yaml"
    place.write_text("extends: goose_passage\nlane_m: [[-12, 0.15], [12, 0.15]]\n")
    clip = start_clip("landes_passage", NARROW_VIEW, f"place={place}")
    assert collect_tracks(clip, range(0, 300, 10))[1]


@pytest.mark.slow
@pytest.mark.parametrize("clip_index", [1, 2])
def test_cattle_longer_than_the_image_cross_once_each(start_clip, clip_index):
    view = "coverage=[]", "camera.mount.height_m=2.2", "camera.hfov_deg=55"
    clip = start_clip("cattle_chute", *view, "video.flow=dense", "video.shake_deg=6", clip_index=clip_index)
    tracks, crossings = collect_tracks(clip, range(0, 900, 3))
    complete = {track_id for track_id, track in tracks.items() if track[0][0] > 0 and track[-1][0] < 870}
    assert len(complete) > 3 and len({crossing.direction for crossing in crossings}) == 1
    assert [crossing.track_id for crossing in crossings if crossing.track_id in complete] == sorted(complete)
    assert any(annotation.amodal_bbox[2] == 320 for track in tracks.values() for _, annotation in track)


def test_animals_longer_than_the_lane_margin_enter_out_of_view(start_clip, monkeypatch):
    monkeypatch.setattr("synth.animation.lanes.MIN_HIDDEN_STEPS", 1)  # as if it were sized for a chick
    tracks, _ = collect_tracks(start_clip("landes_passage", NARROW_VIEW), range(120))
    truncations = [track[0][1].truncation for track in tracks.values() if track[0][0]]
    assert truncations and min(truncations) > 0.9
