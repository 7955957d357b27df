from dataclasses import replace
from unittest.mock import patch

import cv2
import numpy as np
import pytest

from synth import check
from synth.camera import sensor
from synth.datasets.masks import decode_mask
from synth.datasets.passes import decode_pass
from synth.pipeline import frame_renderer
from synth.pipeline.job import create_job
from synth.pipeline.sample_renderer import render_sample
from synth.quality.coverage import SampleAssignment
from synth.workers.context import WorkerContext

CLIP_SETTINGS = (
    "image={width: 161, height: 91, quality: draft}",
    "video={fps: 1, clip_frames: 2}",
    "camera={hfov_deg: 50, jpeg_quality: 100, lens_dirt: 0, motion_blur_s: 0, sharpening: 0}",
    "camera.video_compression=0",
    "labels.passes=[depth, normal]",
    "coverage=[]",
)
PRIVACY_MASKS = "camera.overlay.privacy_masks=1"
LABEL_PRESERVING_SETTINGS = (
    "camera.lens_dirt=1",
    "camera.motion_blur_s=0.2",
    "camera.sharpening=2",
    "camera.overlay.timestamp=1",
    "camera.video_compression=0.8",
)


@pytest.fixture(scope="module")
def render_frame():
    """Return a function that renders a clip's frame, and returns its record, grey image and passes."""
    context = WorkerContext()

    def render_frame(*settings, frame_index=1):
        job = create_job(check("landes_passage", [*CLIP_SETTINGS, *settings]))
        sample, (jpeg,), passes = render_sample(context, job, SampleAssignment(frame_index, "test"))
        image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE).astype(int)
        return sample.frames[0], image, passes

    return render_frame


@pytest.fixture(scope="module")
def reference(render_frame):
    return render_frame()


@pytest.mark.parametrize("setting", LABEL_PRESERVING_SETTINGS)
def test_artefact_changes_pixels_but_no_label(render_frame, reference, setting):
    (frame, image, passes), (expected, expected_image, expected_passes) = render_frame(setting), reference
    assert frame.annotations and replace(frame, scene={}) == replace(expected, scene={})
    assert passes == expected_passes
    assert np.abs(image - expected_image).max() > 10


def test_clip_keeps_its_dirt_and_timestamp_layout_while_time_advances(render_frame):
    with (
        patch.object(sensor, "draw_timestamp", wraps=sensor.draw_timestamp) as draw_timestamp,
        patch.object(frame_renderer, "apply_lens_dirt", wraps=frame_renderer.apply_lens_dirt) as apply_dirt,
    ):
        render_frame(*LABEL_PRESERVING_SETTINGS)  # a clip's first frame is always rendered, for its checks
    (seed, first_time_s), *_, last_arguments = (call.args[1:] for call in draw_timestamp.call_args_list)
    assert first_time_s == 0 and last_arguments == (seed, 1)
    first_dirt, second_dirt = (call.args[1:] for call in apply_dirt.call_args_list)
    assert first_dirt == second_dirt


def test_privacy_mask_is_constant_in_a_clip_and_removed_from_labels_and_passes(render_frame, reference):
    *_, first_passes = render_frame(PRIVACY_MASKS, frame_index=0)
    (frame, image, passes), (unmasked, _, unmasked_passes) = render_frame(PRIVACY_MASKS), reference
    is_unmasked = decode_pass(first_passes["depth"]) > 0
    assert image[~is_unmasked].max() <= 3 and np.mean(image[is_unmasked] > 3) > 0.99
    for name, encoded in passes.items():
        values, unmasked_values = decode_pass(encoded), decode_pass(unmasked_passes[name])
        assert np.array_equal(values[is_unmasked], unmasked_values[is_unmasked])
        assert not values[~is_unmasked].any()
    labels = {annotation.track_id: annotation for annotation in frame.annotations}
    for annotation in unmasked.annotations:
        expected, actual = decode_mask(annotation.segmentation) & is_unmasked, labels.get(annotation.track_id)
        assert np.array_equal(decode_mask(actual.segmentation), expected) if actual else not expected.any()
    assert sum(label.area for label in frame.annotations) < sum(label.area for label in unmasked.annotations)
