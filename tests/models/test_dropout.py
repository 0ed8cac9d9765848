"""Dropout sits where the papers put it, and follows one rule."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from support import equations
from support.architectures import CONFIGS, sentence, tiny

from jaxmt import JaxmtError
from jaxmt.models import Dropout, MultiHeadAttention
from jaxmt.models.nnx import NNXModel
from jaxmt.training.dropout import dropout_by_row

rng = np.random.default_rng(5)
SOURCE, TARGET = sentence(rng, 5), sentence(rng, 4)


def masked(x, rate):
    """Drops every third feature. Unlike a plain scale, no later norm can undo it."""
    return x * (np.arange(x.shape[-1]) % 3 != 0) / (1 - rate) if rate else x


def scaled(x, rate):
    return x / (1 - rate)


@pytest.mark.parametrize(
    "name",
    [
        "transformer",
        "pre-norm-rotary",
        "rnnsearch",
        "sutskever",
        "dot-residual",
        "swiglu-t5",
        "general",
        "gnmt",
        "decoder-only",
    ],
)
def test_dropout_is_applied_where_the_equations_apply_it(name, monkeypatch):
    model, params = tiny(name)
    monkeypatch.setattr("jaxmt.models.multi_head.is_on", lambda *_: True)
    monkeypatch.setattr(
        Dropout,
        "__call__",
        lambda self, x, step=None: (scaled if self.broadcast_dims else masked)(x, self.rate),
    )
    logits = jax.jit(
        lambda params: model.apply({"params": params}, np.array([SOURCE]), np.array([TARGET]))
    )(params)[0]
    without, _ = equations.forward(CONFIGS[name], params, SOURCE, TARGET)
    monkeypatch.setattr(equations, "dropout", masked)
    monkeypatch.setattr(equations, "drop_words", scaled)
    expected, _ = equations.forward(CONFIGS[name], params, SOURCE, TARGET)
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    assert np.abs(expected - without).max() > 0.01


class Twice(nn.Module):
    layer: type

    @nn.compact
    def __call__(self, x):
        drop = self.layer(0.3)
        words = self.layer(0.3, broadcast_dims=(-1,))(x)
        return drop(x), drop(x), words


@pytest.mark.parametrize("layer", [Dropout, nn.Dropout])
def test_in_training_masks_follow_the_row_have_the_right_rate_and_never_repeat(layer):
    def masks(rows):
        with dropout_by_row(jax.random.key(0), rows):
            return np.array(
                Twice(layer).apply(
                    {}, jnp.ones((len(rows), 100, 200)), rngs={"dropout": jax.random.key(1)}
                )
            )

    first, second, words = everything = masks(jnp.arange(8))
    assert np.array_equal(masks(jnp.arange(5, 8)), everything[:, 5:])
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.005) and first.mean() == pytest.approx(
        1, abs=0.01
    )
    assert (words == words[..., :1]).all() and (words == 0).mean() == pytest.approx(0.3, abs=0.06)
    rows = first.reshape(8, -1)
    shifted = np.vstack(
        [rows, second.reshape(8, -1), np.roll(rows, 1, axis=1), np.roll(rows, 200, axis=1)]
    )
    assert np.abs(np.corrcoef(shifted) - np.eye(32)).max() < 0.035  # five standard errors


def test_outside_training_a_dropout_key_turns_dropout_on():
    first, second, _ = Twice(Dropout).apply(
        {}, jnp.ones((2, 9, 9)), rngs={"dropout": jax.random.key(1)}
    )
    assert (first == 0).any() and (first != second).any()
    assert all(each.all() for each in Twice(Dropout).apply({}, jnp.ones((2, 9, 9))))


def test_layer_drop_skips_whole_layers_at_its_rate():
    model, params = tiny("geglu-alibi")
    model = model.clone(dropout=0.0)

    def encoded(**rngs):
        return model.apply(
            {"params": params}, np.array([SOURCE]), method="encode", rngs=rngs
        ).encoded

    drawn = jax.jit(jax.vmap(lambda key: encoded(dropout=key)))(
        jax.random.split(jax.random.key(0), 1000)
    )
    kept = np.isclose(drawn, jax.jit(encoded)(), atol=1e-5).all(axis=(1, 2, 3))
    assert kept.mean() == pytest.approx(0.7, abs=0.05) and np.ptp(drawn[~kept], axis=0).max() == 0


KEYS = {"dropout": jax.random.key(1)}
IDS = np.array([SOURCE]), np.array([TARGET])


@pytest.mark.parametrize("name", ["geglu-alibi", "rnnsearch"])
def test_a_model_obeys_an_explicit_deterministic(name):
    model, params = tiny(name)

    def logits(**options):
        return jax.jit(lambda: model.apply({"params": params}, *IDS, **options))()

    np.testing.assert_array_equal(logits(rngs=KEYS, deterministic=True), logits())
    np.testing.assert_array_equal(logits(rngs=KEYS, deterministic=False), logits(rngs=KEYS))
    assert not np.allclose(logits(rngs=KEYS), logits())
    with pytest.raises(JaxmtError, match="needs a key"):
        logits(deterministic=False)


def test_an_explicit_deterministic_changes_no_initial_weight():
    model, _ = tiny("transformer")

    def initial(**options):
        return jax.jit(lambda: model.init(jax.random.key(0), *IDS, **options)["params"])()

    jax.tree.map(np.testing.assert_array_equal, initial(deterministic=True), initial())


def test_attention_obeys_an_explicit_deterministic():
    x = rng.normal(size=(5, 4))
    module = MultiHeadAttention(width=4, heads=2, dropout=0.5)
    calm, variables = module.init_with_output(jax.random.key(0), x, x)
    np.testing.assert_array_equal(
        module.apply(variables, x, x, rngs=KEYS, deterministic=True), calm
    )
    with pytest.raises(JaxmtError, match="deterministic=False"):
        module.apply(variables, x, x, deterministic=False)


@pytest.mark.parametrize("name", ["transformer", "rnnsearch"])
def test_eval_and_train_switch_dropout_under_nnx(name):
    linen, _ = tiny(name)
    model = NNXModel(linen, *IDS, rngs=nnx.Rngs(0))
    logits = nnx.jit(lambda model: model(*IDS))
    assert not np.allclose(logits(model), logits(model))
    model.eval()
    expected = jax.jit(linen.apply)({"params": model.params()}, *IDS)
    np.testing.assert_allclose(logits(model), expected, atol=1e-6)
    model.train()
    assert not np.allclose(logits(model), expected)
