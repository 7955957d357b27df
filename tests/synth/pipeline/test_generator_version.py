"""Detects code changes that alter labels, and therefore require a new GENERATOR_VERSION.

A hash of floating-point labels would depend on the CPU. So only the discrete labels of each fixed scene are
hashed, and the numeric labels are reduced to weighted sums that are compared with a tolerance.
"""

from itertools import islice

import numpy as np
import pytest

from synth import check, versions
from synth.datasets.defects import parse_defects
from synth.pipeline.job import build_origin, create_job, hash_json
from synth.pipeline.sample_renderer import get_scene_sampler, render_sample
from synth.quality.checks import CorrectionLoop
from synth.quality.coverage import iter_assignments
from synth.workers.context import WorkerContext

EXPECTED_GENERATOR_VERSION = 4
# By recipe: the hash of the discrete labels, then the checksums in the order of TOLERANCES.
EXPECTED_SIGNATURES = {
    "landes_dense": ("eca2277be8fc", 38831.871, 65587.217, 328240.523, 2859.143),
    "geese_outdoors": ("93cf2994b62c", 2615.067, 46121.667, 15297.504, -5.311),
    "carcass_line": ("88cccb6ed44f", 1941.364, 28865.5, 15224.181, 13.026),
    "holstein_behavior": ("2883a4c1c35d", 17131.197, 44711.355, 272778.203, 478.892),
    "saanen_barn": ("c9fbc7a6c5f8", 5056.41, 24319.889, 68595.4, -174.886),
    "pig_pen": ("f1ac507ac027", 37548.879, 50615.691, 342248.118, -225.5),
    "landes_passage": ("4fc686f2f141", 6698.127, 4176.0, 0.0, 0.0),
}
# Each allows a few rounding differences, or a few pixel centres on the other side of an edge.
TOLERANCES = {"bbox": 4, "area": 20, "keypoints": 4, "cuboid": 0.02}
SCENE_COUNT = 2


def generate_annotations(recipe_name):
    """Return the assignments and annotations of a recipe's first scenes, without rendering."""
    settings = {"seed": 7, "image.width": 320, "image.height": 240}
    if recipe_name == "landes_passage":
        # A sparse flow, because the collisions in a dense crowd amplify last-bit differences.
        settings |= {
            "video.labels_only": True,
            "video.clip_frames": 20,
            "video.flow": "sparse",
            "coverage": [],
        }
    job, context = create_job(check(recipe_name, settings)), WorkerContext()
    assignments = list(islice(iter_assignments(job.recipe, [0.3] * len(job.recipe.coverage)), SCENE_COUNT))
    annotations = []
    for assignment in assignments:
        if job.recipe.video:
            annotations += render_sample(context, job, assignment)[0].frames[-1].annotations
        else:
            scene = CorrectionLoop(job.recipe, assignment).sample_valid_scene(get_scene_sampler(context, job))
            annotations += scene.labels.annotations
    return assignments, annotations


def compute_signature(assignments, annotations):
    discrete_labels = [(assignment.split, assignment.assigned_targets) for assignment in assignments]
    for animal in annotations:
        defect_types = [defect.type for defect in parse_defects(animal) or ()]
        discrete_labels.append(
            (animal.category, animal.track_id, animal.attributes.get("posture"), defect_types)
        )
    checksums = []
    for field in TOLERANCES:
        values = np.concatenate([np.ravel(getattr(annotation, field) or ()) for annotation in annotations])
        # The weights depend on position, so that permuted or opposite changes do not cancel.
        checksums.append(round(float(values @ np.linspace(1, 2, len(values))), 3))
    return hash_json(discrete_labels)[:12], *checksums


@pytest.mark.parametrize("recipe_name", EXPECTED_SIGNATURES)
def test_labels_match_generator_version(recipe_name):
    assert versions.GENERATOR_VERSION == EXPECTED_GENERATOR_VERSION, (
        "Update the expected values in this file."
    )
    signature = compute_signature(*generate_annotations(recipe_name))
    expected_hash, *expected_checksums = EXPECTED_SIGNATURES[recipe_name]
    differences = np.abs(np.subtract(signature[1:], expected_checksums))
    assert signature[0] == expected_hash and all(differences <= list(TOLERANCES.values())), (
        f"The labels of {recipe_name} changed. If that is intended, increment GENERATOR_VERSION in "
        "synth/versions.py and EXPECTED_GENERATOR_VERSION here (unless you changed only YAML files, which "
        f"the fingerprint already covers), and set EXPECTED_SIGNATURES[{recipe_name!r}] to {signature}."
    )


def test_fingerprint_depends_on_generator_and_bpy_versions_but_not_on_release(monkeypatch):
    checked = check("landes_dense")

    def compute_fingerprint(generator=1, herdsynth="1.0", bpy="5.3.0"):
        monkeypatch.setattr(versions, "GENERATOR_VERSION", generator)
        monkeypatch.setattr(versions, "version", {"herdsynth": herdsynth, "bpy": bpy}.get)
        return build_origin(create_job(checked), checked.name).fingerprint

    assert compute_fingerprint(herdsynth="1.1") == compute_fingerprint()
    assert compute_fingerprint(generator=2) != compute_fingerprint()
    assert compute_fingerprint(bpy="5.3.1") != compute_fingerprint()
