import json

import pytest

from synth.datasets.folder import open_dataset, write_dataset

IMAGE, LABELS = "images/train/000000.jpg", "labels/train/000000.txt"
FILES = (IMAGE, LABELS, "annotations/instances_val.json", "records/000001.json", "data.yaml")


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGE_FUNCTIONS = {
    "missing": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-5]),
    "edited": flip_bit,
}


@pytest.fixture
def root(generator):
    generator.generate_dataset(6)
    return generator.root


@pytest.fixture
def get_problems(synth, root):
    def run_verify():
        result = synth("verify", root, "--json")
        assert result.status == 1
        return {problem["file"]: problem["fault"] for problem in json.loads(result.out)["problems"]}

    return run_verify


def test_rendered_dataset_passes(synth, rendered):
    result = synth("verify", rendered)
    assert result.status == 0
    assert "as they were written" in result.out


@pytest.mark.parametrize("problem_kind", DAMAGE_FUNCTIONS)
@pytest.mark.parametrize("name", FILES)
def test_change_is_reported_and_rendering_again_restores_the_file(synth, generator, root, name, problem_kind):
    DAMAGE_FUNCTIONS[problem_kind](root / name)
    damaged = generator.read_files()
    result = synth("verify", root)
    assert result.status == 1
    assert [line.partition(" (")[0] for line in result.out.splitlines()] == [f"{name}: {problem_kind}"]
    assert "synth render" in result.err
    assert generator.read_files() == damaged
    if problem_kind == "edited":  # it may be intentional, so it is regenerated only when deleted
        (root / name).unlink()
    generator.generate_dataset(6)
    assert synth("verify", root).status == 0


@pytest.mark.parametrize("pair", [(IMAGE, "images/val/000001.jpg"), (LABELS, "labels/val/000001.txt")])
def test_swapped_files_are_reported_with_each_other(synth, root, get_problems, pair):
    for name, content in zip(pair, [(root / name).read_bytes() for name in pair[::-1]], strict=True):
        (root / name).write_bytes(content)
    assert get_problems() == dict.fromkeys(pair, "swapped")
    assert f"{pair[0]}: swapped (it has the content of {pair[1]})" in synth("verify", root).out


def test_deleted_and_added_rows_are_reported_as_edited(root, get_problems):
    first, *rest = (root / LABELS).read_bytes().splitlines(keepends=True)
    (root / LABELS).write_bytes(b"".join(rest))
    (root / "labels/train/000003.txt").write_bytes(first)
    assert get_problems() == {LABELS: "edited", "labels/train/000003.txt": "edited"}


def test_unlisted_files_that_a_trainer_would_load_are_extra(root, get_problems):
    names = ("images/train/holiday.jpg", "images/train/000000.npy")
    for name in (*names, "notes.txt"):
        (root / name).write_bytes(b"user data")
    assert get_problems() == dict.fromkeys(names, "extra")


def test_missing_manifest_is_reported(root, get_problems):
    (root / "manifest.json").unlink()
    assert get_problems() == {"manifest.json": "missing"}


def test_imported_dataset_remedy_is_to_import_again(synth, root):
    dataset = open_dataset(root)
    write_dataset(root, dataset.categories, dataset.images)
    assert synth("verify", root).status == 0
    flip_bit(root / IMAGE)
    result = synth("verify", root)
    assert result.out.startswith(f"{IMAGE}: edited")
    assert "synth import" in result.err


@pytest.mark.parametrize("command", ["verify", "report"])
def test_directory_without_a_manifest_is_an_input_error(synth, tmp_path, command):
    result = synth(command, tmp_path)
    assert result.status == 2
    assert "has no manifest.json" in result.err
    assert not list(tmp_path.iterdir())
