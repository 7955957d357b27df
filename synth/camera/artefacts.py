"""Samples the artefacts that are constant for a surveillance camera, and so for a whole clip."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from synth.camera.privacy_masks import sample_privacy_mask
from synth.camera.projection import CameraView
from synth.randomness import RandomStreams


def add_camera_artefacts(view: CameraView, settings: Mapping[str, Any], streams: RandomStreams) -> CameraView:
    """Return `view` with the privacy mask, lens dirt and timestamp that `settings` enable."""
    if streams.sample_fraction("has privacy mask") < settings["camera.overlay.privacy_masks"]:
        mask = sample_privacy_mask(view.lens.width, view.lens.height, streams.create_rng("privacy mask"))
        view = replace(view, lens=replace(view.lens, privacy_mask=mask))
    if settings["camera.lens_dirt"]:
        view = replace(view, dirt_seed=int(streams.create_rng("lens dirt").integers(2**63)))
    if streams.sample_fraction("has timestamp") < settings["camera.overlay.timestamp"]:
        view = replace(view, timestamp_seed=int(streams.create_rng("timestamp").integers(2**63)))
    return view
