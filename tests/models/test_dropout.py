"""Dropout sits where the papers put it. The equations apply a known mask there, and the models must agree."""

import jax
import numpy as np
import pytest
from support import equations
from support.architectures import CONFIGS, sentence, tiny

from jaxmt.models.layers import Dropout

rng = np.random.default_rng(5)
SOURCE, TARGET = sentence(rng, 5), sentence(rng, 4)


def masked(x, rate):
    """Drops every third feature. Unlike a plain scale, no later norm can undo it."""
    return x * (np.arange(x.shape[-1]) % 3 != 0) / (1 - rate) if rate else x


@pytest.mark.parametrize("name", ["transformer", "pre-norm-rotary", "rnnsearch", "sutskever", "dot-residual"])
def test_dropout_is_applied_where_the_equations_apply_it(name, monkeypatch):
    model, params = tiny(name)
    monkeypatch.setattr(Dropout, "__call__", lambda self, x, noise: x if noise is None else masked(x, self.rate))
    ids, noise = (np.array([SOURCE]), np.array([TARGET])), np.zeros((1, 2), np.uint32)
    logits = jax.jit(lambda params: model.apply({"params": params}, *ids, noise))(params)[0]
    without, _ = equations.forward(CONFIGS[name], params, SOURCE, TARGET)
    monkeypatch.setattr(equations, "dropout", masked)
    expected, _ = equations.forward(CONFIGS[name], params, SOURCE, TARGET)
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    assert np.abs(expected - without).max() > 0.01
