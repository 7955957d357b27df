import shutil
from dataclasses import replace

import numpy as np
import pytest

from synth import check, render, verify
from synth.datasets.folder import open_dataset
from synth.datasets.masks import compute_mask_area, compute_mask_box, encode_mask
from synth.datasets.records import format_image_path, read_samples, write_sample
from synth.errors import InputError
from synth.sampling.scene_sampler import annotate_scene
from tests.simple_scenes import sample_scenes

pytestmark = pytest.mark.usefixtures("reuse_workers")

SMALL_SETTINGS = ["image={width: 160, height: 160}", "animals.postures=wings_slack", "coverage=[]"]


def annotate_samples(recipe, settings, count):
    return map(annotate_scene, sample_scenes(check(recipe, settings), count))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    settings = [*SMALL_SETTINGS, "animals.defect_rate=3", "splits={train: 0, val: 1, test: 0}"]
    result = render(
        "carcass_line", tmp_path_factory.mktemp("carcasses"), frames=4, settings=settings, workers=1
    )
    assert not result.failures
    return result.folder


def test_scene_contains_exactly_the_labelled_defects():
    classes = set()
    for annotated in annotate_samples(
        "carcass_line", [*SMALL_SETTINGS, "animals.count=[1, 3]", "animals.defect_rate=2.5"], 10
    ):
        animals = {animal.instance.index: animal for animal in annotated.sampled_scene.flock.animals}
        instances = annotated.sampled_scene.scene.instances
        scene_meshes = {instance.index: instance.mesh for instance in instances if instance.index}
        assert scene_meshes == {index: animal.instance.mesh for index, animal in animals.items()}
        for index, animal in zip(
            annotated.labels.defect_observations, annotated.labels.annotations, strict=True
        ):
            labelled = [defect["type"] for defect in animal.attributes["defects"]]
            assert labelled == [defect.type for defect in animals[index].defects]
            assert animal.category == ("defect" if labelled else "normal")
            assert "faint_defects" not in animal.attributes
            classes.add(animal.category)
    assert classes == {"normal", "defect"}


def test_defects_do_not_change_body_or_position():
    intact, dirty = (
        list(
            annotate_samples(
                "carcass_line", [*SMALL_SETTINGS, "animals.defects=dirt", f"animals.defect_rate={rate}"], 4
            )
        )
        for rate in (0, 6)
    )
    for before, after in zip(intact, dirty, strict=True):
        assert before.labels.annotations[0].keypoints == after.labels.annotations[0].keypoints
        assert before.labels.annotations[0].category == "normal"
    labelled = [
        defect for annotated in dirty for defect in annotated.labels.annotations[0].attributes["defects"]
    ]
    assert {defect["type"] for defect in labelled} == {"dirt"}


def test_any_species_can_define_defects(tmp_path, tiny):
    species = tmp_path / "sore_goose.yaml"
    species.write_text(
        "extends: landes_goose\ndefect_label: hurt\n"
        "defects:\n  sore:\n    parts: neck\n"
        '    patch: {length_m: 0.15, colours: "#aa2222", rim: "#661111", mottle: "#cc5555"}\n'
    )
    settings = [
        *tiny,
        f"animals.species={species}",
        "animals.postures=alert",
        "image={width: 480, height: 480}",
    ]
    assert [category.name for category in check("landes_dense", settings).mix.categories] == ["goose", "hurt"]
    animals = [
        animal
        for annotated in annotate_samples("landes_dense", settings, 2)
        for animal in annotated.labels.annotations
    ]
    outcomes = {(animal.category, bool(animal.attributes["defects"])) for animal in animals}
    assert outcomes == {("goose", False), ("hurt", True)}


def test_defects_appear_in_dataset_files_and_report(dataset):
    loaded = open_dataset(dataset)
    assert [category.name for category in loaded.categories] == ["normal", "defect"]
    animals = [animal for image in loaded.images for animal in image.annotations]
    defects = [defect for animal in animals for defect in animal.attributes["defects"]]
    assert defects and all(set(defect) == {"type", "area", "bbox", "segmentation"} for defect in defects)
    page = (dataset / "report.html").read_text(encoding="utf-8")
    assert 'class="layer defects"' in page
    assert all(f">{defect['type']}</text>" in page for defect in defects)
    assert verify(dataset).ok


def make_defect_outside_animal(animal):
    corner = np.zeros(animal.segmentation["size"], bool)
    corner[-3:, :3] = True
    rle = encode_mask(corner)
    return [
        {"type": "dirt", "area": compute_mask_area(rle), "bbox": compute_mask_box(rle), "segmentation": rle}
    ]


@pytest.mark.parametrize(
    ("make_defects", "detail"),
    [
        (make_defect_outside_animal, "is outside its animal"),
        (lambda animal: [animal.attributes["defects"][0] | {"area": 1}], "does not match its mask"),
        (lambda animal: [{"type": "dirt"}], "has no mask"),
        (lambda animal: [], "both with and without defects"),
    ],
)
def test_verify_reports_invalid_defect_labels(dataset, tmp_path, make_defects, detail):
    directory = shutil.copytree(dataset, tmp_path / "copy")
    sample = next(
        sample for sample in read_samples(directory) if sample.frames[0].annotations[0].category == "defect"
    )
    [frame] = sample.frames
    [animal] = frame.annotations
    frame = replace(
        frame, annotations=(animal, replace(animal, attributes={"defects": make_defects(animal)}))
    )
    jpeg = (directory / format_image_path(sample.split, frame.number)).read_bytes()
    write_sample(directory, replace(sample, frames=(frame,)), [jpeg], {})
    problems = verify(directory).problems
    assert any(problem.fault == "mislabelled" and detail in problem.detail for problem in problems)


@pytest.mark.parametrize(
    ("recipe", "setting", "message"),
    [
        ("carcass_line", "animals.defects=torn_skn", "has no defect torn_skn. Did you mean torn_skin?"),
        ("carcass_line", "coverage=[{name: a, of: animals, when: {defect: drit}, at_least: 0.1}]", "dirt"),
        ("landes_dense", "animals.defects=dirt", "Add `defects` to the species"),
        ("landes_dense", "animals.defects.dirt=2", "no weights of defects to change"),
    ],
)
def test_recipe_with_unknown_defect_is_rejected(recipe, setting, message):
    with pytest.raises(InputError, match=message):
        check(recipe, [setting])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("defects: {dirt: {parts: trnk}}", "Did you mean trunk?"),
        ("defects: {dirt: {parts: null}}", "exactly one of parts and breaks"),
        ("defects: {dirt: {patch: null}}", "would be invisible"),
        (
            "defects: {broken_leg: {breaks: [{at: [0, 0, 0], to: [0, 0, 0], parts: hock, bend_deg: 9}]}}",
            "same point",
        ),
        (
            "defects: {broken_leg: {breaks: [{at: [0, 0, 0], to: [0, 0, 1], parts: hok, bend_deg: 9}]}}",
            "hock",
        ),
        ("defect_label: normal", "the same as `label`"),
    ],
)
def test_invalid_defect_definition_reports_its_line(tmp_path, line, message):
    (tmp_path / "mine.yaml").write_text(f"extends: broiler_carcass\n{line}\n")
    with pytest.raises(InputError, match=rf"mine\.yaml:2: .*{message}"):
        check("carcass_line", [f"animals.species={tmp_path / 'mine.yaml'}"])
