"""Functions that edit a dataset's files as a user would, and that summarise the result."""

import json

from PIL import Image

from synth.datasets.folder import open_dataset

LABELS, IMAGE, COCO = "labels/train/000000.txt", "images/train/000000.jpg", "annotations/instances_train.json"
NEW_ROW = "1 0.5 0.75 0.25 0.25\n"  # in a fake frame, a duck with the box (24, 30, 16, 12)


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def delete_rows(path, class_id):
    rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join(row for row in rows if not row.startswith(f"{class_id} ")))


def add_image(root, name="train/photo.png", rows=NEW_ROW):
    (root / "images" / name).parent.mkdir(parents=True, exist_ok=True)
    Image.effect_noise((128, 96), 40).convert("RGB").save(root / "images" / name)
    if rows is not None:
        (root / "labels" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "labels" / name).with_suffix(".txt").write_text(rows)


def move_frame(root, source, destination):
    for directory, suffix in (("images", ".jpg"), ("labels", ".txt")):
        (root / directory / f"{source}{suffix}").rename(root / directory / f"{destination}{suffix}")


def delete_frame(root, name):
    (root / f"images/{name}.jpg").unlink()
    (root / f"labels/{name}.txt").unlink()


def edit_coco(path, edit):
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document, indent=2))


def read_images(root):
    return {f"{image.split}/{image.path.stem}": image for image in open_dataset(root).images}


def read_classes(root):
    return {
        name: [label.category for label in image.annotations] for name, image in read_images(root).items()
    }
