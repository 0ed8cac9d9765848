"""Muon's rate, which must not depend on Optax's own scaling by a matrix's shape."""

import jax
import numpy as np
import pytest

from jaxmt.training.optimizers import muon


@pytest.mark.parametrize("shape", [(16, 4), (4, 16)], ids=["tall", "wide"])
def test_muons_update_has_adams_size_for_any_shape(shape):
    gradient = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    tree = {"layer": {"kernel": gradient}}
    optimizer = muon(learning_rate=1.0, beta1=0.9, beta2=0.98, weight_decay=0.0)
    update, _ = jax.jit(optimizer.update)(tree, optimizer.init(tree), tree)
    root_mean_square = np.sqrt(np.mean(np.square(update["layer"]["kernel"])))
    # Newton-Schulz leaves the singular values only near 1.
    assert root_mean_square == pytest.approx(0.2, rel=0.3)
