"""Writing frames and their pre-annotations, for `predict --format` and `select`."""

import re
import shutil
from pathlib import Path, PurePosixPath

from PIL import Image

from synth.datasets.pictures import SOURCE_MODE_KEY, get_exif_orientation, open_image, read_picture
from synth.errors import InputError
from synth.importing.file_index import fold_file_name
from synth.importing.importer import MAX_STEM_BYTES
from trainers.footage.sampling import JPEG_QUALITY
from trainers.inference.detections import Detections
from trainers.inference.outputs import ResultDestination, iter_numbered_names
from trainers.inference.preannotation_formats import FORMATS, PreannotatedFrame, iter_shapes
from trainers.inference.writers import TableWriter
from trainers.runs import RunMetadata
from trainers.tiling import ImageArray

FRAME_COLUMNS = ("image", "source", "time_s", "count")
COPIED_SUFFIXES = {"JPEG": ".jpg", "PNG": ".png"}  # by Pillow's format name
_UNPORTABLE_CHARACTERS = re.compile(r'^[. ]|[\\/:*?"<>|\x00-\x1f\ud800-\udfff]')


def validate_format(format_name: str) -> None:
    if format_name not in FORMATS:
        raise InputError(f"--format {format_name}: choose from {', '.join(FORMATS)}.")


class PreannotationWriter(TableWriter):
    """Writes each image at once, and the label files when it is closed, even after an interruption."""

    def __init__(self, destination: ResultDestination, metadata: RunMetadata, format_name: str) -> None:
        super().__init__(destination)
        self._metadata, self._format = metadata, FORMATS[format_name]
        self._frames: list[PreannotatedFrame] = []
        self._stems: set[str] = set()

    def write_frame(
        self,
        image: ImageArray | Path,
        detections: Detections,
        stem: str,
        source: Path,
        time_s: float | None = None,
    ) -> Path:
        """Add RGB pixels or an image file, under a name like `stem`. Return the path of the copy."""
        path, size = self._write_image(image, f"{self._format.image_directory}/{self._reserve_stem(stem)}")
        name = PurePosixPath(self._format.image_directory, path.name)
        if not self._frames:
            self.callback(self._write_label_files)
        self._frames.append(PreannotatedFrame(name, size, list(iter_shapes(detections))))
        row = str(name), str(source), time_s and round(time_s, 3), len(detections)
        self._append_rows("frames.csv", FRAME_COLUMNS, [row])
        return path

    def register_file(self, name: str) -> Path:
        return self._directory.register_file(name)

    def _reserve_stem(self, stem: str) -> str:
        """Return a portable stem that no other image has, since YOLO and CVAT match files by stem."""
        stem = _UNPORTABLE_CHARACTERS.sub("_", stem).encode()[-MAX_STEM_BYTES:].decode(errors="ignore")
        stem = next(name for name in iter_numbered_names(stem) if fold_file_name(name) not in self._stems)
        self._stems.add(fold_file_name(stem))
        return stem

    def _write_image(self, image: ImageArray | Path, name: str) -> tuple[Path, tuple[int, int]]:
        """Copy a file only if every tool shows it as the model saw it: upright, and in 8-bit RGB."""
        if isinstance(image, Path):
            with open_image(image) as opened:
                is_plain = opened.mode == "RGB" and get_exif_orientation(opened) == 1
                suffix = COPIED_SUFFIXES.get(opened.format or "")
            if suffix and is_plain and SOURCE_MODE_KEY not in opened.info:
                return shutil.copyfile(image, self.register_file(name + suffix)), opened.size
            image = read_picture(image)
        Image.fromarray(image).save(path := self.register_file(f"{name}.jpg"), quality=JPEG_QUALITY)
        return path, (image.shape[1], image.shape[0])

    def _write_label_files(self) -> None:
        texts = self._format.format_files(self._frames, self._metadata.classes, self._metadata.task)
        for name, text in texts.items():
            self.register_file(name).write_bytes(text.encode())
