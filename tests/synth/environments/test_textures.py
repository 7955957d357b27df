import numpy as np
import pytest
from numpy.random import default_rng

from synth.environments.schema import RippleSpec, TextureSpec
from synth.environments.textures import generate_ripple_map, generate_texture


def render_layer(**layer):
    """Render a white layer on a black texture of 1 m, and return one channel from 0 to 1."""
    spec = TextureSpec(colour="#000000", px=128, layers=[{"colours": ["#ffffff"], **layer}])
    return generate_texture(spec, default_rng(0))[..., 0] / 255


@pytest.mark.parametrize("kind", ["noise", "strokes", "spots"])
def test_texture_tiles_seamlessly(kind):
    texture = render_layer(kind=kind, colours=["#202020", "#ffffff"], size_m=[0.2, 0.08], count=300)
    for rows in (texture, texture.T):
        assert np.abs(rows[0] - rows[-1]).mean() < 0.5 * np.abs(rows[0] - rows[64]).mean()


@pytest.mark.parametrize("cover", [0.2, 0.7])
def test_noise_covers_the_requested_fraction(cover):
    texture = render_layer(kind="noise", cover=cover, softness=0.1, size_m=[0.05, 0.05])
    assert texture.mean() == pytest.approx(cover, abs=0.03)


def test_grid_joint_width_is_in_metres():
    texture = render_layer(kind="grid", size_m=[0.25, 1], joint_m=[0.0625, 0])
    assert (texture == np.tile([1] * 8 + [0] * 24, 4)).all()


def test_layer_fades_with_height():
    column = render_layer(kind="fill", fade_m=[0.25, 0.75])[:, 0]
    assert column[[0, 30, 64, 98]] == pytest.approx([1, 1, 0.5, 0], abs=0.02)


def test_ripple_slopes_have_zero_mean_and_requested_deviation():
    texture, _ = generate_ripple_map(RippleSpec(slope=0.1), default_rng(0))
    slopes = (texture[..., :2] - 128.0) / 127
    assert (slopes.mean(), slopes.std()) == pytest.approx((0, 0.1), abs=0.003)
