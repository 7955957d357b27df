"""Content signatures match copies of an image, but not other frames of its camera."""

import pytest
from PIL import ExifTags, Image

from synth.datasets.annotations import Annotation, LabelledImage
from synth.datasets.pictures import fill_ignore_regions
from synth.datasets.signatures import SignatureIndex, compute_signature
from tests.synth.importing.exports import make_texture, write_file


def make_frame(animal_left):
    pixels = make_texture(0, (641, 483))
    pixels[200:224, animal_left : animal_left + 24] = 250
    return pixels


@pytest.fixture
def index(tmp_path):
    frames = make_texture(1), make_frame(100)
    return SignatureIndex(compute_signature(write_file(tmp_path / "a.png", frame)) for frame in frames)


@pytest.mark.parametrize("size", [(641, 483), (1280, 960), (224, 224)])
@pytest.mark.parametrize("transpose", [None, *Image.Transpose])
def test_resized_and_reoriented_jpeg_matches(tmp_path, index, size, transpose):
    image, exif = Image.fromarray(make_frame(100)).resize(size), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    (image if transpose is None else image.transpose(transpose)).save(
        tmp_path / "b.jpg", quality=40, exif=exif
    )
    assert index.find_match(compute_signature(tmp_path / "b.jpg")) == 1


@pytest.mark.parametrize("animal_left", [124, 300])
def test_frame_with_a_moved_animal_does_not_match(tmp_path, index, animal_left):
    assert (
        index.find_match(compute_signature(write_file(tmp_path / "b.png", make_frame(animal_left)))) is None
    )


def test_original_matches_its_copy_with_filled_ignore_regions(tmp_path):
    annotations = (Annotation("goose", (0, 0, 300, 300), 9e4, iscrowd=True),)
    copy = write_file(tmp_path / "copy.jpg", fill_ignore_regions(make_frame(100), annotations))
    original = LabelledImage(write_file(tmp_path / "a.png", make_frame(100)), 641, 483, annotations)
    assert SignatureIndex([compute_signature(copy)]).contains_image(original)
    assert not SignatureIndex([]).contains_image(original)
