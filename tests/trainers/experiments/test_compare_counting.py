import json

import numpy as np

from synth.datasets.video_writer import open_video_writer
from tests.trainers.fast_training import build_fast_options, write_sim_and_real


def test_each_condition_counts_the_clips_and_an_invalid_line_fails_before_training(synth, tmp_path):
    sim, real = write_sim_and_real(tmp_path)
    with open_video_writer(tmp_path / "gate.mp4", 64, 64, 10) as write_frame:
        for _ in range(5):
            write_frame(np.zeros((64, 64, 3), np.uint8))
    (tmp_path / "truth.csv").write_text("clip,in,out\ngate,2,1\n")
    out = tmp_path / "out"
    arguments = "compare", "goose", "--sim", sim, "--real", real, "--out", out
    arguments += tuple(build_fast_options(sim_steps=1, real_steps=1))
    arguments += "--video", tmp_path / "gate.mp4", "--truth", tmp_path / "truth.csv", "--json"

    assert (synth(*arguments, "--line", "0,99,64,99").status, out.exists()) == (2, False)
    counting = json.loads(synth(*arguments, "--line", "0,32,64,32").out)["counting"]
    assert [(score["true"], score["counted"], score["mae"]) for score in counting.values()] == [(3, 0, 3)] * 3
    assert "| seed-0/sim-only | 3 | 0 | 0.00% | 3 | 3 |" in (out / "counting.md").read_text()
