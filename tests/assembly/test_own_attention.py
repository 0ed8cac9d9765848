"""A user's attention weights, attention modules and recurrent cells."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import layouts
from support.architectures import decoder_only, recurrent, transformer, with_weights
from support.project import lines_of

import jaxmt
from jaxmt import JaxmtError
from jaxmt.assembly.model_checks import require_promises
from jaxmt.assembly.models import build_model
from jaxmt.models import (
    Attention,
    Cell,
    CellState,
    MultiHeadAttention,
    attention_weights,
    scaled_dot_product_attention,
    sparsemax,
)
from jaxmt.training.losses import objective

pytestmark = pytest.mark.usefixtures("custom_parts")
SOURCE = np.array([[5, 6, 7, 2, 0]])
TARGET = np.array([[8, 9, 2, 0]])


def linear(scores, mask):
    weights = jnp.where(mask, nn.elu(scores) + 1, 0)
    return weights / (weights.sum(-1, keepdims=True) + 1e-6)


class Gated(MultiHeadAttention):
    def __call__(self, x, *args, **kwargs):
        return super().__call__(x, *args, **kwargs) * nn.sigmoid(x)


@pytest.mark.parametrize("kind", ["transformer", "decoder_only"])
def test_a_subclass_trains_searches_shows_and_has_its_heads_masked(files, tmp_path, kind):
    jaxmt.register_attention_weights("linear")(linear)
    jaxmt.register_attention_block("mine")(Gated)
    model = {"kind": kind, "layers": 1, "width": 32, "heads": 4, "kv_heads": 2, "qk_norm": True}
    model |= {"attention_weights": "linear", "attention_block": "mine"}
    settings = {"model": model, "train.steps": 30, "decode.coverage_penalty": 0.2}
    run = jaxmt.train(files / "transformer.yaml", tmp_path / "run", settings)
    translator = jaxmt.Translator.load(run.folder)
    sources = lines_of(files / "test.en")[:4]

    found = [best[0] for best in translator.search(sources)]
    forced = jax.jit(translator.models[0].apply)
    for source, best in zip(translator.tokenizer.encode(sources, "source"), found, strict=True):
        logits = forced({"params": translator.params[0]}, np.array([source]), np.array([best.ids]))
        log_probs = jax.nn.log_softmax(logits[0])[np.arange(len(best.ids)), np.array(best.ids)]
        assert best.log_prob == pytest.approx(float(log_probs.sum()), abs=1e-3)

    view = jaxmt.inspect(run.folder, sources[0]).views[0]
    assert set(view.weights) == {"cross", "encoder", "decoder"}
    assert view.weights["cross"].shape[:2] == (1, 4)
    masked = translator.masked("decoder:1:2")
    assert masked.search(sources)[0][0].log_prob != found[0].log_prob


@pytest.mark.parametrize("config", [transformer, decoder_only, recurrent])
def test_a_users_weights_are_used_and_keep_the_promises(config):
    @jaxmt.register_attention_weights("even")
    def even(scores, mask, total=1.0):
        weights = jnp.broadcast_to(mask, scores.shape)
        return total * weights / jnp.maximum(weights.sum(-1, keepdims=True), 1)

    model, params = with_weights(config(attention_weights={"name": "even", "total": 2.0}))
    require_promises(model)
    cross = jax.jit(partial(attention_weights, model))(params, SOURCE, TARGET)["cross"]
    keys = 5 if config is decoder_only else 4  # There the first target token sees itself too.
    assert cross[0, 0, 0, 0].tolist() == pytest.approx([2 / keys] * 4 + [0])


def test_weights_that_are_not_finite_at_padding_are_refused():
    @jaxmt.register_attention_weights("unguarded")
    def unguarded(scores, mask):
        weights = jnp.where(mask, jnp.exp(scores), 0)
        return weights / weights.sum(-1, keepdims=True)

    with pytest.raises(JaxmtError, match="not finite"):
        require_promises(build_model(transformer(attention_weights="unguarded"), 13))


def test_a_subclass_keeps_its_own_defaults_and_may_add_weights_and_options():
    seen = []

    def noted(scores, mask):
        seen.append(scores.shape)
        return sparsemax(scores, mask)

    @jaxmt.register_attention_block("mine")
    class Mine(MultiHeadAttention):
        attention_fn: object = partial(scaled_dot_product_attention, weights_fn=noted)
        qk_norm: bool = True
        gain: float = 1.0

        @nn.compact
        def __call__(self, x, *args, **kwargs):
            return self.gain * nn.Dense(self.width)(super().__call__(x, *args, **kwargs))

    model, params = with_weights(transformer(attention_block={"name": "mine", "gain": 2}))
    require_promises(model)
    assert {"query_norm", "Dense_0"} <= params["decoder_0"]["cross_attention"].keys()
    seen.clear()
    jax.eval_shape(partial(attention_weights, model), params, SOURCE, TARGET)
    assert seen == [(1, 2, 5, 5), (1, 2, 4, 4), (1, 2, 4, 5)]


def test_a_layer_may_call_one_attention_twice():
    @jaxmt.register_decoder_layer("twice")
    class Twice(jaxmt.models.DecoderLayer):
        def __call__(self, x, *context):
            return super().__call__(super().__call__(x, *context), *context)

    require_promises(build_model(transformer(decoder_block="twice"), 13))


def test_a_block_of_the_other_architecture_is_refused():
    jaxmt.register_attention_block("mine")(Gated)
    with pytest.raises(JaxmtError, match=r"must be a subclass of jaxmt\.models\.Attention"):
        build_model(recurrent(attention_block="mine"), 13)


def test_recurrent_attention_may_carry_a_state():
    @jaxmt.register_attention_block("never-twice")
    class NeverTwice(Attention):
        def start(self, memory, beams):
            return jnp.zeros((len(memory), beams, memory.shape[1]))

        def advance(self, state, weights):
            return nn.one_hot(weights.argmax(-1), weights.shape[-1])

        def scores(self, queries, keys, positions, state):
            return super().scores(queries, keys, positions, state) - 100 * state

    model, params = with_weights(recurrent(attention_block="never-twice"))
    require_promises(model)
    alpha = jax.jit(partial(attention_weights, model))(params, SOURCE, TARGET)["cross"][0, 0, 0]
    assert alpha[1, alpha[0].argmax()] < 1e-20 and alpha[2, alpha[1].argmax()] < 1e-20


class Elman(Cell):
    @nn.compact
    def update(self, state, inputs):
        return CellState(jnp.tanh(inputs + self.recurrent(1, "weights")(state.output)))


def test_a_users_cell_computes_its_equation():
    jaxmt.register_cell("elman")(Elman)
    model, params = with_weights(recurrent(cell="elman", bidirectional=False))
    memory = jax.jit(partial(model.apply, method="encode"))({"params": params}, SOURCE)
    cell = params["encoder"]["forward_0"]
    h = np.zeros(6)
    for token in SOURCE[0, :4]:
        x = params["embeddings"]["source"][token] @ cell["input"]["kernel"] + cell["input"]["bias"]
        h = np.tanh(x + h @ cell["weights"]["kernel"])
    np.testing.assert_allclose(memory.annotations[0, 3], h, atol=1e-5)


@pytest.mark.parametrize("cell", [Elman, nn.MGUCell, nn.LSTMCell])
def test_a_users_cell_or_flaxs_keeps_the_promises(cell):
    jaxmt.register_cell("mine")(cell)
    model, params = with_weights(recurrent(cell="mine", layers=2, attend="after"))
    require_promises(model)
    _, whole = layouts.loss_and_gradient(model, params)
    _, in_two = layouts.loss_and_gradient(model, params, parts=2)
    np.testing.assert_allclose(in_two, whole, atol=1e-5)


def test_a_decoder_only_models_sown_losses_count_the_tokens_of_both_sides():
    @jaxmt.register_feed_forward("taxed")
    class Taxed(nn.Module):
        tax: float

        def __call__(self, x):
            self.sow("losses", "tax", jnp.full(x.shape[:-1], self.tax))
            return x

    def total(tax):
        model, params = with_weights(decoder_only(feed_forward_block={"name": "taxed", "tax": tax}))
        loss = partial(objective, model, layouts.settings().loss, jax.random.key(0))
        return jax.jit(loss)(params, SOURCE, TARGET, np.arange(1))

    assert total(10.0) - total(0.0) == pytest.approx(10 * 2 * (4 + 3), abs=1e-3)
