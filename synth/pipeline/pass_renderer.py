"""Computes the depth and normal maps of an annotated scene, resampled through the lens as its masks are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from synth.datasets.passes import EncodedPasses, encode_depth, encode_normals
from synth.environments.backdrop import load_backdrop
from synth.pipeline.job import RenderJob
from synth.sampling.scene_sampler import AnnotatedScene
from synth.shading.gbuffer import compute_normal_pass
from synth.workers.context import WorkerContext


@dataclass
class _FloorMaskCache:
    recipe_hash: str = ""
    floor_mask: NDArray[np.bool_] | None = None


def render_passes(context: WorkerContext, job: RenderJob, annotated: AnnotatedScene) -> EncodedPasses:
    """Return the PNG file of each of the recipe's `labels.passes`."""
    passes: EncodedPasses = {}
    if not (names := job.recipe.labels.passes):
        return passes
    lens, zbuffer = annotated.sampled_scene.viewpoint.view.lens, annotated.labels.zbuffer
    inverse_depth = lens.warp_nearest(zbuffer.inverse_depth)
    has_surface = inverse_depth > 0
    if annotated.sampled_scene.compositor:
        has_surface &= _find_known_backdrop_pixels(context, job, annotated)
    if "depth" in names:
        depth_m = np.divide(1, inverse_depth, out=np.zeros_like(inverse_depth), where=has_surface)
        passes["depth"] = encode_depth(depth_m)
    if "normal" in names:
        canvas = compute_normal_pass(annotated.sampled_scene.scene, zbuffer)
        normals = np.dstack([lens.warp_nearest(canvas[..., axis]) for axis in range(3)])
        passes["normal"] = encode_normals(normals * has_surface[..., None])
    return passes


def _find_known_backdrop_pixels(
    context: WorkerContext, job: RenderJob, annotated: AnnotatedScene
) -> NDArray[np.bool_]:
    """Return the image pixels of rendered objects and of the photo's floor polygon.

    Elsewhere the z-buffer holds a proxy: the foreground holdout, or the ground plane behind a wall.
    """
    cache, recipe_hash = context.get_cache(_FloorMaskCache), job.fingerprint_parts["recipe"]
    if cache.floor_mask is None or cache.recipe_hash != recipe_hash:
        cache.recipe_hash, cache.floor_mask = recipe_hash, load_backdrop(job.recipe).floor_mask
    scene = annotated.sampled_scene
    assert scene.compositor
    # The scene starts with the proxies, of which the ground plane is the first.
    draw_index = scene.viewpoint.view.lens.warp_nearest(annotated.labels.zbuffer.draw_index)
    return (draw_index >= len(scene.compositor.proxy_instances)) | ((draw_index == 0) & cache.floor_mask)
