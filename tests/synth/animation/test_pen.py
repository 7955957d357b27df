import numpy as np
import pytest
from scipy.spatial import KDTree

from synth.labels.annotator import transform_to_world
from synth.sampling.camera_pose import points_in_rectangle
from synth.sampling.scene_sampler import annotate_scene

GEESE = "landes_dense", "video.route=pen", "animals.count=12", "animals.postures={alert: 2, lying: 1}"


def get_vertices(clip, frame):
    animals = clip.get_scene(frame).flock.animals
    return {item.track_id: transform_to_world(item.instance.mesh.vertices, item.instance) for item in animals}


@pytest.mark.parametrize(
    "arguments",
    [
        GEESE,
        pytest.param(("pig_pen", "animals.count=16"), marks=pytest.mark.slow),
        pytest.param(("broiler_house", "animals.count=60"), marks=pytest.mark.slow),
    ],
)
def test_animals_wander_inside_the_pen_without_passing_through_each_other(start_clip, arguments):
    clip = start_clip(*arguments)
    pen, initial = clip.animator.crowd, get_vertices(clip, 0)
    length_m = pen.agents[0].length_m
    for frame in range(30, 450, 30):
        vertices = get_vertices(clip, frame)
        assert vertices.keys() == initial.keys()
        centres = {track_id: points[:, :2].mean(0) for track_id, points in vertices.items()}
        for agent in pen.agents:
            others = np.vstack(
                [points for track_id, points in vertices.items() if track_id != agent.track_id]
            )
            assert KDTree(others[::5, :2]).query(centres[agent.track_id])[0] > 0.04 * length_m
            assert points_in_rectangle(centres[agent.track_id], clip.layout.pen_bounds)
    distances_m = {track_id: np.abs(vertices[track_id] - initial[track_id]).mean() for track_id in initial}
    assert pen.resting_animals and not any(distances_m[animal.track_id] for animal in pen.resting_animals)
    assert np.median([distances_m[agent.track_id] for agent in pen.agents]) > 0.2 * length_m


def test_pen_frame_is_independent_of_skipped_frames(start_clip):
    stepped, skipped = start_clip(*GEESE), start_clip(*GEESE)
    for frame in range(0, 60, 7):
        stepped.get_scene(frame)
    assert stepped.annotate_frame(60)[0] == annotate_scene(skipped.get_scene(60)).labels.annotations != ()


def test_empty_pen_has_no_tracks(start_clip):
    assert start_clip(*GEESE, "animals.count=0", "checks=[]").annotate_frame(5)[0] == ()
