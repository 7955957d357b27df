"""Colour images with 16 bits per channel, of which a camera may use only the lowest 10 to 14."""

import av
import cv2
import numpy as np
import pytest
import tifffile

from synth.datasets.pictures import UnreadableImageError, read_image_size, read_picture
from tests.synth.importing.exports import make_texture, write_file

RGB = make_texture(0, (48, 32))


def scale_to_bits(pixels, bit_count):
    return (pixels / 255 * (2**bit_count - 1)).round().astype(np.uint16)


@pytest.mark.parametrize("bit_count", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("has_alpha", [False, True])
def test_import_stores_16_bit_colour_as_8_bit_rgb(source, run_import, bit_count, suffix, has_alpha):
    write_file(source / "a.txt", "0 0.5 0.5 0.5 0.5")
    bgr = cv2.cvtColor(RGB, cv2.COLOR_RGB2BGRA if has_alpha else cv2.COLOR_RGB2BGR)
    cv2.imwrite(source / f"a{suffix}", scale_to_bits(bgr, bit_count))
    result = run_import(source)
    assert np.array_equal(cv2.imread(result.images["a"].path, cv2.IMREAD_UNCHANGED)[..., ::-1], RGB)
    assert "from 16-bit RGB" in result.format_diagnostics("repaired")


@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">"}, {"compression": "zlib"}, {"tile": (16, 16)}, {"bigtiff": True}]
)
@pytest.mark.parametrize("is_planar", [False, True])
@pytest.mark.parametrize("orientation", [1, 6])
def test_12_bit_tiff_layouts(tmp_path, options, is_planar, orientation):
    values = scale_to_bits(RGB.transpose(2, 0, 1) if is_planar else RGB, 12)
    tags = {"planarconfig": "separate" if is_planar else "contig", "extratags": [(274, "H", 1, orientation)]}
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", **tags, **options)
    expected = RGB if orientation == 1 else np.rot90(RGB, -1)
    assert np.array_equal(read_picture(tmp_path / "a.tif"), expected)
    assert read_image_size(tmp_path / "a.tif") == expected.shape[1::-1]


def test_12_bit_grey_png_with_alpha(tmp_path):
    values = np.dstack([scale_to_bits(RGB[..., 0], 12), np.full(RGB.shape[:2], 65535)]).astype(">u2")
    frame = av.VideoFrame(48, 32, "ya16be")
    frame.planes[0].update(values.tobytes())
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 48, 32, "ya16be"
    (tmp_path / "a.png").write_bytes(b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode()])))
    assert np.array_equal(read_picture(tmp_path / "a.png"), RGB[..., [0, 0, 0]])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_truncated_16_bit_file_is_unreadable(tmp_path, suffix):
    content = cv2.imencode(suffix, scale_to_bits(RGB, 12))[1].tobytes()
    (tmp_path / f"a{suffix}").write_bytes(content[: len(content) // 2])
    with pytest.raises(UnreadableImageError):
        read_picture(tmp_path / f"a{suffix}")
