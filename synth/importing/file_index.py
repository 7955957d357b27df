"""Indexing the files of a source, resolving the image names in label files, and extracting zip archives."""

import hashlib
import lzma
import os
import re
import shutil
import tempfile
import time
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from synth.cache import get_cache_directory
from synth.datasets.annotations import Split
from synth.datasets.pictures import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from synth.errors import InputError

MAX_FILES = 2_000_000
MAX_COMPRESSION_RATIO = 200  # an archive of only label files reaches about 50
MAX_UNCHECKED_BYTES = 256 << 20  # a smaller archive is extracted whatever its compression ratio
SNIFF_BYTES = 1 << 20
CACHE_RETENTION_DAYS = 30
PREDICTIONS_FILE = "detections.jsonl"
PREDICTION_FIGURE_DIRECTORIES = ("drawn", "time_budget")  # beside PREDICTIONS_FILE; never indexed
SPLIT_ALIASES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# For an image in several splits. One that was trained on must never be evaluated.
SPLIT_PRECEDENCE: tuple[Split, ...] = ("train", "test", "val")
# Words in a directory name that describe the type of its files and do not identify a group of images.
_GENERIC_DIRECTORY_WORDS = re.compile(
    r"(jpeg)?images?|imgs?|labels?|annotations?|anns?|data(set)?|obj|set|default|xmls?|json|coco|voc|yolo"
)
_ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeDecodeError),
    *(FileExistsError, IsADirectoryError, NotADirectoryError),  # member names that conflict
)


def is_system_file(name: str) -> bool:
    """Return True for hidden files and the metadata of file managers and archivers."""
    return name.startswith(".") or name.casefold() in ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def fold_file_name(name: str) -> str:
    """Return a comparison key. macOS and Windows ignore letter case and Unicode normalisation in names."""
    return unicodedata.normalize("NFC", name).casefold()


def decode_image_url(reference: str) -> str:
    """Return the percent-decoded path of a URL. Label Studio puts a local file's path in the query `d`."""
    path, _, query = re.sub(r"^\w{2,}://[^/]*", "", reference.strip()).partition("?")
    return unquote(match[1] if (match := re.match(r"d=([^&]+)", query)) else path)


def natural_sort_key(text: str) -> tuple[str | int, ...]:
    """Split `text` into alternating strings and integers, so that `frame9` sorts before `frame10`."""
    parts = re.split(r"([0-9]{1,99})", text)
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


def find_split_in_name(name: str) -> Split | None:
    """Return the split in a name such as `instances_val2017`, or None unless there is exactly one."""
    words = re.findall(r"[a-z]+", name.casefold())
    splits = {SPLIT_ALIASES[word] for word in words if word in SPLIT_ALIASES}
    return splits.pop() if len(splits) == 1 else None


@lru_cache(maxsize=4096)
def get_directory_tag(name: str) -> str:
    """Return the part of a directory name that identifies a group of images.

    That is the split for `valid` or `obj_Train_data`, "" for a generic name such as `images`, and
    otherwise the case-folded name.
    """
    words = re.findall(r"[^\W\d_]+", fold_file_name(name))
    words = [word for word in words if not _GENERIC_DIRECTORY_WORDS.fullmatch(word)]
    if len(words) == 1 and words[0] in SPLIT_ALIASES:
        return SPLIT_ALIASES[words[0]]
    return fold_file_name(name) if words or re.search(r"\d", name) else ""


class FileIndex:
    """All files under `root`, and the images under `image_directories`. For tags see `get_directory_tag`.

    `image_directories` may also hold a video file, which is listed with the others in `video_paths`.
    If the user named a single label file, `label_file` is that file and other label files are skipped.
    """

    def __init__(
        self, root: Path, image_directories: Sequence[Path] = (), label_file: Path | None = None
    ) -> None:
        self.root = root
        self.label_file = label_file
        self.has_images_option = bool(image_directories)
        self._image_directories = [path for path in image_directories if path.is_dir()]
        self.video_paths = [path for path in image_directories if path.is_file()]
        self._files_by_suffix: dict[str, list[Path]] = defaultdict(list)
        self._directory_parts: dict[Path, tuple[str, ...]] = {}
        self._images: dict[Path, None] = {}  # an ordered set
        self._images_by_name_and_tag: dict[tuple[str, str], list[Path]] = defaultdict(list)  # "" is any tag
        self._images_by_directory_and_name: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        self._image_tags: set[str] = set()
        for directory in filter(Path.is_dir, (root, *image_directories)):
            for path in self._iter_files(directory):
                if path.suffix.lower() in IMAGE_SUFFIXES:
                    self._add_image(path)
                    continue
                if path.suffix.lower() in VIDEO_SUFFIXES:
                    self.video_paths.append(path)
                if directory is root:
                    self._files_by_suffix[path.suffix.lower()].append(path)

    @property
    def image_paths(self) -> list[Path]:
        return list(self._images)

    @property
    def requested_images(self) -> list[Path]:
        """The images to import even if unlabelled. With `label_file`, only those from `--images`."""
        return [path for path in self._images if not self.label_file or self._is_in_image_directory(path)]

    def find_by_suffix(self, *suffixes: str) -> list[Path]:
        return [path for suffix in suffixes for path in self._files_by_suffix[suffix]]

    def find_label_files(self, suffix: str, pattern: bytes) -> list[Path]:
        """Return the files with `suffix` whose first or last MiB matches the regular expression `pattern`."""
        matches = []
        for path in self.find_by_suffix(suffix):
            if self.label_file in (None, path):
                with path.open("rb") as file:
                    content = file.read(SNIFF_BYTES)
                    file.seek(max(len(content), file.seek(0, os.SEEK_END) - SNIFF_BYTES))
                    content += file.read()
                if re.search(pattern, content.replace(b"\0", b"")):  # also matches UTF-16
                    matches.append(path)
        return matches

    def get_directory_parts(self, path: Path) -> tuple[str, ...]:
        """Return the directory names between the indexed root and `path`."""
        return self._directory_parts.get(path.parent, ())

    def get_split(self, path: Path) -> Split | None:
        """Return the split of the innermost parent directory that is named after one."""
        tags = map(get_directory_tag, reversed(self.get_directory_parts(path)))
        return next((SPLIT_ALIASES[tag] for tag in tags if tag in SPLIT_ALIASES), None)

    def find_images(self, name: str, label_file: Path, split: Split | None = None) -> list[Path]:
        """Resolve an image name in `label_file`. Return no path if it is missing, or several if ambiguous."""
        paths = self._find_images_by_path(name, label_file, split)
        if not paths and (decoded := decode_image_url(name)) != name:
            return self._find_images_by_path(decoded, label_file, split)
        return paths

    def _find_images_by_path(self, name: str, label_file: Path, split: Split | None) -> list[Path]:
        reference = PureWindowsPath(name.strip())  # accepts both path separators
        keys = [fold_file_name(reference.name)]
        if reference.suffix.lower() in IMAGE_SUFFIXES:  # the image may have been converted after labelling
            keys.append(fold_file_name(reference.stem))
        if not reference.anchor:
            directory = Path(os.path.normpath(label_file.parent.joinpath(*reference.parts[:-1])))
            if paths := self._images_by_directory_and_name.get((directory, keys[0])):
                return [path for path in paths if reference.name in (path.name, path.stem)] or paths

        # A label for clip_a/0001.jpg must never resolve to clip_b/0001.jpg.
        name_tags, label_tags = set(map(get_directory_tag, reference.parts[:-1])), self._get_tags(label_file)
        required_tags = (label_tags if reference.anchor else label_tags | name_tags) & self._image_tags
        preferred_tags = name_tags | {split, fold_file_name(label_file.stem)}
        paths_by_rank, lookup_tags = defaultdict(list), {"", *required_tags}
        for key in keys:
            # Every clip may have a 0001.jpg, so scan only the shortest candidate list.
            candidate_lists = [self._images_by_name_and_tag.get((key, tag), []) for tag in lookup_tags]
            for path in min(candidate_lists, key=len):
                if required_tags <= (tags := self._get_tags(path)):
                    rank = (
                        self._is_in_image_directory(path),
                        len(tags & preferred_tags),
                        path.parent == label_file.parent,
                        not any(tag.startswith(("segmentation", "mask")) for tag in tags),
                        reference.name in (path.name, path.stem),
                    )
                    paths_by_rank[rank].append(path)
            if paths_by_rank:
                return paths_by_rank[max(paths_by_rank)]
        return []

    def _is_in_image_directory(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._image_directories))

    def _get_tags(self, path: Path) -> set[str]:
        return set(map(get_directory_tag, self.get_directory_parts(path))) - {""}

    def _add_image(self, path: Path) -> None:
        if path not in self._images:
            self._images[path] = None
            tags = self._get_tags(path)
            self._image_tags |= tags
            for key in (fold_file_name(path.name), fold_file_name(path.stem)):
                for tag in ("", *tags):
                    self._images_by_name_and_tag[key, tag].append(path)
                self._images_by_directory_and_name[path.parent, key].append(path)

    def _iter_files(self, root: Path) -> Iterator[Path]:
        entry_count = 0
        for directory, subdirectories, names in root.walk(on_error=_raise_read_error, follow_symlinks=True):
            is_symlink_cycle = directory.is_symlink() and any(map(directory.samefile, directory.parents))
            is_previous_import = directory != root and {"manifest.json", "report.html"} <= set(names)
            if is_symlink_cycle or (self.label_file and is_previous_import):
                subdirectories.clear()
                continue
            self._directory_parts.setdefault(directory, directory.relative_to(root).parts)
            skipped = PREDICTION_FIGURE_DIRECTORIES if PREDICTIONS_FILE in names else ()
            subdirectories[:] = [name for name in _sort_user_files(subdirectories) if name not in skipped]
            if (entry_count := entry_count + len(names) + 1) > MAX_FILES:
                raise InputError(f"{root} contains over {MAX_FILES:,} files. Pass the dataset's directory.")
            yield from (directory / name for name in _sort_user_files(names))


def _sort_user_files(names: list[str]) -> list[str]:
    return sorted((name for name in names if not is_system_file(name)), key=natural_sort_key)


def _raise_read_error(error: OSError) -> None:
    if Path(error.filename).name not in ("lost+found", "System Volume Information"):
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error


class ExtractionCache:
    """A directory for the files extracted from archives, videos and label files, away from the source."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def open_persistent(cls) -> "ExtractionCache":
        """Open the one in the user's cache directory, and delete its expired entries."""
        root = get_cache_directory().with_name("unpacked")
        for entry in root.glob("[0-9a-f]" * 24):
            if entry.stat().st_mtime < time.time() - CACHE_RETENTION_DAYS * 86400:
                shutil.rmtree(entry, ignore_errors=True)
        return cls(root)

    def create_entry(self, path: Path) -> Path:
        """Return the directory for files extracted from `path`. A modified file gets a new directory."""
        stat = path.stat()
        key = f"{path.resolve()} {stat.st_size} {stat.st_mtime_ns}".encode(errors="replace")
        entry = self.root / hashlib.sha256(key).hexdigest()[:24]
        entry.mkdir(parents=True, exist_ok=True)
        entry.touch()
        return entry

    def shorten_paths(self, text: str) -> str:
        """Remove the cache prefix from the paths in `text`, leaving `export.zip/train/0001.txt`."""
        return re.sub(re.escape(f"{self.root}{os.sep}") + r"[0-9a-f]{24}.", "", text)

    @contextmanager
    def shorten_error_paths(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(self.shorten_paths(str(error))) from None

    def extract_archive(self, archive: Path) -> Path:
        """Return a directory with the contents of a zip file. The directory is created atomically."""
        directory = self.create_entry(archive) / archive.name
        if directory.is_dir():
            return directory
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            contents = Path(temporary_directory, "contents")
            contents.mkdir()
            try:
                self._extract_members(archive, contents)
            except _ZIP_ERRORS as error:
                raise InputError(
                    f"{archive} cannot be unzipped: {error}. Download it again, or unzip it yourself."
                ) from error
            if not directory.exists():  # another process may have extracted it in the meantime
                contents.rename(directory)
        return directory

    def _extract_members(self, archive: Path, directory: Path) -> None:
        with zipfile.ZipFile(archive) as zip_file:
            members = [member for member in zip_file.infolist() if not member.filename.endswith(("/", "\\"))]
            # zipfile never reads past a member's declared size, so the declared sizes are an upper bound.
            total_bytes = sum(member.file_size for member in members)
            max_bytes = max(MAX_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * archive.stat().st_size)
            if len(members) > MAX_FILES or total_bytes > max_bytes:
                raise InputError(
                    f"{archive} would extract to {len(members):,} files and {total_bytes / 1e6:,.0f} MB, "
                    "which exceeds the limit for its size. If you trust it, unzip it and pass the directory."
                )
            if total_bytes > shutil.disk_usage(directory).free:
                raise InputError(f"{archive} needs {total_bytes / 1e6:,.0f} MB of free space in {self.root}.")
            for member in members:
                name = PureWindowsPath(member.filename)  # accepts both path separators
                has_drive = any(PureWindowsPath(part).drive for part in name.parts)
                if name.anchor or ".." in name.parts or has_drive:
                    raise InputError(
                        f"{archive} contains {member.filename}, a path outside the archive. Zip it again."
                    )
                if name.parts and not any(map(is_system_file, name.parts)):
                    target = directory.joinpath(*name.parts)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with zip_file.open(member) as reader, target.open("wb") as writer:
                        shutil.copyfileobj(reader, writer)
