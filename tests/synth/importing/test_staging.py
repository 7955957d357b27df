"""Imports that share an output directory, or read the output of another."""

import pytest

from synth.datasets.folder import open_dataset
from synth.errors import InputError
from synth.importing import importer
from tests.synth.importing import exports


@pytest.mark.parametrize("stage", ["scan_labels", "write_dataset", "report"])
def test_second_import_is_refused_while_the_first_runs(source, tmp_path, monkeypatch, synth, stage):
    exports.write_voc(source, exports.make_random_images(5))
    run_stage = getattr(importer, stage)

    def import_concurrently(*args, **options):
        with pytest.raises(InputError, match="Another process is writing"):
            importer.import_dataset(source, tmp_path / "out")
        return run_stage(*args, **options)

    monkeypatch.setattr(importer, stage, import_concurrently)
    importer.import_dataset(source, tmp_path / "out")
    assert len(open_dataset(tmp_path / "out").images) == 5
    assert synth("verify", tmp_path / "out").status == 0


def test_failed_import_creates_no_directory(source, tmp_path):
    exports.write_voc(source, exports.make_random_images(5))
    with pytest.raises(InputError, match="--classes"):
        importer.import_dataset(source, tmp_path / "new/out", classes="zebra=horse")
    assert not (tmp_path / "new").exists()


def test_repeated_import_keeps_an_edited_file(source, run_import):
    result = run_import(exports.write_voc(source, exports.make_random_images(5)))
    label_file = exports.write_file(next((result.out / "labels/train").iterdir()), "0 0.5 0.5 0.1 0.1\n")
    with pytest.raises(InputError, match="edited or added"):
        importer.import_dataset(source, result.out)
    assert label_file.read_text() == "0 0.5 0.5 0.1 0.1\n"


def test_repeated_import_does_not_restore_a_deleted_image(source, run_import):
    result = run_import(exports.write_voc(source, exports.make_random_images(5)))
    for path in result.out.glob("*/val/*"):
        path.unlink()
    with pytest.raises(InputError, match="was deleted after the previous import"):
        importer.import_dataset(source, result.out)


def test_edits_are_not_ignored_in_a_parent_directory_or_without_a_manifest(source, tmp_path, run_import):
    root = tmp_path / "datasets/barn"
    importer.import_dataset(exports.write_voc(source, exports.make_random_images(5)), root)
    label_file = exports.write_file(next((root / "labels/train").iterdir()), "")
    assert not run_import(root.parent).images[label_file.stem].annotations
    (root / "manifest.json").unlink()
    with pytest.raises(InputError, match=f"{label_file.name} disagree"):
        run_import(root)
    assert not run_import(root / "data.yaml").images[label_file.stem].annotations
