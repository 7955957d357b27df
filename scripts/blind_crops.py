"""Test whether rendered classes are recognisable: sample unlabelled crops, then score a reader's answers.

python scripts/blind_crops.py draw DATASET --sheets DIR --key FILE --count 90 --seed 1
python scripts/blind_crops.py score KEY ANSWERS
"""

import argparse
import json
import math
import re
import sys
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from synth.datasets.annotations import Annotation, Dataset, LabelledImage
from synth.datasets.folder import open_dataset
from synth.errors import InputError

CROPS_PER_SHEET, TILE_PIXELS, CAPTION_PX = 15, 90_000, 20
MARGIN = 0.25  # of the box's longer side, on every side
BOX_COLOUR = (0, 255, 0)
ANSWER_PATTERN = re.compile(r"\W*(\d+)\W+(\w.*?)\W*")

Crop = tuple[LabelledImage, Annotation]


@dataclass(frozen=True)
class CropFilter:
    """Conditions that an annotation must meet to be sampled."""

    min_side_px: float = 64  # of the box's longer side
    min_visibility: float = 0.6
    max_truncation: float = 0.1

    def accepts(self, animal: Annotation) -> bool:
        return (
            not animal.iscrowd
            and max(animal.bbox[2:]) >= self.min_side_px
            and (animal.visibility is None or animal.visibility >= self.min_visibility)
            and (animal.truncation or 0) <= self.max_truncation
        )


def sample_crops(dataset: Dataset, count: int, seed: int, crop_filter: CropFilter) -> list[Crop]:
    """Sample `count` crops that pass `crop_filter`, evenly over the classes, in random order."""
    rng, crops = np.random.default_rng(seed), list[Crop]()
    candidates = [
        (image, annotation)
        for image in dataset.images
        for annotation in image.annotations
        if crop_filter.accepts(annotation)
    ]
    for number, category in enumerate(dataset.categories):
        class_count = len(range(number, count, len(dataset.categories)))
        class_crops = [crop for crop in candidates if crop[1].category == category.name]
        if len(class_crops) < class_count:
            raise InputError(
                f"Only {len(class_crops)} of class {category.name} pass the filter, "
                f"and {class_count} are needed. Render more frames, or lower --count."
            )
        crops += [class_crops[index] for index in rng.permutation(len(class_crops))[:class_count]]
    return [crops[index] for index in rng.permutation(len(crops))]


def write_sheets(
    sheet_directory: Path, dataset: Path, key: Path, count: int, seed: int, crop_filter: CropFilter
) -> None:
    """Write numbered crops and the list of classes into `sheet_directory`, and the answers to `key`."""
    if key.resolve().is_relative_to(sheet_directory.resolve()):
        raise InputError(f"{key} is inside --sheets. Choose a --key that the reader cannot see.")
    if key.exists() or (sheet_directory.exists() and any(sheet_directory.iterdir())):
        raise InputError(
            f"{sheet_directory} or {key} already has content. Choose an empty directory and a new file."
        )
    loaded_dataset = open_dataset(dataset)
    crops = sample_crops(loaded_dataset, count, seed, crop_filter)
    regions = [_crop_region(*crop) for crop in crops]
    aspect = float(np.median([region.width / region.height for region, _ in regions]))
    width, height = round(math.sqrt(TILE_PIXELS * aspect)), round(math.sqrt(TILE_PIXELS / aspect))
    columns = 3 if aspect > 1 else 5
    for parent in (sheet_directory, key.parent):
        parent.mkdir(parents=True, exist_ok=True)
    for start in range(0, count, CROPS_PER_SHEET):
        sheet = Image.new("RGB", (columns * (width + 4), CROPS_PER_SHEET // columns * (height + CAPTION_PX)))
        for position, region in enumerate(regions[start : start + CROPS_PER_SHEET]):
            left, top = position % columns * (width + 4), position // columns * (height + CAPTION_PX)
            sheet.paste(_draw_box(*region, (width, height)), (left, top + CAPTION_PX))
            ImageDraw.Draw(sheet).text(
                (left + 2, top + 1), str(start + position + 1), font_size=CAPTION_PX - 3
            )
        sheet.save(sheet_directory / f"sheet_{start // CROPS_PER_SHEET + 1:02}.png")
    classes = [category.name for category in loaded_dataset.categories]
    (sheet_directory / "task.txt").write_text(
        f"Name the class of the animal in the green box of each crop, 1 to {count}. A number stands above "
        f"its crop.\nClasses: {', '.join(classes)}\nWrite one `NUMBER CLASS` a line.\n",
        encoding="utf-8",
    )
    annotations = [annotation for image in loaded_dataset.images for annotation in image.annotations]
    answer_key = {
        "seed": seed,
        "rule": asdict(crop_filter),  # the crop filter; `admitted_share` is the fraction that passes it
        "admitted_share": round(sum(map(crop_filter.accepts, annotations)) / len(annotations), 3),
        "classes": classes,
        "crops": [
            {"class": annotation.category, "image": image.path.name, "bbox": annotation.bbox}
            for image, annotation in crops
        ],
    }
    key.write_text(json.dumps(answer_key, indent=1), encoding="utf-8")


def _crop_region(image: LabelledImage, animal: Annotation) -> tuple[Image.Image, np.ndarray]:
    """Return the crop with its margin, and the box in crop pixels as ((left, top), (right, bottom))."""
    left, top, width, height = animal.bbox
    corners = np.array([(left, top), (left + width, top + height)])
    margins = MARGIN * max(width, height) * np.array([[-1], [1]])
    window = (corners + margins).clip(0, (image.width, image.height)).round()
    with Image.open(image.path) as source:
        return source.convert("RGB").crop(window.ravel().tolist()), corners - window[0]


def _draw_box(region: Image.Image, corners: np.ndarray, size: tuple[int, int]) -> Image.Image:
    tile = ImageOps.contain(region, size, Image.Resampling.LANCZOS)
    box = corners * tile.width / region.width + [[-3], [3]]  # clear of the animal's outline
    ImageDraw.Draw(tile).rectangle(box.ravel().tolist(), outline=BOX_COLOUR)
    return tile


def score_answers(key: Path, answers: Path) -> dict[str, Any]:
    """Return the accuracy, overall and by class, and the confusions. A missing answer counts as wrong."""
    answer_key = json.loads(key.read_text(encoding="utf-8"))
    classes = [crop["class"] for crop in answer_key["crops"]]
    class_names, responses = {name.casefold(): name for name in answer_key["classes"]}, dict[int, str]()
    for row, line in enumerate(answers.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if not (match := ANSWER_PATTERN.fullmatch(line)):
            continue  # a title, a heading or an empty row
        number, name = int(match[1]), class_names.get(match[2].casefold())
        if name is None or not 1 <= number <= len(classes) or responses.setdefault(number, name) != name:
            raise InputError(
                f"{answers}:{row}: write each number from 1 to {len(classes)} once, "
                f"with one of: {', '.join(class_names.values())}."
            )
    if not responses:
        raise InputError(f"{answers} holds no answers. Write one `NUMBER CLASS` a line, and save as UTF-8.")
    pairs = Counter((name, responses.get(number, "nothing")) for number, name in enumerate(classes, 1))
    correct_count = sum(pairs[name, name] for name in class_names.values())
    return {
        "right": correct_count,  # correct answers, out of `of` crops
        "of": len(classes),
        "share": round(correct_count / len(classes), 4),  # accuracy
        "by_class": {name: f"{pairs[name, name]}/{classes.count(name)}" for name in class_names.values()},
        "confused": {  # the off-diagonal entries of the confusion matrix
            f"{name} as {response}": n for (name, response), n in pairs.most_common() if name != response
        },
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    draw_parser, score_parser = commands.add_parser("draw"), commands.add_parser("score")
    draw_parser.add_argument("dataset", type=Path)
    draw_parser.add_argument("--sheets", type=Path, required=True)
    draw_parser.add_argument("--key", type=Path, required=True)
    draw_parser.add_argument("--count", type=int, default=90, choices=range(1, 1001), metavar="1..1000")
    draw_parser.add_argument("--seed", type=int, default=0)
    for name, default in asdict(CropFilter()).items():
        draw_parser.add_argument(f"--{name.replace('_', '-')}", type=float, default=default)
    score_parser.add_argument("key", type=Path)
    score_parser.add_argument("answers", type=Path)
    args = parser.parse_args()
    try:
        if args.command == "score":
            print(json.dumps(score_answers(args.key, args.answers), indent=1))
        else:
            crop_filter = CropFilter(args.min_side_px, args.min_visibility, args.max_truncation)
            write_sheets(args.sheets, args.dataset, args.key, args.count, args.seed, crop_filter)
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
