import pytest

from synth.errors import InputError
from synth.output_paths import (
    lock_output_directory,
    lock_output_file,
    validate_no_overlap,
    validate_output_directory,
    validate_output_file,
)


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("content", encoding="utf-8")


def list_files(root):
    return {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("output", ["data", "data/out", ".", "link/out", "other/../data"])
def test_output_that_overlaps_an_input_is_rejected(tmp_path, output):
    (tmp_path / "link").symlink_to(tmp_path / "data")
    with pytest.raises(InputError, match="overlaps the input"):
        validate_no_overlap(tmp_path / output, [None, tmp_path / "data"])


def test_sibling_with_a_common_prefix_does_not_overlap(tmp_path):
    validate_no_overlap(tmp_path / "data-2", [None, tmp_path / "data"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("user.html", "will not be overwritten"),
        ("own", "will not be overwritten"),
        ("new.txt", "must end in .html or .htm"),
        ("user.html/new.html", "is a file, not a directory"),
    ],
)
def test_invalid_output_file_is_rejected(tmp_path, name, message):
    create_files(tmp_path, "user.html", "own/own.html")
    with pytest.raises(InputError, match=message):
        validate_output_file(tmp_path / name, [".html", ".htm"], lambda path: path.stem == "own")


@pytest.mark.parametrize("name", ["own.html", "new/NEW.HTML"])
def test_new_or_replaceable_file_is_accepted_without_writing(tmp_path, name):
    create_files(tmp_path, "own.html")
    validate_output_file(tmp_path / name, [".html"], lambda path: path.stem == "own")
    assert [path.name for path in tmp_path.iterdir()] == ["own.html"]


def test_directory_may_contain_own_output_and_ignored_files(tmp_path):
    create_files(tmp_path, "a/own.txt", "own/any.txt", ".DS_Store", ".ipynb_checkpoints/any.txt")
    (tmp_path / "empty").mkdir()
    own_paths = validate_output_directory(tmp_path, lambda path: path.stem == "own")
    assert own_paths == [tmp_path / "a/own.txt", tmp_path / "own"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out", "already contains a/notes.txt"),
        ("linked", "already contains link"),
        ("out/a/notes.txt", "is a file, not a directory"),
        ("out/a/notes.txt/new", "is a file, not a directory"),
    ],
)
def test_invalid_output_directory_is_rejected(tmp_path, name, message):
    create_files(tmp_path, "out/a/notes.txt", "linked/.gitkeep")
    (tmp_path / "empty").mkdir()
    (tmp_path / "linked/link").symlink_to(tmp_path / "empty")
    with pytest.raises(InputError, match=message):
        validate_output_directory(tmp_path / name)


@pytest.mark.parametrize("lock_output", [lock_output_directory, lock_output_file])
def test_lock_is_exclusive_and_leaves_no_file(tmp_path, lock_output):
    path = tmp_path / "new/out"
    with lock_output(path):
        for _ in range(2):  # a failed attempt must not release the lock
            with pytest.raises(InputError, match="Another process is writing"), lock_output(path):
                pass
    with pytest.raises(KeyboardInterrupt), lock_output(path):
        raise KeyboardInterrupt
    assert list_files(tmp_path) == set()


def test_directory_lock_deletes_partial_files_except_in_locked_subdirectories(tmp_path):
    with lock_output_directory(tmp_path / "running"):
        create_files(tmp_path, "a/.x.jpg.12.partial", "video.partial", "running/.y.jpg.13.partial")
        with lock_output_directory(tmp_path):
            pass
    assert list_files(tmp_path) == {"video.partial", "running/.y.jpg.13.partial"}


def test_file_lock_affects_only_its_own_file(tmp_path):
    create_files(tmp_path, ".a[1].png.12.partial", ".b.png.13.partial")
    with lock_output_file(tmp_path / "a[1].png"), lock_output_file(tmp_path / "c.png"):
        pass
    assert list_files(tmp_path) == {".b.png.13.partial"}
