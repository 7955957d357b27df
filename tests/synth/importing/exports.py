"""Small exports in the layout of each labelling tool, written without any herdsynth code."""

import json
import shutil
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

CLASSES = ("goose", "duck")


@dataclass
class ExampleImage:
    name: str
    pixels: np.ndarray
    objects: list = field(default_factory=list)  # (class name, (left, top, width, height))
    split: str = "train"

    @property
    def size(self):
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def stem(self):
        return self.name.rpartition(".")[0]


def make_texture(seed, size=(80, 60)):
    """Return coloured blobs with noise. No two seeds give near-duplicates, and none gets a quality flag."""
    rng = np.random.default_rng(seed)
    blobs = Image.fromarray(rng.integers(30, 200, (6, 8, 3), np.uint8)).resize(size, Image.BICUBIC)
    return (np.asarray(blobs) + rng.integers(-14, 15, (*size[::-1], 1))).clip(0, 255).astype(np.uint8)


def make_goose_image(name="a.png", seed=0, split="train"):
    return ExampleImage(name, make_texture(seed), [("goose", (10, 20, 30, 16))], split)


def make_random_images(count, seed=0, splits=("train",)):
    """Return unrelated images of random sizes, with up to four animals that may touch the edges."""
    rng = np.random.default_rng(seed)
    examples = []
    for index in range(count):
        size = rng.integers(48, 90, 2)
        objects = set()
        for _ in range(rng.integers(index == 0, 5)):
            sides = rng.integers(2, size // 2)
            corner = rng.integers(-4, size - sides + 5).clip(0, size - sides)
            objects.add((CLASSES[rng.integers(2)], (*corner.tolist(), *sides.tolist())))
        pixels = make_texture([seed, index], tuple(size.tolist()))
        examples.append(ExampleImage(f"p{index}.png", pixels, sorted(objects), splits[index % len(splits)]))
    return examples


def write_file(path, content):
    """Write pixels, JSON or text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path, quality=92)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), "utf-8")
    return path


def zip_directory(directory):
    return directory.parent / shutil.make_archive(str(directory), "zip", directory)


def group_by_split(examples):
    return {
        split: [example for example in examples if example.split == split]
        for split in {example.split for example in examples}
    }


def get_box_corners(box):
    left, top, width, height = box
    return [[left, top], [left + width, top], [left + width, top + height], [left, top + height]]


def make_coco_document(examples, polygons=False):
    objects = [(image_id, *entry) for image_id, example in enumerate(examples) for entry in example.objects]
    return {
        "categories": [{"id": 3 * index + 1, "name": name} for index, name in enumerate(CLASSES)],
        "images": [
            {"id": image_id, "file_name": example.name, "width": example.size[0], "height": example.size[1]}
            for image_id, example in enumerate(examples)
        ],
        "annotations": [
            {"id": index, "image_id": image_id, "category_id": 3 * CLASSES.index(name) + 1, "bbox": list(box)}
            | {"iscrowd": 0, "segmentation": [np.ravel(get_box_corners(box)).tolist()] if polygons else []}
            for index, (image_id, name, box) in enumerate(objects)
        ],
    }


def write_coco(root, examples):
    for split, split_examples in group_by_split(examples).items():
        write_file(
            root / f"annotations/instances_{split}2017.json",
            make_coco_document(split_examples, polygons=True),
        )
        for example in split_examples:
            write_file(root / f"{split}2017" / example.name, example.pixels)
    return root


def write_roboflow_coco(root, examples):
    for split, split_examples in group_by_split(examples).items():
        directory, document = root / split.replace("val", "valid"), make_coco_document(split_examples)
        for category in document["categories"]:
            category["supercategory"] = "my-project"
        document["categories"].insert(0, {"id": 0, "name": "my-project", "supercategory": "none"})
        write_file(directory / "_annotations.coco.json", document)
        for example in split_examples:
            write_file(directory / example.name, example.pixels)
    return root


def format_yolo_rows(example, polygons=False):
    rows = []
    for name, box in example.objects:
        points = get_box_corners(box) if polygons else [[box[0] + box[2] / 2, box[1] + box[3] / 2], box[2:]]
        fractions = np.divide(points, example.size).ravel()
        rows.append(f"{CLASSES.index(name)} {' '.join(f'{fraction:.6f}' for fraction in fractions)}\n")
    return "".join(rows)


def write_ultralytics(root, examples, polygons=False):
    subsets = "".join(f"{split}: images/{split}\n" for split in group_by_split(examples))
    write_file(root / "data.yaml", f"path: /home/someone/moved\n{subsets}names:\n  0: goose\n  1: duck\n")
    for example in examples:
        write_file(root / "images" / example.split / example.name, example.pixels)
        write_file(
            root / "labels" / example.split / f"{example.stem}.txt", format_yolo_rows(example, polygons)
        )
    return root


def write_ultralytics_segment(root, examples):
    return write_ultralytics(root, examples, polygons=True)


def write_roboflow_yolo(root, examples):
    subsets = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    write_file(root / "data.yaml", f"{subsets}\nnc: 2\nnames: ['goose', 'duck']\n")
    write_file(root / "README.roboflow.txt", "my-project - v1\n")
    for example in examples:
        directory = root / example.split.replace("val", "valid")
        write_file(directory / "images" / example.name, example.pixels)
        write_file(directory / "labels" / f"{example.stem}.txt", format_yolo_rows(example))
    return root


def write_flat_yolo(root, examples):
    write_file(root / "classes.txt", "goose\nduck\n")
    for example in examples:
        write_file(root / example.split / example.name, example.pixels)
        write_file(root / example.split / f"{example.stem}.txt", format_yolo_rows(example))
    return root


def write_darknet(root, examples, prefix=""):
    write_file(root / "obj.names", "goose\nduck\n")
    write_file(root / "obj.data", "classes = 2\nnames = data/obj.names\n")
    for split, split_examples in group_by_split(examples).items():
        write_file(
            root / f"{split}.txt",
            "".join(f"data/{prefix}{split}_data/{example.name}\n" for example in split_examples),
        )
        for example in split_examples:
            write_file(root / f"{prefix}{split}_data" / example.name, example.pixels)
            write_file(root / f"{prefix}{split}_data/{example.stem}.txt", format_yolo_rows(example))
    return root


def write_cvat_yolo(root, examples):
    return write_darknet(root, examples, prefix="obj_")


def format_voc_xml(example, extra=""):
    objects = "".join(
        f"<object><name>{name}</name>{extra}\n<bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
        f"<xmax>{x + width}</xmax><ymax>{y + height}</ymax></bndbox></object>\n"
        for name, (x, y, width, height) in example.objects
    )
    size = "<size><width>{}</width><height>{}</height></size>".format(*example.size)
    return f"<annotation>\n<filename>{example.name}</filename>\n{size}\n{objects}</annotation>\n"


def write_voc(root, examples):
    for split, split_examples in group_by_split(examples).items():
        write_file(
            root / f"ImageSets/Main/{split}.txt", "".join(f"{example.stem}\n" for example in split_examples)
        )
        for example in split_examples:
            write_file(root / "JPEGImages" / example.name, example.pixels)
            write_file(root / f"Annotations/{example.stem}.xml", format_voc_xml(example))
    return root


def make_labelme_document(example, shapes=None):
    rectangles = [
        {
            "label": name,
            "points": get_box_corners(box)[::2],
            "group_id": None,
            "shape_type": "rectangle",
            "flags": {},
        }
        for name, box in example.objects
    ]
    return {
        "version": "5.5.0",
        "shapes": rectangles if shapes is None else shapes,
        "imagePath": example.name,
        "imageData": None,
        "imageWidth": example.size[0],
        "imageHeight": example.size[1],
    }


def write_labelme(root, examples):
    for example in examples:
        write_file(root / example.split / example.name, example.pixels)
        write_file(root / example.split / f"{example.stem}.json", make_labelme_document(example))
    return root


def format_cvat_xml(body, meta=""):
    labels = "".join(f"<label><name>{name}</name><type>any</type></label>" for name in CLASSES)
    return f"<annotations>\n<meta><task>{meta}<labels>{labels}</labels></task></meta>\n{body}</annotations>\n"


def write_cvat(root, examples):
    body = ""
    for example in examples:
        write_file(root / "images" / example.split.title() / example.name, example.pixels)
        body += '<image name="{}" subset="{}" width="{}" height="{}">\n'.format(
            example.name, example.split.title(), *example.size
        )
        for name, (x, y, width, height) in example.objects:
            body += f'<box label="{name}" xtl="{x}" ytl="{y}" xbr="{x + width}" ybr="{y + height}"/>\n'
        body += "</image>\n" if example.objects else '<tag label="empty"/></image>\n'
    write_file(root / "annotations.xml", format_cvat_xml(body))
    return root


WRITERS = {
    write_coco: "COCO",
    write_roboflow_coco: "COCO",
    write_ultralytics: "YOLO",
    write_ultralytics_segment: "YOLO",
    write_roboflow_yolo: "YOLO",
    write_flat_yolo: "YOLO",
    write_darknet: "YOLO",
    write_voc: "Pascal VOC",
    write_labelme: "LabelMe",
    write_cvat: "CVAT",
}


def list_objects(image):
    """Return an imported image's objects in the format of `ExampleImage.objects`."""
    annotations = [entry for entry in image.annotations if not entry.iscrowd]
    return sorted((entry.category, tuple(round(value, 2) for value in entry.bbox)) for entry in annotations)


def read_directory_tree(directory):
    return {
        path.relative_to(directory): path.is_file() and path.read_bytes() for path in directory.rglob("*")
    }
