import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxmt.models.layers import Dropout, fold_noise, row_noise
from jaxmt.models.numerics import Numerics


def test_dropout_masks_have_the_right_rate_and_are_independent():
    noise, ones = row_noise(jax.random.key(0), jnp.arange(8)), jnp.ones((8, 100, 200))
    first, second = (np.asarray(Dropout(0.3).apply({}, ones, fold_noise(noise, step))) for step in (0, 1))
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.01)
    rows = first.reshape(8, -1)
    masks = np.vstack([rows, second.reshape(8, -1), np.roll(rows, 1, axis=1), np.roll(rows, 200, axis=1)])
    assert np.abs(np.corrcoef(masks) - np.eye(32)).max() < 0.035  # five standard errors


@pytest.mark.parametrize("shape", [(1, 8, 8), (200, 64, 16), (200, 16, 64), (7, 33, 5)])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 2e-2)])
def test_products_and_their_gradients(shape, precision, tolerance):
    (n, i, o), rng = shape, np.random.default_rng(0)
    x, w, g = (rng.normal(size=size).astype(np.float32) for size in [(n, i), (i, o), (n, o)])

    @jax.jit
    def compute(x, w, g):
        y, backward = jax.vjp(Numerics(precision).matmul, x, w)
        return [result.T for result in (y, *backward(g))]  # a transpose after a product once had no kernel

    for result, expected in zip(compute(x, w, g), (x @ w, g @ w.T, x.T @ g), strict=True):
        assert result.dtype == np.float32
        np.testing.assert_allclose(result.T, expected, atol=tolerance * np.abs(expected).max())
