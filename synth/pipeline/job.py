"""The inputs that a worker needs to render any sample of a dataset, and the dataset's fingerprint."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from synth.bodies.species import SpeciesMix
from synth.datasets.annotations import Category
from synth.datasets.manifest import RenderOrigin
from synth.environments.schema import Environment
from synth.recipes.field_types import WITH_PATHS
from synth.recipes.overrides import replace_settings
from synth.recipes.schema import Recipe
from synth.sampling.behaviours import get_dataset_categories
from synth.shading.quality import RENDER_SETTINGS, RenderSettings
from synth.validation import CheckedRecipe
from synth.versions import get_versions

# The seed is a separate fingerprint part. Species and place (environment) files are hashed by content.
SETTINGS_EXCLUDED_FROM_HASH: dict[str, Any] = {
    **dict.fromkeys(("description", "frames", "seed", "labels", "place", "fitted_on"), True),
    "animals": {"species", "distractors"},
}


@dataclass(frozen=True)
class RenderJob:
    recipe: Recipe
    mix: SpeciesMix  # the species and their fractions of the animals
    place: Environment
    fingerprint_parts: dict[str, str]  # a digest for each input that determines the scenes
    needs_blender: bool  # False with `video.labels_only`, which writes tracks without images

    @property
    def sample_count(self) -> int:
        video, frames = self.recipe.video, self.recipe.frames
        return video.count_samples(frames) if video else frames

    @property
    def clip_frames(self) -> int:
        return self.recipe.video.clip_frames if self.recipe.video else 1

    @property
    def render_settings(self) -> RenderSettings:
        return RENDER_SETTINGS[self.recipe.image.quality]

    @property
    def categories(self) -> tuple[Category, ...]:
        return get_dataset_categories(self.recipe, self.mix)


def create_job(checked: CheckedRecipe, force_images: bool = False) -> RenderJob:
    """Create the job of a validated recipe. `force_images` disables `video.labels_only`: scenes are equal."""
    recipe = checked.recipe
    if force_images and recipe.video:
        recipe = replace_settings(recipe, {"video.labels_only": False})
    needs_blender = not (recipe.video and recipe.video.labels_only)
    versions = get_versions(needs_blender)
    fingerprint_parts = {
        "recipe": hash_json(recipe.model_dump(mode="json", exclude=SETTINGS_EXCLUDED_FROM_HASH)),
        "seed": str(recipe.seed),
        "species": hash_json(_list_species_content(checked.mix)),
        "place": hash_json(checked.place.model_dump_json()),
        # The release number is excluded, so that a later release with the same generator can extend it.
        "versions": hash_json([versions["generator"], versions["bpy"]]),
    }
    return RenderJob(recipe, checked.mix, checked.place, fingerprint_parts, needs_blender)


def _list_species_content(mix: SpeciesMix) -> list[Any]:
    content = [mix.fractions, *(species.model_dump_json() for species in mix.species)]
    return [*content, _list_species_content(mix.distractors)] if mix.distractors else content


def build_origin(job: RenderJob, name: str) -> RenderOrigin:
    return RenderOrigin(
        name=name,
        recipe=job.recipe.model_dump(mode="json", context=WITH_PATHS),
        seed=job.recipe.seed,
        fingerprint=hash_json(job.fingerprint_parts),
        fingerprint_parts=job.fingerprint_parts,
        versions=get_versions(job.needs_blender),
        categories=job.categories,
        labels=job.recipe.labels,
        variant_counts={
            f"{species.name} {name}": posture.variants
            for species in job.mix.species
            for name, posture in species.postures.items()
        },
    )


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
