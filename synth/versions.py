"""The software versions that determine a dataset's content."""

import platform
from importlib.metadata import PackageNotFoundError, version

from synth.errors import SynthError

# Part of every dataset's fingerprint, so that one dataset never mixes frames of two generators. Increment it
# whenever the same recipe and seed give different labels or visibly different images.
# tests/synth/pipeline/test_generator_version.py detects changed labels, but not changed images.
GENERATOR_VERSION = 4
NO_BLENDER = "none"


def get_versions(needs_blender: bool) -> dict[str, str]:
    """Return the manifest's `versions`. The bpy version is NO_BLENDER if bpy is unused or not installed."""
    return {
        "herdsynth": version("herdsynth"),
        "generator": str(GENERATOR_VERSION),
        "bpy": _get_bpy_version() if needs_blender else NO_BLENDER,
    }


def require_blender() -> None:
    if _get_bpy_version() == NO_BLENDER:
        raise SynthError(
            f"Rendering needs Blender's bpy 5.3, which is not installed in this Python "
            f"{platform.python_version()} on {platform.machine()}. It exists for Python 3.13 only, and not "
            "for Linux on Arm. Install herdsynth under Python 3.13 (`make setup` fetches one), or render on "
            "another machine and copy the dataset here."
        )


def _get_bpy_version() -> str:
    try:
        return version("bpy")
    except PackageNotFoundError:
        return NO_BLENDER
