"""`animals.distractors` appear among the animals, without labels."""

import pytest

from synth import check
from synth.errors import InputError
from synth.pipeline.job import create_job
from synth.randomness import RandomStreams
from synth.sampling.parameters import sample_parameters
from synth.sampling.scene_sampler import SceneSampler, annotate_scene

DUCKS = {"animals.distractors": "white_duck", "animals.distractor_count": 2}


def sample_annotated_scene(settings):
    checked = check("landes_dense", {"image.width": 96, "image.height": 64} | settings)
    streams = RandomStreams(0, 0)
    sampler = SceneSampler(checked.mix, checked.place)
    return annotate_scene(sampler.sample_scene(sample_parameters(checked.recipe, streams), "val", streams))


@pytest.mark.parametrize("count", [0, 3])
def test_distractors_are_props_and_not_counted(count):
    annotated = sample_annotated_scene(DUCKS | {"animals.count": count})
    instances = annotated.sampled_scene.scene.instances
    assert [item.index for item in instances if item.mesh.key.startswith("white_duck")] == [0, 0]
    assert [animal.category for animal in annotated.labels.annotations] == ["goose"] * count
    assert (annotated.metrics["placed"], annotated.metrics["shortfall"]) == (count, 0)


def test_at_trough_counts_only_labelled_animals():
    settings = DUCKS | {"animals.at_trough": 1, "animals.distractor_count": 4}
    assert sample_annotated_scene(settings | {"animals.count": 0}).metrics["at_trough"] == 0
    assert sample_annotated_scene(settings | {"animals.count": 1}).metrics["at_trough"] == 1


def test_fingerprint_has_the_content_of_a_distractor_but_not_its_path(tmp_path):
    def create_duck_job(name, length_m):
        (tmp_path / f"{name}.yaml").write_text(f"extends: white_duck\nlength_m: {length_m}")
        (tmp_path / "farm.yaml").write_text(f"extends: landes_dense\nanimals.distractors: {{{name}: 1}}")
        return create_job(check(tmp_path / "farm.yaml"))

    job = create_duck_job("duck", 0.5)
    assert [category.name for category in job.categories] == ["goose"]
    assert create_duck_job("moved", 0.5).fingerprint_parts == job.fingerprint_parts
    assert create_duck_job("duck", 0.6).fingerprint_parts != job.fingerprint_parts


def test_inherited_distractor_is_dropped_when_it_becomes_a_labelled_species(tmp_path):
    (tmp_path / "farm.yaml").write_text("extends: landes_dense\nanimals.distractors: white_duck")
    checked = check(tmp_path / "farm.yaml", {"animals.species": "white_duck"})
    assert (checked.recipe.animals.distractors, checked.mix.distractors) == (None, None)
    assert "animals.distractors is not inherited: animals.species labels white_duck." in checked.switched_off


@pytest.mark.parametrize(
    ("recipe_name", "settings", "expected"),
    [
        ("landes_dense", {"animals.distractors": "white_duk"}, "Did you mean white_duck?"),
        ("landes_dense", {"animals.distractors": "wild_goose"}, "`label` of a labelled species"),
        ("landes_dense", {"animals.distractors": "broiler_carcass"}, "posture without a station"),
        ("landes_dense", {"animals.distractor_count": 3}, "no effect without animals.distractors"),
        ("landes_dense", DUCKS | {"animals.distractor_count": 0}, "without animals.distractor_count"),
        ("landes_passage", {"animals.distractors": "white_duck"}, "no effect on video"),
    ],
)
def test_invalid_distractors_give_one_error(recipe_name, settings, expected):
    with pytest.raises(InputError, match=r"^--set [^\n]*$") as error:
        check(recipe_name, settings)
    assert expected in str(error.value)
