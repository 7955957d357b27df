import av
import numpy as np
import pytest

from synth.datasets.video_writer import open_video_writer


@pytest.mark.parametrize(("width", "height", "fps"), [(64, 48, 30), (65, 47, 30000 / 1001)])
def test_video_preserves_frames_colours_and_fps(tmp_path, width, height, fps):
    colours = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
    with open_video_writer(tmp_path / "clip.mp4", width, height, fps) as write_frame:
        for colour in colours:
            write_frame(np.full((height, width, 3), colour, np.uint8))
    with av.open(tmp_path / "clip.mp4") as container:
        [stream] = container.streams
        assert (stream.codec_context.name, float(stream.average_rate)) == ("h264", pytest.approx(fps))
        means = [
            frame.to_ndarray(format="rgb24")[:height, :width].mean((0, 1)) for frame in container.decode()
        ]
    assert np.array(means) == pytest.approx(np.array(colours), abs=4)


def test_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(KeyError), open_video_writer(tmp_path / "clip.mp4", 64, 48, 30):
        raise KeyError
    assert not list(tmp_path.iterdir())
