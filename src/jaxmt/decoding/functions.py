"""Beam search and sampling as functions of a model, its weights and ids, for a user's own code."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array

from jaxmt.decoding.beam import BeamSearch
from jaxmt.decoding.constraint import anything_but_padding
from jaxmt.decoding.ranking import Hypotheses
from jaxmt.decoding.sampling import Sampler
from jaxmt.decoding.stepper import Stepper
from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.sequences import Ids
from jaxmt.tokens import PAD


def beam_search(
    model: Seq2Seq,
    params: Params,
    source_ids: ArrayLike,
    beam: int = 4,
    max_length: int = 50,
    n_best: int = 1,
    length_penalty: float = 0.6,
    coverage_penalty: float = 0.0,
) -> Hypotheses:
    """Find the best translations by beam search. It compiles itself, and also works under `jit`.

    Args:
        model: Any `Seq2Seq`.
        params: Its weights: Flax's `variables["params"]`.
        source_ids: One sentence in each row, ending in EOS (2) and padded with 0.
        beam: The number of live hypotheses. 1 is greedy search.
        max_length: The most tokens in a translation, with its EOS.
        n_best: How many translations of each sentence to return, up to `beam`.
        length_penalty: α in log P / ((5 + length) / 6)^α.
        coverage_penalty: GNMT's β, which favours translations that attend to the whole source.

    Returns:
        `tokens` and `token_log_probs` [batch, n_best, max_length], and `log_probs` and `scores`
        [batch, n_best], the best first. Any token but padding may be written.

    Raises:
        JaxmtError: If an argument is out of range, or has the wrong shape.
    """
    _require(1 <= n_best <= beam, "n_best must be from 1 to beam")
    source = _checked_source(params, source_ids, max_length)
    search = BeamSearch(beam, length_penalty, n_best, coverage_penalty)
    return _run(model, search, max_length, params, source)


def sample(
    model: Seq2Seq,
    params: Params,
    source_ids: ArrayLike,
    key: Array,
    samples: int = 1,
    max_length: int = 50,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float = 1.0,
    epsilon: float = 0.0,
) -> Hypotheses:
    """Draw translations from the model's distribution. It compiles itself, as `beam_search` does.

    Args:
        model: Any `Seq2Seq`.
        params: Its weights: Flax's `variables["params"]`.
        source_ids: One sentence in each row, ending in EOS (2) and padded with 0.
        key: A JAX random key.
        samples: How many translations of each sentence to draw.
        max_length: The most tokens in a translation, with its EOS.
        temperature: What the logits are divided by.
        top_k: Draw only from this many of the likeliest tokens.
        top_p: Draw only from the fewest tokens that hold this much probability.
        epsilon: Draw no token that is less likely than this.

    Returns:
        `tokens` and `token_log_probs` [batch, samples, max_length], and `log_probs` and `scores`
        [batch, samples]. The log-probabilities are the model's own, before the temperature and the
        cut-offs.

    Raises:
        JaxmtError: If an argument is out of range, or has the wrong shape.
    """
    _require(samples >= 1, "samples must be at least 1")
    _require(temperature > 0, "temperature must be above 0")
    _require(top_k is None or top_k >= 1, "top_k must be at least 1")
    _require(0 < top_p <= 1, "top_p must be above 0 and at most 1")
    source = _checked_source(params, source_ids, max_length)
    rows = jnp.repeat(source, samples, axis=0)
    identities = jax.random.bits(key, (len(rows), 2), jnp.uint32)
    sampler = Sampler(temperature, top_k, top_p, epsilon)
    drawn = _run(model, sampler, max_length, params, rows, identities)
    return jax.tree.map(lambda x: x.reshape(len(source), samples, *x.shape[2:]), drawn)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _run(
    model: Seq2Seq, search: Callable, length: int, params: Params, source: Ids, *identities: Array
) -> Hypotheses:
    has_tokens = jnp.any(source != PAD, axis=1)
    limits = jnp.where(has_tokens, length, 0)
    constraint = anything_but_padding(model.vocab_size)
    stepper = Stepper([model], [params])
    return search(stepper, source, limits, length, constraint, *identities, rows=len(source))


def _checked_source(params: Params, source_ids: ArrayLike, max_length: int) -> Ids:
    source = jnp.asarray(source_ids)
    is_ids = source.ndim == 2 and source.size > 0 and jnp.issubdtype(source.dtype, jnp.integer)
    _require(is_ids, f"source_ids must be integers [batch, length], not {jax.typeof(source)}")
    _require("params" not in params, 'params must be variables["params"], not all the variables')
    _require(max_length >= 1, "max_length must be at least 1")
    return source


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise JaxmtError(f"Can't decode: {rule}.")
