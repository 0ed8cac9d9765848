"""The fast cache layout against the plain one, and rows that stand at different positions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import equations
from support.architectures import CONFIGS, VOCAB, padded, sentence, tiny

from jaxmt.decoding.candidates import take
from jaxmt.decoding.shared_cache import SharedCache
from jaxmt.decoding.stepper import Stepper
from jaxmt.models import DecoderState, Transformer
from jaxmt.models.cache import PlainCache
from jaxmt.tokens import EOS

rng = np.random.default_rng(7)
SOURCES = [sentence(rng, length) for length in (5, 2, 4)]


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("name", ["swiglu-t5", "grouped-sparsemax", "decoder-only-entmax"])
def test_the_shared_layout_equals_the_plain_one_while_beams_are_reordered(name, rows):
    model, params = tiny(name)
    tokens = rng.integers(EOS, VOCAB, (6, rows, 3))
    parents = rng.integers(0, 3, (6, rows, 3))

    def run(layout):
        def call(method, *arguments):
            laid_out = model.clone(cache_layout=layout)
            return laid_out.apply({"params": params}, *arguments, method=method)

        def step(state, inputs):
            previous, parents, position = inputs
            hidden, state = call("step", state, previous, position)
            return DecoderState(state.shared, take(state.per_beam, parents)), hidden

        state = call("start", call("encode", padded(SOURCES[:rows], 6)), 3, 6)
        return jax.lax.scan(step, state, (tokens, parents, np.arange(6)))[1]

    shared, plain = jax.jit(lambda: (run(SharedCache), run(PlainCache)))()
    np.testing.assert_allclose(shared, plain, atol=1e-4)


class OnePosition(Transformer):
    """Overrides `step` as a user did who knew of one position for the whole batch."""

    def step(self, state, previous, position):
        assert position.shape == ()
        return super().step(state, previous, position)


@pytest.mark.parametrize(
    ("name", "beams"),
    [
        ("swiglu-t5", 2),
        ("pre-norm-rotary", 17),
        ("decoder-only-entmax", 2),
        ("local-m", 2),
        ("gnmt", 2),
        ("custom", 2),
    ],
)
def test_each_row_may_stand_at_its_own_position(name, beams):
    """Row r joins r steps late, as it would when it replaces a finished row."""
    config = CONFIGS["transformer" if name == "custom" else name]
    model, params = tiny("transformer" if name == "custom" else name)
    if name == "custom":
        model = OnePosition(vocab_size=VOCAB, layers=2, width=8, heads=2, hidden_size=12)
    targets = np.array([sentence(rng, 6) for _ in SOURCES])
    previous = np.roll(targets, 1, axis=1)
    rows = np.arange(3)

    @jax.jit
    def staggered():
        stepper = Stepper([model], [params])
        fresh = stepper.start(stepper.encode(padded(SOURCES, 6)), beams, 6)

        def step(state, time):
            positions = jnp.maximum(time - rows, 0)
            state = jax.tree.map(
                jax.vmap(jnp.where), jax.tree.map(lambda _: positions == 0, state), fresh, state
            )
            tokens = jnp.repeat(jnp.asarray(previous)[rows, positions][:, None], beams, axis=1)
            logits, state = stepper.step(state, tokens, positions)
            return state, logits[:, -1]

        return jax.lax.scan(step, fresh, np.arange(6))[1]

    logits = np.asarray(staggered())
    for row in rows:
        expected, _ = equations.forward(config, params, SOURCES[row], targets[row])
        np.testing.assert_allclose(logits[row:, row], expected[: 6 - row], atol=2e-4)
