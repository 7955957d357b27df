"""The relative paths of the files in a dataset directory."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from synth.datasets.annotations import SPLITS, Split
from synth.datasets.manifest import Manifest
from synth.datasets.passes import PASS_NAMES, PASSES_DIRECTORY
from synth.output_paths import is_ignored_file

DATA_YAML_FILE = "data.yaml"
SET_ASIDE_DIRECTORY = "set_aside"  # receives the files that a run can neither keep in place nor regenerate
FRAME_DIRECTORIES = ("images", "labels", "videos", "mot", PASSES_DIRECTORY)
SEQUENCE_IMAGE_DIRECTORY = "img1"  # in mot/CLIP

ORIGIN_KEY_PATTERN = r"(?:\d+-[0-9a-z]{1,8}_)?"
_CLIP_NAME_PATTERN = ORIGIN_KEY_PATTERN + r"clip\d{6,}"
GENERATED_FILE_PATTERN = re.compile(
    rf"(images|labels)/(train|val|test)/{ORIGIN_KEY_PATTERN}\d{{6,}}\.(jpg|txt)"
    rf"|{PASSES_DIRECTORY}/({'|'.join(PASS_NAMES)})/(train|val|test)/{ORIGIN_KEY_PATTERN}\d{{6,}}\.png"
    rf"|videos/{_CLIP_NAME_PATTERN}\.mp4"
    rf"|mot/{_CLIP_NAME_PATTERN}/(gt/gt\.txt|seqinfo\.ini|line\.txt|crossings\.csv)"
    rf"|mot/{_CLIP_NAME_PATTERN}/{SEQUENCE_IMAGE_DIRECTORY}/\d{{6,}}\.jpg"
)
MAX_LISTED_PATHS = 3


def format_coco_path(split: Split) -> str:
    return f"annotations/instances_{split}.json"


def format_label_path(image_path: str) -> str:
    """Return the path of an image's YOLO file. As in Ultralytics, the last `images` becomes `labels`."""
    path = "/labels/".join(f"/{image_path}".rsplit("/images/", 1))[1:]
    return f"{posixpath.splitext(path)[0]}.txt"


def get_image_split(image_path: str) -> Split | None:
    return next((split for split in SPLITS if image_path.startswith(f"images/{split}/")), None)


def format_path_list(paths: Iterable[str]) -> str:
    """Format the first few paths for a message, as in "a, b, c and 12 more"."""
    ordered = sorted(paths)
    remainder = f" and {len(ordered) - MAX_LISTED_PATHS:,} more" if len(ordered) > MAX_LISTED_PATHS else ""
    return ", ".join(ordered[:MAX_LISTED_PATHS]) + remainder


def find_unlisted_files(root: Path, manifest: Manifest, subdirectories: Iterable[str]) -> Iterator[str]:
    """Yield the relative paths of files in `subdirectories` that are neither in the manifest nor ignored."""
    for subdirectory in subdirectories:
        for parent, _, file_names in (root / subdirectory).walk(follow_symlinks=True):
            prefix = parent.relative_to(root).as_posix()
            for name in (f"{prefix}/{file_name}" for file_name in file_names):
                if not (name in manifest.checksums or is_ignored_file(Path(name)) or is_ignored_file(parent)):
                    yield name
