"""Camera shake: a smooth random rotation over time, as of a handheld camera or a loose mount."""

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from blender_scenes.scene import FloatArray
from synth.camera.projection import MAX_RAY_RADIUS, CameraView, Lens

FREQUENCIES_HZ = np.array([0.15, 0.4, 1.1, 3.0])  # from drift to tremor
FREQUENCY_FACTORS = (0.7, 1.4)  # sampled for each axis and frequency
AMPLITUDE_FRACTIONS = np.array([0.45, 0.3, 0.18, 0.07])  # of each frequency; they sum to 1


@dataclass(frozen=True, eq=False)
class CameraShake:
    """A sum of sinusoids about each of the camera's three axes."""

    amplitude: float  # the largest angle about one axis, in radians
    frequencies_hz: FloatArray  # (3, n)
    phases: FloatArray  # (3, n), in cycles

    @classmethod
    def sample(cls, amplitude_deg: float, rng: np.random.Generator) -> Self:
        shape = 3, len(FREQUENCIES_HZ)
        frequencies_hz = FREQUENCIES_HZ * rng.uniform(*FREQUENCY_FACTORS, shape)
        return cls(math.radians(amplitude_deg), frequencies_hz, rng.random(shape))

    def rotate_view(self, view: CameraView, time_s: float) -> CameraView:
        if not self.amplitude:
            return view
        oscillations = np.sin(math.tau * (self.frequencies_hz * time_s + self.phases))
        rotation, _ = cv2.Rodrigues(self.amplitude * oscillations @ AMPLITUDE_FRACTIONS)
        return replace(view, rotation=rotation @ view.rotation)

    def widen_view(self, view: CameraView) -> CameraView:
        """Return a distortion-free view that contains every rotated `view`."""
        if not self.amplitude:
            return view
        focal_px, size_px = view.lens.focal_px, np.array(view.lens.canvas_size)
        x, y = size_px / 2 / focal_px
        # An edge of the frustum moves by the rotation about one axis, and by a part of the other two.
        edges = np.array([x, y])
        margins = self.amplitude * (1 + edges[::-1] * (1 + edges) / (1 + edges**2))
        half_angles = np.minimum(np.arctan(edges) + margins, math.atan(MAX_RAY_RADIUS))
        width, height = np.ceil(2 * focal_px * np.tan(half_angles)).astype(int).tolist()
        return replace(view, lens=Lens(width, height, focal_px))
