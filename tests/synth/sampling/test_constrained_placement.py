import math

import numpy as np
import pytest
from scipy.spatial import KDTree

import synth
from synth.errors import InputError
from synth.labels.annotator import transform_to_world
from synth.sampling.scene_sampler import annotate_scene
from tests.simple_scenes import sample_scenes

# A capsule on one leg, with a thin snout whose tip is 0.9 m ahead of its centre and 0.6 m above the ground.
SPECIES_YAML = """\
name: beast
label: beast
length_m: 1.4
cell_m: 0.06
coat_px: 128
bones: {trunk: {at: [0, 0, 0.6], to: [0.4, 0, 0.6]}}
flesh:
  log: {bone: trunk, part: body, at: [-0.3, 0, 0.6], to: [0.3, 0, 0.6], radius_m: 0.2}
  stump: {bone: trunk, part: body, at: [0, 0, 0.1], to: [0, 0, 0.5], radius_m: 0.1}
  snout: {bone: trunk, part: body, at: [0.3, 0, 0.6], to: [0.83, 0, 0.6], radius_m: 0.07}
keypoints: {nose: {bone: trunk, at: [0.9, 0, 0.6]}, rump: {bone: trunk, at: [-0.5, 0, 0.6]}}
colours: {hide: "#808080"}
markings: {plain: [{colour: hide}]}
coats: {plain: {markings: plain}}
postures:
  idle: {variants: 3}
  feeding: {variants: 3, station: {name: feed, keypoint: nose}}
  hung: {variants: 3, station: {name: hook, keypoint: [nose, rump], hangs: true, contact_m: 0.25}}
  sniffing: {variants: 3, partner: {posture: idle, keypoint: nose, meets: rump, facing_deg: FACING}}
"""
# Each row lies on the x axis. The fence's gaps are 0.3 m wide, about x = -0.2 and 0.2.
ENVIRONMENT_YAML = """\
length_m: 12
width_m: 12
focus_margin_m: 6
ground: earth
materials: {earth: {colour: "#808080", px: 16}}
lighting: {sun: {sun: {}}, lamps: {night: true, lamps: {}}}
placements: [{prop: PROP, where: row, every_m: 0.8, length_m: 1000}]
props:
  fence:
    parts: [{shape: box, material: earth, size_m: [0.1, 0.06, 1],
             at_m: [-0.4, 0, 0], copies: 3, step_m: [0.4, 0, 0]}]
    stations: [{name: feed, at_m: FEED, facing_deg: 90, keep_off_m: 1}]
  line:
    parts: [{shape: tube, material: earth, path_m: [[0, 0, 2], [0, 0, 2.5]], radius_m: 0.01}]
    stations: [{name: hook, at_m: [0, 0, 2], facing_deg: -90, room_m: [0, 0, 0]}]
"""
RECIPE_YAML = """\
place: pen.yaml
image: {width: 96, height: 96}
animals: {species: beast.yaml, count: 4, scale: 1, postures: idle}
camera: {mount: {height_m: 4, tilt_deg: 50}, pitch: 0, focal_mm: 24}
"""


@pytest.fixture
def check_recipe(tmp_path):
    def check_recipe(
        settings, prop="fence", feed_point="[0.2, 0.25, 0.6]", facing="0", species_yaml=SPECIES_YAML
    ):
        (tmp_path / "beast.yaml").write_text(species_yaml.replace("FACING", facing))
        (tmp_path / "pen.yaml").write_text(ENVIRONMENT_YAML.replace("PROP", prop).replace("FEED", feed_point))
        (tmp_path / "recipe.yaml").write_text(RECIPE_YAML)
        return synth.check(tmp_path / "recipe.yaml", settings)

    return check_recipe


@pytest.fixture
def make_scenes(check_recipe):
    def make_scenes(settings, count=4, **files):
        return list(sample_scenes(check_recipe(settings, **files), count))

    return make_scenes


def list_animals(scenes, posture=None):
    animals = [animal for scene in scenes for animal in scene.flock.animals]
    return [animal for animal in animals if posture in (None, animal.attributes["posture"])]


def get_world_vertices(animal):
    return transform_to_world(animal.instance.mesh.vertices, animal.instance)


def test_snout_passes_between_bars_and_body_stays_behind_them(make_scenes):
    feeding = list_animals(make_scenes({"animals.postures": "feeding", "camera.aim.at": "feed"}))
    assert len(feeding) == 16
    for x, y, z in (get_world_vertices(animal).T for animal in feeding):
        assert y.max() == pytest.approx(0.25, abs=0.02)
        assert z.min() == pytest.approx(0, abs=0.005)
        assert np.ptp(x[np.abs(y) < 0.05]) < 0.2


@pytest.mark.parametrize(
    "feed_point",
    ["[0, 0.25, 0.6]", "[0.2, 0.7, 0.6]", "[0.2, 0.25, 0.3]"],
    ids=["behind a bar", "too far in for the shoulders", "too low"],
)
def test_unreachable_station_is_never_occupied(make_scenes, feed_point):
    scenes = make_scenes(
        {"animals.postures": {"feeding": 9, "idle": 1}, "camera.aim.at": "feed"}, feed_point=feed_point
    )
    assert len(list_animals(scenes, "idle")) == len(list_animals(scenes)) == 16


def test_missing_station_without_substitute_reports_the_shortfall(make_scenes):
    (scene,) = make_scenes({"animals.postures": "feeding"}, count=1, prop="line")
    assert (annotate_scene(scene).metrics["placed"], annotate_scene(scene).metrics["shortfall"]) == (0, 4)


def test_posture_with_optional_station_is_kept_without_it(make_scenes):
    species_yaml = SPECIES_YAML.replace("keypoint: nose}", "keypoint: nose, optional: true}")
    scenes = make_scenes({"animals.postures": "feeding"}, prop="line", species_yaml=species_yaml)
    assert len(list_animals(scenes, "feeding")) == 16


def test_other_animals_respect_the_station_exclusion_radius(make_scenes):
    idle = list_animals(make_scenes({"animals.count": 12, "camera.aim.at": "feed"}))
    x, y, _ = np.concatenate([get_world_vertices(animal) for animal in idle]).T
    assert 0.85 < np.abs(y[np.abs(x) < 3.5] - 0.25).min() < 1.5


def test_hanging_bodies_occupy_adjacent_stations_and_are_not_floating(make_scenes):
    aim = {"at": "hook", "side_deg": [0, 10]}
    camera = {"aim": aim, "animal_span": 0.5, "mount": {"tilt_deg": 0}}
    settings = {"animals.postures": "hung", "animals.clustering": 1, "camera": camera}
    for scene in make_scenes(settings, prop="line"):
        meshes = [get_world_vertices(animal) for animal in scene.flock.animals]
        centres = np.array([(vertices.min(0) + vertices.max(0)) / 2 for vertices in meshes])
        assert np.diff(np.sort(centres[:, 0])) == pytest.approx(0.8, abs=0.02)
        assert [vertices[:, 2].min() for vertices in meshes] == pytest.approx([1.4] * 4, abs=0.02)
        assert scene.flock.floating_m == 0
        x, y, z = scene.viewpoint.view.position - centres[0]
        assert (abs(x / y) < math.tan(math.radians(12)), y < 0, abs(z) < 0.02) == (True, True, True)


def test_partners_touch_at_their_keypoints_and_have_their_own_classes(make_scenes):
    classes = {"nosy": "sniffing", "calm": "idle"}
    for scene in make_scenes({"animals.postures": "sniffing", "behaviours": classes}):
        animals = scene.flock.animals
        assert [animal.category for animal in animals] == ["nosy", "calm", "nosy", "calm"]
        assert scene.flock.interpenetration_m == 0
        for initiator, partner in (animals[:2], animals[2:]):
            assert KDTree(get_world_vertices(initiator)).query(get_world_vertices(partner))[0].min() < 0.04


def test_intersecting_partners_are_not_placed(make_scenes):
    assert not list_animals(make_scenes({"animals.postures": "sniffing"}, facing="170"))


def compute_camera_space_headings(scenes):
    """Return the (n, 3) forward vectors of all animals, in the axes of their scenes' cameras."""
    pairs = [(scene.scene.camera, animal.instance) for scene in scenes for animal in scene.flock.animals]
    return np.array([camera.rotation @ instance.transform[:3, 0] for camera, instance in pairs])


def test_side_on_turns_animals_into_profile(make_scenes):
    def compute_mean_lateral_component(probability):
        settings = {"animals.side_on": probability, "animals.alignment": 0, "animals.clustering": 0}
        return np.abs(compute_camera_space_headings(make_scenes(settings, count=15))[:, 0]).mean()

    assert compute_mean_lateral_component(1) > 0.75 > compute_mean_lateral_component(0)


def test_curious_turns_animals_towards_the_camera(make_scenes):
    scenes = make_scenes({"animals.curious": 1, "animals.alignment": 0, "animals.clustering": 0}, count=8)
    assert np.mean(compute_camera_space_headings(scenes)[:, 2] < 0) > 0.9


def test_farthest_extends_the_depth_range_behind_the_framed_animal(make_scenes):
    def iter_second_depth_ratios(farthest):
        camera = {"camera.animal_span": 0.5, "camera.mount.tilt_deg": 0, "camera.farthest": farthest}
        for scene in make_scenes(camera | {"animals.count": 2, "animals.clustering": 0}, count=15):
            pinhole, second = scene.scene.camera, scene.flock.animals[-1].instance.transform[:3, 3]
            yield pinhole.rotation[2] @ (second - pinhole.position) / scene.viewpoint.distance_m

    near, far = (np.percentile([*iter_second_depth_ratios(farthest)], 75) for farthest in (1.1, 4))
    assert near < 1.4 < far


def test_unreachable_reach_target_is_rejected(make_scenes):
    reach = "reach: {keypoint: nose, onto: body, move: {trunk.yaw: [0, 1]}}"
    species_yaml = SPECIES_YAML.replace("at: [0.9, 0, 0.6]", "at: [1.2, 0, 0.6]")
    with pytest.raises(InputError, match="does not bring nose onto body"):
        make_scenes(
            {}, species_yaml=species_yaml.replace("idle: {variants: 3}", f"idle: {{variants: 3, {reach}}}")
        )


def test_light_period_selects_day_night_or_infrared_lighting(make_scenes):
    day, night, infrared = (
        make_scenes({"light.period": period}, count=1)[0] for period in ("day", "night", "infrared")
    )
    assert {type(light).__name__ for light in day.scene.lights} == {"SunLight"}
    assert {type(light).__name__ for light in night.scene.lights} == {"PointLight"}
    (lamp,) = infrared.scene.lights
    assert math.dist(lamp.position, infrared.scene.camera.position) < 0.2
    metrics = [annotate_scene(scene).metrics for scene in (day, night, infrared)]
    assert [(values["night"], values["infrared"]) for values in metrics] == [(0, 0), (1, 0), (1, 1)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"camera.aim.at": "fed"}, "no station fed. It has: feed, hook"),
        ({"light.period": "dusk"}, "Choose from: day, night, infrared"),
        ({"behaviours": {"rest": "idel"}}, "Did you mean idle?"),
        ({"behaviours": {"rest": "idle", "wait": "idle"}}, "idle is already in rest"),
        ({"behaviours": {"": "idle"}}, "a name of 1 to 80 characters"),
        ({"behaviours": {"eat": "feeding"}}, "idle can be sampled but has no class"),
        ({"behaviours": {"nosy": "sniffing"}, "animals.postures": "sniffing"}, "idle can be sampled"),
        (
            {"coverage": [{"name": "a", "of": "animals", "when": {"class": "x"}, "at_least": 0.1}]},
            "no class x",
        ),
    ],
)
def test_recipe_with_invalid_station_or_behaviour_is_rejected(check_recipe, settings, message):
    with pytest.raises(InputError, match=message):
        check_recipe(settings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name: feed", "name: hay", "feeding needs a station hay, which the place lacks"),
        ("meets: rump", "meets: romp", "beast.yaml:19: .* Did you mean rump?"),
        ("posture: idle", "posture: hung", "hung, which has conflicting requirements"),
    ],
)
def test_posture_with_unsatisfiable_contact_is_rejected(check_recipe, old, new, message):
    with pytest.raises(InputError, match=message):
        check_recipe({"animals.postures": "feeding"}, species_yaml=SPECIES_YAML.replace(old, new))
