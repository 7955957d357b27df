"""pycocotools and Ultralytics read the generated files without conversion."""

import logging
import shutil
from importlib import import_module

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.ndimage import binary_erosion

from synth.datasets.annotations import SPLITS, Annotation, Category, LabelledImage
from synth.datasets.folder import open_dataset, write_dataset
from synth.datasets.masks import compute_mask_area, compute_mask_box, decode_mask, encode_mask

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture
def load_with_ultralytics(monkeypatch, caplog):
    """Load a split as Ultralytics' validator does, at the native image size. Any warning fails."""
    import_module("trainers.adapters.yolo")  # keeps Ultralytics offline
    from ultralytics.cfg import get_cfg
    from ultralytics.data import YOLODataset, utils

    monkeypatch.setattr(utils, "check_font", lambda name: None)  # would download a font
    monkeypatch.setattr(
        "ultralytics.data.base.check_file_speeds", lambda *_, **__: None
    )  # would log a timing warning
    monkeypatch.setattr(logging.getLogger("ultralytics"), "handlers", [caplog.handler])

    def load_split(root, split, task, size_px):
        caplog.clear()
        with caplog.at_level(logging.INFO, "ultralytics"):
            data = utils.check_det_dataset(root / "data.yaml", autodownload=False)
            hyp = get_cfg(overrides={"mask_ratio": 1, "overlap_mask": False})
            dataset = YOLODataset(data[split], size_px, augment=False, hyp=hyp, data=data, task=task)
            samples = [dataset[number] for number in range(len(dataset))]
        # Ultralytics logs problems with individual files at the INFO level.
        assert [line for line in caplog.messages if "New cache created" not in line] == []
        return data, dataset.labels, samples

    return load_split


def remove_padding(masks, height):
    """Ultralytics pads a wide image to a square."""
    top = (masks.shape[1] - height) // 2
    return masks.numpy()[:, top : top + height] > 0


@pytest.mark.parametrize("task", ["detect", "segment", "pose"])
def test_ultralytics_loads_a_relabelled_and_moved_dataset(
    synth, rendered, tiny, load_with_ultralytics, tmp_path, task
):
    original_root = shutil.copytree(rendered, tmp_path / "original")
    load_with_ultralytics(
        original_root, "train", "detect", 160
    )  # creates a label cache that relabelling must invalidate
    preserved_paths = [*original_root.glob("images/*/*"), *original_root.glob("records/*.json")]
    mtimes_ns = [path.stat().st_mtime_ns for path in preserved_paths]
    settings = [f"--set={setting}" for setting in (*tiny, f"labels.yolo={task}")]
    assert synth("render", "landes_dense", "--out", original_root, "--frames", 10, *settings).status == 0
    assert [path.stat().st_mtime_ns for path in preserved_paths] == mtimes_ns
    root = original_root.rename(tmp_path / "über there")

    for split in SPLITS:
        expected = open_dataset(root, [split])
        data, labels, samples = load_with_ultralytics(root, split, task, 160)
        assert data["names"] == {0: "goose"}
        assert sum(len(image.annotations) for image in expected.images) > 0
        for image, label, sample in zip(expected.images, labels, samples, strict=True):
            animals, size = image.annotations, (image.width, image.height)
            centres, extents = label["bboxes"][:, :2] * size, label["bboxes"][:, 2:] * size
            boxes = np.hstack([centres - extents / 2, extents])
            assert boxes == pytest.approx(np.reshape([animal.bbox for animal in animals], (-1, 4)), abs=0.05)
            if task == "pose" and animals:
                points = np.array([animal.keypoints for animal in animals])
                points[points[..., 2] == 0] = 0
                assert label["keypoints"] * (*size, 1) == pytest.approx(points, abs=0.01)
                assert np.array(data["flip_idx"])[data["flip_idx"]].tolist() == list(range(points.shape[1]))
            if task == "segment" and animals:
                masks = np.array([decode_mask(animal.segmentation) for animal in animals])
                loaded_masks = remove_padding(sample["masks"], image.height)
                assert loaded_masks[masks].all()
                # Resampling and bridges add thin lines of pixels, but never a 4 x 4 block.
                assert not binary_erosion(loaded_masks & ~masks, np.ones((1, 4, 4))).any()
    assert synth("verify", root).status == 0


def test_split_mask_with_a_hole_stays_one_yolo_instance(load_with_ultralytics, tmp_path):
    mask = np.zeros((96, 96), bool)
    mask[10:80, 20:70] = True
    mask[40:50] = False  # an occluding rail
    mask[18:30, 35:55] = False  # a hole
    rle, path = encode_mask(mask), tmp_path / "images/train/a.jpg"
    path.parent.mkdir(parents=True)
    Image.new("RGB", (96, 96)).save(path)
    goose = Annotation("goose", compute_mask_box(rle), compute_mask_area(rle), rle)
    image = LabelledImage(path, 96, 96, (goose,), "train")
    write_dataset(tmp_path, [Category("goose")], [image], yolo="segment")

    _, _, (sample,) = load_with_ultralytics(tmp_path, "train", "segment", 96)
    (loaded_masks,) = remove_padding(sample["masks"], 96)
    assert loaded_masks[mask].all()
    assert not loaded_masks[19:29, 36:54].any()
    assert loaded_masks[41:49].sum(axis=1).max() <= 1  # the bridge


def test_ultralytics_loads_oriented_boxes_that_leave_the_image(load_with_ultralytics, random_masks, tmp_path):
    diagonal = np.abs(np.subtract(*np.indices((64, 64)))) < 20  # its rectangle is larger than the image
    masks = [diagonal, *(mask for mask in random_masks(0, 100) if mask.any() and min(mask.shape) >= 10)]
    (tmp_path / "images/train").mkdir(parents=True)
    images = []
    for index, rle in enumerate(map(encode_mask, masks)):
        path, size = tmp_path / f"images/train/{index:03d}.jpg", rle["size"][::-1]
        Image.new("RGB", size).save(path)
        goose = Annotation("goose", compute_mask_box(rle), compute_mask_area(rle), rle)
        images.append(LabelledImage(path, *size, (goose,), "train"))
    write_dataset(tmp_path, [Category("goose")], images, yolo="obb")

    _, labels, samples = load_with_ultralytics(tmp_path, "train", "obb", 64)
    assert [len(sample["bboxes"]) for sample in samples] == [1] * len(masks)
    assert min(label["segments"][0].min() for label in labels) < -0.02
    assert samples[0]["bboxes"][0, 4] == pytest.approx(np.pi / 4, abs=1e-3)


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_ultralytics_loads_an_empty_frame_as_background(generator, load_with_ultralytics, task):
    generator.generate_dataset(4, labels={"yolo": task})
    _, labels, _ = load_with_ultralytics(generator.root, "train", task, 64)
    assert [len(label["cls"]) for label in labels] == [3, 0]


@pytest.mark.parametrize("split", SPLITS)
def test_pycocotools_loads_a_moved_dataset_and_scores_it_against_itself_as_perfect(rendered, tmp_path, split):
    root = shutil.copytree(rendered, tmp_path / "moved")
    coco = COCO(root / f"annotations/instances_{split}.json")
    assert {image["file_name"] for image in coco.imgs.values()} == {
        path.name for path in (root / "images" / split).iterdir()
    }
    for image in coco.imgs.values():
        assert {"K", "R", "t", "distortion"} <= set(image["camera"])
        assert {"placed", "pitch", "focal_mm", "intensity", "kelvin", "corrections"} <= set(image["scene"])
        assert image["scene"]["count"] == len(coco.imgToAnns[image["id"]])
    for animal in coco.anns.values():
        rows, columns = np.nonzero(coco.annToMask(animal))
        assert animal["bbox"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
        assert (animal["area"], animal["iscrowd"]) == (len(rows), 0)
        assert len(animal["keypoints"]) == 3 * len(coco.cats[animal["category_id"]]["keypoints"])
        assert np.shape(animal["cuboid"]) == (8, 3)
        assert {"visibility", "truncation", "amodal_bbox", "amodal_segmentation", "cuboid_bbox"} <= set(
            animal
        )
        assert animal["attributes"]["posture"]

    detections = coco.loadRes([animal | {"score": 1} for animal in coco.anns.values()])
    for kind in ("bbox", "segm"):
        evaluation = COCOeval(coco, detections, kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        assert evaluation.stats[0] == pytest.approx(1)
