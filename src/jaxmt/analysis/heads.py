"""Measures how much each attention head matters, and what it looks at."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from jaxtyping import Array, Float, Int

from jaxmt.analysis.words import Sentence
from jaxmt.config.heads import KINDS, Head
from jaxmt.inference.head_gates import Gates, gated, open_gates
from jaxmt.inference.translator import Translator
from jaxmt.kernels.logits import token_log_probs
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.maps import attention_weights
from jaxmt.system import parallel

GRADIENT_BATCH_SIZE = 8
"""This is small because each sentence of a batch has its own gradient of every W^O."""


class HeadSummary(TypedDict):
    """A summary says how much one head matters, and what it looks at.

    Attributes:
        kind: "encoder", "decoder" or "cross".
        layer: The head's layer, from 1.
        head: Its number in that layer, from 1.
        importance: The absolute gradient of each sentence's loss with respect to the head's gate,
            summed over the sentences and divided by their target tokens (Michel et al. 2019).
        previous_word: Its mean weight on the word before the query's. It is None for a kind of
            attention that can't look there, and so are the next two.
        next_word: Its mean weight on the word after the query's.
        end_token: Its mean weight on the end token.
        entropy: The mean entropy of its rows in bits, after each is scaled to sum to 1.
    """

    kind: str
    layer: int
    head: int
    importance: float
    previous_word: float | None
    next_word: float | None
    end_token: float | None
    entropy: float


class _RoleSums(NamedTuple):
    """These are the measures of each head's role, summed over the queries of each sentence."""

    previous_word: Float[Array, "batch *layers heads"]
    next_word: Float[Array, "batch *layers heads"]
    end_token: Float[Array, "batch *layers heads"]
    entropy: Float[Array, "batch *layers heads"]


def all_heads(translator: Translator) -> list[Head]:
    """List a model's heads by kind, then by layer, and refuse a model that has none."""
    gates = open_gates(translator.runner.single_model(), translator.params[0])
    heads = []
    for kind in KINDS:
        if kind in gates:
            for layer, head in np.ndindex(gates[kind].shape):
                heads.append(Head(kind, layer + 1, head + 1))
    return heads


def gate_sensitivities(
    translator: Translator, sources: Sequence[Sentence], targets: Sequence[Sentence]
) -> np.ndarray:
    """Return |∂L/∂ξ| with all gates ξ open, as [sentence, head] in the order of `all_heads`.

    L is the sentence's negative log-probability.
    """
    program = _gradient_program(translator.runner.single_model())
    sides = [_token_ids(sources), _token_ids(targets)]
    rows = translator.runner.run_forced(program, sides, GRADIENT_BATCH_SIZE)
    by_kind = []
    for kind in KINDS:
        if kind in rows[0]:
            gradients = np.array([row[kind] for row in rows], np.float64)
            by_kind.append(gradients.reshape(len(rows), -1))
    return np.abs(np.concatenate(by_kind, axis=1))


@lru_cache(64)
def _gradient_program(model: Seq2Seq) -> Callable:
    """Compile the gradient of each sentence's loss with respect to the gates."""
    # Otherwise the backward pass would keep the attention weights of all layers at once.
    model = model.clone(numerics=replace(model.numerics, rematerialize=True))

    def program(params: list[Params], batch: tuple[Array, Array]) -> Gates:
        def sentence_loss(gates: Gates, source: Array, target: Array) -> Array:
            variables = {"params": gated(params[0], gates)}
            hidden = model.apply(variables, source[None], target[None], method="hidden")
            layer = model.apply(variables, method="output_layer")
            return -token_log_probs(model.numerics, hidden, layer, target[None]).sum()

        sources, targets = batch
        gradient_per_sentence = jax.vmap(jax.grad(sentence_loss), in_axes=(None, 0, 0))
        return gradient_per_sentence(open_gates(model, params[0]), sources, targets)

    return parallel.map_rows_in_less_memory(program)


def summarize_heads(
    translator: Translator,
    sources: Sequence[Sentence],
    targets: Sequence[Sentence],
    sensitivities: np.ndarray,
) -> list[HeadSummary]:
    """Return each head's role in these pairs, and its importance from `gate_sensitivities`."""
    source_tokens = sum(len(source.ids) for source in sources)
    target_tokens = sum(len(target.ids) for target in targets)
    importances = sensitivities.sum(axis=0) / target_tokens
    totals = _role_totals(translator, sources, targets)

    summaries: list[HeadSummary] = []
    for head, importance in zip(all_heads(translator), importances.tolist(), strict=True):
        queries = source_tokens if head.kind == "encoder" else target_tokens
        means = totals[head.kind][:, head.layer - 1, head.head - 1] / queries
        previous_word, next_word, end_token, entropy = means.tolist()
        summaries.append(
            {
                "kind": head.kind,
                "layer": head.layer,
                "head": head.head,
                "importance": importance,
                # Cross-attention has no neighbouring words, and the decoder can't look ahead.
                "previous_word": None if head.kind == "cross" else previous_word,
                "next_word": next_word if head.kind == "encoder" else None,
                "end_token": None if head.kind == "decoder" else end_token,
                "entropy": entropy,
            }
        )
    return summaries


def _role_totals(
    translator: Translator, sources: Sequence[Sentence], targets: Sequence[Sentence]
) -> dict[str, np.ndarray]:
    """Sum the `_RoleSums` of all pairs, as [measure, layer, head] for each kind of attention."""
    source_words = [_word_numbers(source) for source in sources]
    target_words = [_word_numbers(target.as_input()) for target in targets]
    sides = [_token_ids(sources), _token_ids(targets), source_words, target_words]
    program = _roles_program(translator.runner.single_model())
    rows = translator.runner.run_forced(program, sides)
    return {kind: np.array([row[kind] for row in rows], np.float64).sum(axis=0) for kind in rows[0]}


def _token_ids(sentences: Sequence[Sentence]) -> list[list[int]]:
    return [sentence.ids for sentence in sentences]


def _word_numbers(sentence: Sentence) -> list[int]:
    """Return each token's word, counted from 1 so that padding belongs to no word."""
    return [word_id + 1 for word_id in sentence.word_ids]


@lru_cache(64)
def _roles_program(model: Seq2Seq) -> Callable:
    """Compile a teacher-forced pass that returns the `_RoleSums` of each kind of attention."""

    def program(params: list[Params], batch: tuple[Array, ...]) -> dict[str, _RoleSums]:
        source, target, source_words, target_words = batch
        axes = {
            "encoder": (source_words, source_words),
            "decoder": (target_words, target_words),
            "cross": (target_words, source_words),
        }
        maps = attention_weights(model, params[0], source, target)
        sums = {}
        for kind, weights in maps.items():
            # Taken one by one, the layers' weights never have to be in memory together.
            layers = [_role_sums(layer, *axes[kind]) for layer in jnp.unstack(weights, axis=1)]
            sums[kind] = jax.tree.map(lambda *each: jnp.stack(each, axis=1), *layers)
        return sums

    return parallel.map_rows(program)


def _role_sums(
    weights: Float[Array, "batch heads queries keys"],
    query_words: Int[Array, "batch queries"],
    key_words: Int[Array, "batch keys"],
) -> _RoleSums:
    """Measure each head's role, from the number of the word that each token belongs to."""
    query_word = query_words[:, None, :, None]
    key_word = key_words[:, None, None, :]
    is_end = key_word == key_word.max(axis=-1, keepdims=True)
    is_previous = key_word == query_word - 1
    is_next = (key_word == query_word + 1) & ~is_end

    # A row need not sum to 1, and it may be all zeros.
    sizes = jnp.abs(weights)
    shares = sizes / jnp.maximum(sizes.sum(axis=-1, keepdims=True), 1e-30)

    def total(values: Array) -> Array:
        return jnp.sum(values, axis=(-2, -1), where=query_word > 0)

    return _RoleSums(
        previous_word=total(weights * is_previous),
        next_word=total(weights * is_next),
        end_token=total(weights * is_end),
        entropy=total(entr(shares) / np.log(2)),
    )
