"""`synth merge --pool`, with frames from FakeGenerator."""

import json
import shutil
from dataclasses import replace
from itertools import count

import pytest
from pycocotools.coco import COCO

from synth import InputError, drift, import_dataset, merge, verify
from synth.datasets.folder import open_dataset
from synth.datasets.manifest import read_manifest
from synth.importing.load import load_labelled
from tests.fake_generator import CATEGORIES, copy_as_ci_artefact, interrupt_after_writes

BARN_RECIPE = {"place": "barn"}
LEVEL_TARGET = {"name": "level", "when": {"pitch": [0, 0]}, "at_least": 0.5}  # fake frame N has pitch N


@pytest.fixture
def datasets(fake_dataset):
    return [fake_dataset(f"n{seed}").generate_nightly(seed, 2 + seed) for seed in (1, 2, 3)]


def add_to_pool(directories, out):
    return merge(directories, out.root, pool=True)


def test_pooled_frames_keep_image_labels_split_and_origin(fake_dataset, datasets):
    before = [fake_dataset(dataset.name).read_files() for dataset in datasets]
    result = add_to_pool(datasets, fake_dataset("pool"))
    assert (result.new_frames, result.failures, result.manifest.seconds) == (12, (), {"draw": 12})
    assert [(origin.seed, origin.frames) for origin in result.manifest.origins] == [(1, 3), (2, 4), (3, 5)]
    pooled = {image.path.name: image for image in open_dataset(result.folder).images}
    assert len(pooled) == 12
    for seed, dataset in enumerate(datasets, 1):
        for image in open_dataset(dataset).images:
            copy = pooled[f"{seed}-f{seed}_{image.path.name}"]
            assert (copy.split, copy.annotations) == (image.split, image.annotations)
            assert copy.path.read_bytes() == image.path.read_bytes()
            origin = {"name": "farm", "seed": seed, "fingerprint": f"f{seed}", "frame": int(image.path.stem)}
            assert copy.scene["origin"] == origin
    files = [COCO(path) for path in result.folder.glob("annotations/*")]
    assert len({number for file in files for number in file.imgs}) == 12
    assert len({number for file in files for number in file.anns}) == result.manifest.summary.animals == 30
    assert [fake_dataset(dataset.name).read_files() for dataset in datasets] == before


def test_pool_does_not_depend_on_how_inputs_are_grouped(fake_dataset, datasets, tmp_path):
    add_to_pool(datasets, fake_dataset("at_once"))
    first, last = (
        add_to_pool(datasets[:2], fake_dataset("first")).folder,
        add_to_pool(datasets[1:], fake_dataset("last")).folder,
    )
    add_to_pool(
        [copy_as_ci_artefact(first, tmp_path / "artefact"), last, datasets[0], datasets[0]],
        fake_dataset("of_pools"),
    )
    add_to_pool(
        [
            *datasets[:2],
            *(fake_dataset(f"s{n}").generate_shard(f"{n}/2", 5, seed=3, fingerprint="f3") for n in (1, 2)),
        ],
        fake_dataset("mixed"),
    )
    for dataset in datasets:
        add_to_pool(dataset, fake_dataset("grown"))
        shutil.rmtree(dataset)
    for name in ("of_pools", "mixed", "grown"):
        assert (
            fake_dataset(name).read_deterministic_files()
            == fake_dataset("at_once").read_deterministic_files()
        )
        assert verify(fake_dataset(name).root).ok
        assert add_to_pool(fake_dataset(name).root, fake_dataset(name)).manifest.seconds == {"draw": 12}


def test_adding_dataset_rewrites_no_existing_frame(fake_dataset, datasets):
    root = add_to_pool(datasets[:2], fake_dataset("pool")).folder
    inodes = {path: path.stat().st_ino for path in root.glob("*/*/*")}
    assert add_to_pool([root, *datasets], fake_dataset("pool")).new_frames == 5
    assert {path: path.stat().st_ino for path in inodes} == inodes


def test_extended_dataset_adds_only_new_frames(fake_dataset, datasets):
    add_to_pool(datasets, fake_dataset("pool"))
    result = add_to_pool(fake_dataset("n1").generate_nightly(1, 5), fake_dataset("pool"))
    assert (result.new_frames, result.manifest.summary.frames) == (2, 14)


def test_pool_supports_report_drift_import_and_loading(fake_dataset, datasets, tmp_path):
    result = add_to_pool(datasets, fake_dataset("pool"))
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    assert all(f"<code>{seed}-f{seed}_*</code>" in page for seed in (1, 2, 3))
    assert "train/3-f3_000000.jpg" in page and "Missing or damaged" not in page
    assert "pitch" in [shift.quantity for shift in drift(datasets[0], result.folder).shifts]
    import_dataset(result.folder, tmp_path / "imported")
    splits = [
        {image.path.name: image.split for image in load_labelled(directory).images}
        for directory in (result.folder, tmp_path / "imported")
    ]
    assert splits[0] == splits[1] and len(splits[0]) == 12
    with pytest.raises(InputError, match="only rendered datasets can be merged"):
        add_to_pool(tmp_path / "imported", fake_dataset("pool"))
    with pytest.raises(InputError, match="is a pool"):
        fake_dataset("pool").generate_dataset(1)
    with pytest.raises(InputError, match="is a pool, not a shard"):
        merge(result.folder, tmp_path / "out")


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        (
            {"categories": CATEGORIES[:2], "labels": {"classes": {"duck": "hen"}}},
            "goose, duck, hen; and goose, hen",
        ),
        (
            {"seed": 1, "recipe": BARN_RECIPE | {"splits": {"train": 0, "val": 0}}},
            "training scenes would leak",
        ),
        ({"recipe": {"video": {"labels_only": True}}}, "only one has images"),
    ],
)
def test_incompatible_dataset_is_rejected_and_pool_unchanged(fake_dataset, change, expected_message):
    add_to_pool(fake_dataset("n1").generate_nightly(1, recipe=BARN_RECIPE), fake_dataset("pool"))
    incompatible, before = fake_dataset("incompatible"), fake_dataset("pool").read_files()
    incompatible.generate_dataset(0, **{"seed": 2, "fingerprint": "f2"} | change)
    with pytest.raises(InputError, match=expected_message):
        add_to_pool(incompatible.root, fake_dataset("pool"))
    assert fake_dataset("pool").read_files() == before


def test_recipes_can_share_seed_if_no_scene_changes_split(fake_dataset, caplog):
    first = fake_dataset("a").generate_nightly(1, recipe=BARN_RECIPE)
    other_place = fake_dataset("b").generate_nightly(
        1, fingerprint="b", recipe={"place": "lake", "splits": {"val": 0}}
    )
    add_to_pool([first, other_place], fake_dataset("pool"))
    assert "seed and place" not in caplog.text
    similar = fake_dataset("c").generate_nightly(
        1, fingerprint="c", recipe=BARN_RECIPE | {"splits": {"train": 3, "val": 1, "test": 1}}
    )
    assert add_to_pool(similar, fake_dataset("pool")).manifest.summary.frames == 9
    assert "1-c has the seed and place of 1-f1" in caplog.text


def test_classes_match_by_name_and_conflicting_keypoints_are_dropped(fake_dataset, datasets):
    goose, duck, hen = CATEGORIES
    other = fake_dataset("other").generate_nightly(
        7, categories=(hen, replace(duck, keypoints=("head", "foot")), goose)
    )
    root = add_to_pool([datasets[0], other], fake_dataset("pool")).folder
    assert (root / "labels/train/7-f7_000000.txt").read_text() == (
        datasets[0] / "labels/train/000000.txt"
    ).read_text()
    dataset = open_dataset(root)
    assert [len(category.keypoints) for category in dataset.categories] == [2, 0, 2]
    assert {tuple(len(animal.keypoints) for animal in image.annotations) for image in dataset.images} == {
        (2, 0, 2)
    }
    with pytest.raises(InputError, match="pose labels need the same keypoints"):
        add_to_pool(
            [fake_dataset("posed").generate_nightly(8, labels={"yolo": "pose"}), other], fake_dataset("out")
        )


def test_origins_with_other_variant_counts_are_rejected(fake_dataset, rendered):
    assert read_manifest(rendered).variant_counts["landes_goose lying"] == 16
    first, same, other = (
        fake_dataset(f"n{seed}").generate_nightly(seed, variant_counts={"goose lying": count})
        for seed, count in enumerate((16, 16, 30))
    )
    assert not add_to_pool([first, same], fake_dataset("pool")).failures
    with pytest.raises(InputError, match="goose lying has 16 variants in one and 30 in the other"):
        add_to_pool(other, fake_dataset("pool"))


def test_origin_uses_its_latest_label_rules(fake_dataset, datasets, caplog):
    add_to_pool(datasets[:2], fake_dataset("pool"))
    result = add_to_pool(
        fake_dataset("n2").generate_nightly(2, 4, labels={"min_pixels": 99}), fake_dataset("pool")
    )
    assert (result.new_frames, result.manifest.summary.animals) == (0, 9)
    assert "labels.min_pixels: 16 -> 99" in caplog.text


def test_damaged_frame_is_restored_from_source_or_reported_and_dropped(fake_dataset, datasets):
    out = fake_dataset("pool")
    image_path = add_to_pool(datasets, out).folder / "images/val/2-f2_000001.jpg"
    expected_files = out.read_deterministic_files()
    image_path.write_bytes(b"truncated")
    assert [problem.file for problem in verify(out.root).problems] == ["images/val/2-f2_000001.jpg"]
    assert add_to_pool(datasets[1], out).new_frames == 1 and out.read_deterministic_files() == expected_files
    image_path.write_bytes(b"truncated")
    [failure] = add_to_pool(out.root, out).failures
    assert "lacks 1 of the 4 samples of farm, seed 2" in failure
    assert verify(out.root).ok and not image_path.exists()


def test_origin_without_records_is_removed(fake_dataset, datasets):
    root = add_to_pool(datasets, fake_dataset("pool")).folder
    shutil.rmtree(root / "records/2-f2")
    assert [origin.seed for origin in add_to_pool(root, fake_dataset("pool")).manifest.origins] == [1, 3]
    shutil.rmtree(root / "set_aside")
    add_to_pool(datasets[::2], fake_dataset("others"))
    assert (
        fake_dataset("pool").read_deterministic_files() == fake_dataset("others").read_deterministic_files()
    )


def test_pooling_resumes_after_interruption_at_any_write(fake_dataset, monkeypatch):
    first, second, out = (
        fake_dataset("n1").generate_nightly(1, 1),
        fake_dataset("n2").generate_nightly(2, 1),
        fake_dataset("pool"),
    )
    add_to_pool([first, second], fake_dataset("whole"))
    add_to_pool(first, fake_dataset("yesterday"))
    for write_count in count():
        shutil.rmtree(out.root, ignore_errors=True)
        shutil.copytree(fake_dataset("yesterday").root, out.root)
        with monkeypatch.context() as patch:
            interrupt_after_writes(patch, write_count)
            try:
                add_to_pool(second, out)
                break
            except KeyboardInterrupt:
                assert verify(out.root).ok == (write_count in (0, 8))
        assert not add_to_pool(second, out).failures
        assert out.read_deterministic_files() == fake_dataset("whole").read_deterministic_files()
    assert write_count == 9  # 2 manifests, 3 files of a frame, 1 COCO, 2 manifests and report


def test_short_datasets_are_evaluated_together_and_do_not_fail_other_recipes(fake_dataset, synth):
    short_datasets = [
        fake_dataset(f"n{seed}").generate_nightly(seed, 4, recipe={"coverage": [LEVEL_TARGET]})
        for seed in (1, 2)
    ]
    assert not add_to_pool(short_datasets[0], fake_dataset("pool")).failures
    result = synth("merge", short_datasets[1], "--pool", "--out", fake_dataset("pool").root, "--json")
    assert result.status == 1 and "Target level is not met: 25.0%" in result.err
    assert [origin["seed"] for origin in json.loads(result.out)["origins"]] == [1, 2]
    assert not add_to_pool(fake_dataset("n3").generate_nightly(3), fake_dataset("pool")).failures


def test_pool_rejects_incomplete_shard_set_and_non_pool_output(fake_dataset, datasets):
    with pytest.raises(InputError, match="Shard 2/2 is missing"):
        add_to_pool([datasets[0], fake_dataset("s1").generate_shard("1/2", 4)], fake_dataset("pool"))
    before = fake_dataset("n1").read_files()
    for inputs in (datasets, datasets[1:]):
        with pytest.raises(InputError, match="--out"):
            add_to_pool(inputs, fake_dataset("n1"))
    assert fake_dataset("n1").read_files() == before and not fake_dataset("pool").root.exists()
