import configparser
import csv
import json
import shutil

import av
import numpy as np
import pytest
from PIL import Image

from synth import InputError, inspect, preview, render, verify
from synth.datasets.folder import open_dataset

pytestmark = pytest.mark.usefixtures("reuse_workers")

SMALL_SETTINGS = [
    "image={width: 128, height: 64}",
    "camera.hfov_deg=30",
    "splits={train: 0, val: 1, test: 1}",
    "video.fps=2",
    "video.clip_frames=4",
    "video.flow=dense",
]
LABELS_ONLY_SETTINGS = [*SMALL_SETTINGS, "video.fps=10", "video.clip_frames=120", "video.labels_only=true"]


@pytest.fixture(scope="module")
def rendered_video(tmp_path_factory):
    result = render(
        "landes_passage", tmp_path_factory.mktemp("filmed"), frames=8, settings=SMALL_SETTINGS, workers=1
    )
    assert not result.failures
    return result


def test_clip_has_mp4_tracks_and_labelled_frames_in_one_split(rendered_video):
    root, images = rendered_video.folder, open_dataset(rendered_video.folder).images
    assert verify(root).ok and "clip000001" in (root / "report.html").read_text()
    assert [clip.split for clip in rendered_video.manifest.clips] == ["val", "test"]
    for clip in rendered_video.manifest.clips:
        clip_images = [image for image in images if image.scene["video"]["clip"] == clip.name]
        assert [(image.split, image.scene["video"]["frame"]) for image in clip_images] == [
            (clip.split, n) for n in (1, 2, 3, 4)
        ]
        assert min(image.scene["index_agreement"] for image in clip_images) >= 0.998
        assert len({(image.scene["intensity"], json.dumps(image.camera)) for image in clip_images}) == 1
        rows = np.loadtxt(root / "mot" / clip.name / "gt" / "gt.txt", delimiter=",")
        assert rows[rows[:, 6] == 1][:, [0, 1, 2, 3, 4, 5, 8]].tolist() == sorted(
            [frame, animal.track_id, *animal.amodal_bbox, animal.visibility]
            for frame, image in enumerate(clip_images, 1)
            for animal in image.annotations
        )
        sequence_info = configparser.ConfigParser()
        sequence_info.read(root / "mot" / clip.name / "seqinfo.ini")
        assert [sequence_info["Sequence"][key] for key in ("frameRate", "seqLength", "imWidth")] == [
            "2",
            "4",
            "128",
        ]
        with av.open(root / "videos" / f"{clip.name}.mp4") as video:
            decoded_frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode()]
        mean_errors = [
            [np.abs(frame - np.asarray(Image.open(image.path))).mean() for image in clip_images]
            for frame in decoded_frames
        ]
        assert np.argmin(mean_errors, axis=1).tolist() == [0, 1, 2, 3]


def test_missing_frame_inside_clip_is_reproduced(rendered_video, tmp_path):
    root = shutil.copytree(rendered_video.folder, tmp_path / "copy")
    (root / "records" / "000002.json").unlink()
    (root / "videos" / "clip000001.mp4").write_bytes(b"truncated")
    assert {problem.file for problem in verify(root).problems} == {
        "records/000002.json",
        "videos/clip000001.mp4",
    }
    result = render("landes_passage", root, frames=8, settings=SMALL_SETTINGS, workers=1)
    assert result.new_frames == 1 and verify(root).ok
    for name, checksum in rendered_video.manifest.checksums.items():
        assert not name.startswith(("mot", "labels")) or result.manifest.checksums[name] == checksum


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_extended_labels_only_dataset_equals_single_run_and_never_imports_bpy(
    tmp_path, set_render_hook, workers
):
    set_render_hook("assert 'bpy' not in sys.modules")
    single_run = render(
        "landes_passage", tmp_path / "whole", frames=170, settings=LABELS_ONLY_SETTINGS, workers=1
    )
    assert (
        render(
            "landes_passage", tmp_path / "parts", frames=60, settings=LABELS_ONLY_SETTINGS, workers=1
        ).new_frames
        == 100
    )
    extended = render(
        "landes_passage", tmp_path / "parts", frames=170, settings=LABELS_ONLY_SETTINGS, workers=workers
    )
    assert not single_run.failures and verify(extended.folder).ok
    assert extended.manifest.checksums == single_run.manifest.checksums
    assert [clip.frames for clip in single_run.manifest.clips] == [120, 50]
    assert not {"images", "videos", "labels"} & {path.name for path in single_run.folder.iterdir()}
    with (single_run.folder / "mot" / "clip000000" / "crossings.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == sum(single_run.manifest.clips[0].crossings.values()) > 5
    assert all(float(row["time_s"]) == pytest.approx((int(row["frame"]) - 1) / 10) for row in rows)
    with pytest.raises(InputError, match="has no images"):
        open_dataset(single_run.folder)


@pytest.mark.slow
def test_first_clips_cycle_through_flows_and_one_frame_clips_are_stills(tmp_path):
    settings = [*SMALL_SETTINGS[:3], "video.labels_only=true"]
    clips = render(
        "landes_passage", tmp_path / "a", frames=6, settings=[*settings, "video.clip_frames=2"], workers=1
    )
    assert [clip.flow for clip in clips.manifest.clips] == ["sparse", "medium", "dense"]
    assert sum(target.share for target in clips.manifest.targets) == pytest.approx(1, abs=0.001)
    stills = render(
        "landes_passage",
        tmp_path / "b",
        frames=1,
        settings=[*SMALL_SETTINGS, "video.clip_frames=1"],
        workers=1,
    )
    assert len(open_dataset(stills.folder).images) == 1 and not (stills.folder / "mot").exists()


@pytest.mark.slow
def test_preview_and_inspect_render_labels_only_recipe(tmp_path):
    result = preview(
        "landes_passage", tmp_path / "sheet.png", frames=2, settings=LABELS_ONLY_SETTINGS, workers=1
    )
    assert result.frames == 2 and not result.failures
    assert (
        inspect("landes_passage", 125, tmp_path / "frame.blend", settings=LABELS_ONLY_SETTINGS).stat().st_size
        > 1e5
    )


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "frames"), [(LABELS_ONLY_SETTINGS, 6000), (SMALL_SETTINGS, 400)])
def test_worker_memory_is_constant_over_long_clip(tmp_path, set_render_hook, settings, frames):
    log_path = tmp_path / "memory.txt"
    set_render_hook(
        f"import psutil; print(psutil.Process().memory_info().rss, file=open({str(log_path)!r}, 'a'))"
    )
    render(
        "landes_passage",
        tmp_path / "long",
        frames=frames,
        settings=[*settings, f"video.clip_frames={frames}"],
        workers=1,
    )
    resident_bytes = np.loadtxt(log_path)
    assert resident_bytes[-1] < resident_bytes[len(resident_bytes) // 2] * 1.05


def test_dropped_class_has_no_tracks_or_crossings(tmp_path):
    settings = {"video.labels_only": True, "video.clip_frames": 150, "coverage": []}
    settings["animals.species"] = {"landes_goose": 1, "white_duck": 1}
    clip, track_sets = tmp_path / "mot" / "clip000000", []
    for classes in ({}, {"duck": None}):
        render(
            "landes_passage", tmp_path, frames=150, settings=settings | {"labels.classes": classes}, workers=1
        )
        crossing_ids = {
            row["track_id"] for row in csv.DictReader((clip / "crossings.csv").read_text().splitlines())
        }
        rows = list(csv.reader((clip / "gt" / "gt.txt").read_text().splitlines()))
        track_sets.append((crossing_ids, {row[1] for row in rows}, {row[1] for row in rows if row[7] == "1"}))
    (crossing_ids, _, first_class_ids), (remaining_crossing_ids, goose_ids, _) = track_sets
    assert remaining_crossing_ids == crossing_ids & goose_ids != crossing_ids
    assert goose_ids in (first_class_ids, track_sets[0][1] - first_class_ids)
