import json

import numpy as np
import pytest
from PIL import Image

from scripts.blind_crops import CropFilter, score_answers, write_sheets
from synth.datasets.annotations import Annotation, Category, LabelledImage
from synth.datasets.folder import write_dataset
from synth.errors import InputError

COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255)}


@pytest.fixture
def sheets_root(tmp_path):
    """Twelve red squares and four blue, of which one is mostly hidden. Six are sampled."""
    (tmp_path / "set/images/train").mkdir(parents=True)
    images = []
    for number in range(16):
        name, path = "blue" if number < 4 else "red", tmp_path / f"set/images/train/{number}.png"
        Image.new("RGB", (100, 100), COLOURS[name]).save(path)
        square = Annotation(name, (10, 10, 80, 80), 6400, visibility=1 if number else 0.3)
        images.append(LabelledImage(path, 100, 100, (square,), "train"))
    write_dataset(tmp_path / "set", [Category(name) for name in COLOURS], images)
    write_sheets(tmp_path / "sheets", tmp_path / "set", tmp_path / "key.json", 6, 1, CropFilter())
    return tmp_path


def test_correct_answers_score_full_accuracy(sheets_root):
    sheet = np.asarray(Image.open(sheets_root / "sheets/sheet_01.png"))
    centres = [sheet[170 + 320 * (position // 5), 150 + 304 * (position % 5)] for position in range(6)]
    response = ["Red" if centre[0] else "blue" for centre in centres]
    rows = "".join(f"{number};{name}\r\n" for number, name in enumerate(response, 1))
    (sheets_root / "answers.csv").write_text(f"crop;class\r\n\r\n{rows}", encoding="utf-8-sig")
    assert score_answers(sheets_root / "key.json", sheets_root / "answers.csv")["by_class"] == {
        "red": "3/3",
        "blue": "3/3",
    }
    assert "0.png" not in [
        crop["image"] for crop in json.loads((sheets_root / "key.json").read_text())["crops"]
    ]


def test_wrong_and_missing_answers_lower_accuracy(sheets_root):
    (sheets_root / "answers.txt").write_text("".join(f"{number} red\n" for number in range(1, 7)))
    scores = score_answers(sheets_root / "key.json", sheets_root / "answers.txt")
    assert (scores["share"], scores["confused"]) == (0.5, {"blue as red": 3})
    (sheets_root / "answers.txt").write_text("1 red")
    assert score_answers(sheets_root / "key.json", sheets_root / "answers.txt")["share"] < 0.2


@pytest.mark.parametrize("text", ["1 green", "7 red", "1 red\n1 blue", ""])
def test_invalid_answers_are_rejected(sheets_root, text):
    (sheets_root / "answers.txt").write_text(text)
    with pytest.raises(InputError, match=r"answers\.txt"):
        score_answers(sheets_root / "key.json", sheets_root / "answers.txt")


def test_error_names_class_with_too_few_crops(sheets_root):
    with pytest.raises(InputError, match="Only 3 of class blue"):
        write_sheets(sheets_root / "more", sheets_root / "set", sheets_root / "more.json", 8, 1, CropFilter())
