import jax
import numpy as np
import pytest

from jaxmt.kernels.logits import to_chunks
from jaxmt.kernels.numerics import Numerics


@pytest.mark.parametrize("shape", [(1, 8, 8), (200, 64, 16), (200, 16, 64), (7, 33, 5)])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 2e-2)])
def test_products_and_their_gradients(shape, precision, tolerance):
    (n, i, o), rng = shape, np.random.default_rng(0)
    x, w, g = (rng.normal(size=size).astype(np.float32) for size in [(n, i), (i, o), (n, o)])

    @jax.jit
    def compute(x, w, g):
        y, backward = jax.vjp(Numerics(precision, fast_gradients=True).matmul, x, w)
        return [
            result.T for result in (y, *backward(g))
        ]  # a transpose after a product once had no kernel

    for result, expected in zip(compute(x, w, g), (x @ w, g @ w.T, x.T @ g), strict=True):
        assert result.dtype == np.float32
        np.testing.assert_allclose(result.T, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(("vocab", "tokens"), [(37_000, 8192), (256_000, 1366)])
def test_a_chunk_of_logits_is_sized_in_bytes(vocab, tokens):
    hidden, targets = np.zeros((128, 128, 1)), np.zeros((128, 128), np.int32)
    _, chunks = to_chunks(Numerics(platform="gpu"), hidden, targets, vocab)
    assert chunks.shape[1] == tokens
