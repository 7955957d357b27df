"""Edge-aware upsampling of values that Cycles computes on a sparse grid of pixels."""

import numpy as np
from numba import njit

from blender_scenes.scene import FloatArray, IntArray
from synth.labels.rasteriser import select_grid
from synth.shading.gbuffer import GBuffer

OTHER_INSTANCE_WEIGHT = 0.03
# A pixel whose four nearest samples have less weight than this, as on a thin part, uses the nearest 16.
MIN_NEAR_WEIGHT = 0.15
FALLBACK_WEIGHT = 1e-7


class SampleGrid:
    """The pixels of a G-buffer that are `stride` apart. `zbuffer` holds only these, and has their camera."""

    def __init__(self, gbuffer: GBuffer, stride: int) -> None:
        self.gbuffer, self.stride, self.zbuffer = gbuffer, stride, gbuffer.zbuffer.subsample(stride)

    def select(self, values: np.ndarray) -> np.ndarray:
        """Return the grid's (rows, columns, ...) entries of the G-buffer's (n, ...) `values`."""
        return select_grid(
            values.reshape(*self.gbuffer.zbuffer.draw_index.shape, *values.shape[1:]), self.stride
        )

    def upsample(
        self,
        values: FloatArray,
        is_valid: np.ndarray,
        fallback: FloatArray,
        target: GBuffer,
        pixels: IntArray,
    ) -> FloatArray:
        """Interpolate the grid's (rows, columns, 4) `values` to (m, 4) values at `pixels` of `target`.

        `target` is the grid's G-buffer, or that of a camera shifted by less than a pixel. A pixel with no
        valid sample nearby gets the (4,) `fallback`.
        """
        source = self.gbuffer
        draw_index = np.where(is_valid, self.zbuffer.draw_index, -1)
        positions = self.select(source.coordinates)[..., :3]
        samples = np.dstack([positions, self.select(source.normals), draw_index, values]).astype(np.float32)
        shift_px = np.subtract(target.scene.camera.shift_px, source.scene.camera.shift_px)
        origin_x, origin_y = (shift_px + self.stride // 2).tolist()
        surfaces = target.coordinates, target.normals, target.zbuffer.draw_index
        grid = origin_x, origin_y, float(self.stride)
        return _upsample(samples, grid, fallback.astype(np.float32), surfaces, pixels)


@njit(cache=True, fastmath=True, error_model="numpy")
def _upsample(
    samples: FloatArray,
    grid: tuple[float, float, float],
    fallback: FloatArray,
    surfaces: tuple[FloatArray, FloatArray, IntArray],
    pixels: IntArray,
) -> FloatArray:
    """A joint bilateral filter. A sample's 11 channels are its position, normal, draw index and values.

    `grid` is the first sample's column and row among the pixels, and the stride. Constants are cast to
    float32, because Numba would otherwise compute in double precision.
    """
    coordinates, normals, draw_index = surfaces
    (row_count, column_count), width = samples.shape[:2], np.uint32(draw_index.shape[1])
    result = np.empty((len(pixels), 4), np.float32)
    zero, one = np.float32(0), np.float32(1)
    for index, pixel in enumerate(pixels):
        row = np.uint32(pixel // width)
        column = np.uint32(pixel - row * width)
        x, y = np.float32((column - grid[0]) / grid[2]), np.float32((row - grid[1]) / grid[2])
        x, y = min(max(x, zero), np.float32(column_count - 1)), min(max(y, zero), np.float32(row_count - 1))
        px, py, pz = coordinates[pixel, 0], coordinates[pixel, 1], coordinates[pixel, 2]
        nx, ny, nz = normals[pixel, 0], normals[pixel, 1], normals[pixel, 2]
        instance = np.float32(draw_index[row, column])
        per_spacing = one / np.float32(coordinates[pixel, 5] * grid[2])
        total = np.float32(FALLBACK_WEIGHT)
        a, b, c, d = fallback[0] * total, fallback[1] * total, fallback[2] * total, fallback[3] * total
        for radius in range(1, 3):
            per_radius = one / np.float32(radius)
            # The wider kernel fades in as the nearest samples lose weight.
            gain = one if radius == 1 else one - total / np.float32(MIN_NEAR_WEIGHT)
            columns = range(max(int(x) + 1 - radius, 0), min(int(x) + 1 + radius, column_count))
            for sample_row in range(max(int(y) + 1 - radius, 0), min(int(y) + 1 + radius, row_count)):
                row_weight = gain * (one - abs(np.float32(sample_row) - y) * per_radius)
                for sample_column in columns:
                    i, j = np.uint32(sample_row), np.uint32(sample_column)
                    if samples[i, j, 6] < 0:
                        continue
                    weight = row_weight * (one - abs(np.float32(sample_column) - x) * per_radius)
                    # The sample's distance from the pixel's tangent plane, in grid spacings.
                    offset = (samples[i, j, 0] - px) * nx + (samples[i, j, 1] - py) * ny
                    offset = (offset + (samples[i, j, 2] - pz) * nz) * per_spacing
                    cosine = samples[i, j, 3] * nx + samples[i, j, 4] * ny + samples[i, j, 5] * nz
                    distance = one + min(offset * offset, np.float32(30)) + np.float32(4) * (one - cosine)
                    if samples[i, j, 6] != instance:
                        weight *= np.float32(OTHER_INSTANCE_WEIGHT)
                    weight /= distance * distance
                    total += weight
                    a, b = a + weight * samples[i, j, 7], b + weight * samples[i, j, 8]
                    c, d = c + weight * samples[i, j, 9], d + weight * samples[i, j, 10]
            if total >= MIN_NEAR_WEIGHT:
                break
        scale = one / total
        result[index, 0], result[index, 1] = a * scale, b * scale
        result[index, 2], result[index, 3] = c * scale, d * scale
    return result
