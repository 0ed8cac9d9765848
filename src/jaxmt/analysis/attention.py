"""Collects all the attention weights of one model for one sentence pair.

A row of weights need not sum to 1. Local-p attention scales its rows down, and a decoder-only
model divides one softmax between "cross" and "decoder". With sparse attention, a weight or even a
whole row of those maps can be exactly 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from jaxmt.analysis.value_norms import weights_and_norms
from jaxmt.analysis.words import (
    Sentence,
    pool_by_words,
    sentence_from_translation,
    sentences_from_text,
)
from jaxmt.data.text import has_text
from jaxmt.errors import JaxmtError, suggest
from jaxmt.inference.translator import Translator
from jaxmt.models.base import AttentionMaps, Params, Seq2Seq, param_shapes
from jaxmt.models.maps import attention_weights
from jaxmt.system import parallel

READINGS = ("output", "input")
"""A decoding step stands for the token that it predicts ("output") or that it reads ("input")."""
NO_ATTENTION = (
    "This model has no attention, so there are no weights to show or align by. "
    "Use a Transformer, or a recurrent model whose model.attention is not `none`."
)


class HeatMap(NamedTuple):
    """A heat map holds one matrix of attention weights, with the text needed to draw it.

    Attributes:
        weights: The weights, as [query, key].
        rows: The label of each query.
        columns: The label of each key.
        row_title: The title of the query axis.
        column_title: The title of the key axis.
        title: The name of the model, the layer and the head.
    """

    weights: np.ndarray
    rows: list[str]
    columns: list[str]
    row_title: str
    column_title: str
    title: str


class Axis(NamedTuple):
    """An axis holds the sentence along one side of an attention map, and its title."""

    sentence: Sentence
    title: str


def attention_layers(model: Seq2Seq) -> int:
    """Return how many layers attend to the source, which is 0 for a model without attention."""
    ids = jax.ShapeDtypeStruct((1, 1), np.int32)
    maps = jax.eval_shape(partial(attention_weights, model), param_shapes(model), ids, ids)
    return maps["cross"].shape[1] if "cross" in maps else 0


def choose_layer(layer: int | None, layers: int, reading: str) -> int:
    """Return the given layer after checking it, or else one that suits the reading.

    Layers count from 1. Lower layers look for the word that a step reads, and upper layers for the
    word that it predicts.
    """
    if reading not in READINGS:
        raise JaxmtError(f"Unknown reading '{reading}'. {suggest(reading, READINGS)}")
    if layer is not None:
        _require_in_range("layer", layer, layers)
        return layer
    if reading == "input":
        return max(layers // 2, 1)
    return layers - 1 if layers > 2 else layers


def _require_in_range(name: str, number: int, count: int) -> None:
    if not 1 <= number <= count:
        raise JaxmtError(f"There is no {name} {number}. This model has {count}, numbered from 1.")


@dataclass(frozen=True)
class AttentionView:
    """A view holds one model's attention for one sentence pair.

    Attributes:
        name: The model's name, for titles.
        source: The source's tokens and words.
        target: The target's tokens and words.
        translation: The target's text.
        weights: The weights between tokens, as [layer, head, query, key], for each kind of
            attention: "cross", and for a Transformer also "encoder" and "decoder". Row i of
            "cross" and of "decoder" is the step that predicts target token i. A row need not sum
            to 1.
        norms: The norm of the vector that each key carries into the layer's output, as
            [layer, head, 1, key], for each kind of attention.
    """

    name: str
    source: Sentence
    target: Sentence
    translation: str
    weights: dict[str, np.ndarray]
    norms: dict[str, np.ndarray]

    def map(
        self,
        kind: str = "cross",
        layer: int | None = None,
        head: int | None = None,
        words: bool = True,
        reading: str = "output",
        by_norm: bool = False,
    ) -> HeatMap:
        """Return the heat map of one layer, for one head or for the mean of all.

        Args:
            kind: "cross", "encoder" or "decoder".
            layer: The layer, from 1. By default it is one that suits the reading.
            head: The head, from 1. By default the map is the mean of all heads.
            words: Whether rows and columns are whole words, and not tokens.
            reading: Whether a step is labelled by the token that it predicts ("output") or by the
                token that it reads ("input").
            by_norm: Whether to show each key's share of a head's ‖α f(x)‖ in place of its weight
                α (Kobayashi et al. 2020).

        Returns:
            The weights, with their labels and titles.

        Raises:
            JaxmtError: If the reading is unknown, or the model has no such kind, layer or head.
        """
        all_weights = self._weights_of(kind)
        layers, heads = all_weights.shape[:2]
        layer = choose_layer(layer, layers, reading)
        weights = all_weights[layer - 1]
        if by_norm:
            contributions = np.abs(weights) * self.norms[kind][layer - 1]
            weights = _normalize_rows(contributions)
        if head is None:
            weights = weights.mean(axis=0)
        else:
            _require_in_range("head", head, heads)
            weights = weights[head - 1]

        title = self.name
        if layers > 1:
            title += f", layer {layer}"
        if heads > 1:
            title += ", mean of heads" if head is None else f", head {head}"
        if by_norm:
            title += ", by norm"

        (queries, row_title), (keys, column_title) = self.axes(kind, reading)
        if words:
            weights = pool_by_words(weights, queries, keys)
            return HeatMap(weights, queries.words, keys.words, row_title, column_title, title)
        return HeatMap(weights, queries.pieces, keys.pieces, row_title, column_title, title)

    def axes(self, kind: str, reading: str = "output") -> tuple[Axis, Axis]:
        """Return the two axes of a map.

        Args:
            kind: "cross", "encoder" or "decoder".
            reading: How the steps of cross-attention are labelled, as for `map`.

        Returns:
            The queries and then the keys, each as a sentence and a title.
        """
        source = Axis(self.source, "Source")
        target_input = Axis(self.target.as_input(), "Target, as input")
        steps = target_input if reading == "input" else Axis(self.target, "Target")
        axes = {
            "cross": (steps, source),
            "encoder": (source, source),
            "decoder": (target_input, target_input),
        }
        return axes[kind]

    def entropy(self, kind: str = "cross") -> np.ndarray:
        """Return the mean entropy of each head's rows, in bits.

        Each row is first scaled to sum to 1. A row of zeros counts as 0.

        Args:
            kind: "cross", "encoder" or "decoder".

        Returns:
            An array [layer, head]. A head that always looks at a single token has 0.

        Raises:
            JaxmtError: If the model has no attention of that kind.
        """
        weights = np.abs(self._weights_of(kind)).astype(np.float64)
        shares = _normalize_rows(weights, tiny=1e-300)
        surprisal = np.log2(1 / np.maximum(shares, 1e-300))
        return (shares * surprisal).sum(axis=-1).mean(axis=-1)

    def _weights_of(self, kind: str) -> np.ndarray:
        if kind not in self.weights:
            hint = suggest(kind, self.weights)
            raise JaxmtError(f"{self.name} has no '{kind}' attention. {hint}")
        return self.weights[kind]


def _normalize_rows(weights: np.ndarray, tiny: float = 1e-30) -> np.ndarray:
    """Scale each row to sum to 1. A row of zeros stays as it is."""
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), tiny)


def view_attention(
    translator: Translator, name: str, text: str, target: str | None = None, beam: int | None = None
) -> AttentionView:
    """Return a model's attention for the given translation of `text`, or else for its own."""
    model = translator.runner.single_model()
    tokenizer = translator.tokenizer
    if not attention_layers(model):
        raise JaxmtError(f"{name}: {NO_ATTENTION}")
    source = sentences_from_text(tokenizer, [text], "source")[0]
    if not has_text("".join(source.words[source.first_word : -1])):
        raise JaxmtError("The sentence is empty. Give some text to look at.")

    if target is None:
        line = " ".join(source.words[:-1])
        best = translator.search([line], beam=beam)[0][0]
        target = best.text
        target_sentence = sentence_from_translation(tokenizer, best.ids)
    else:
        target_sentence = sentences_from_text(tokenizer, [target], "target")[0]

    sides = [[source.ids], [target_sentence.ids]]
    weights, norms = translator.runner.run_forced(_attention_program(model), sides)[0]
    return AttentionView(
        name=name,
        source=source,
        target=target_sentence,
        translation=target,
        weights=_without_padding(weights, source, target_sentence),
        norms=_without_padding(norms, source, target_sentence),
    )


@lru_cache(64)
def _attention_program(model: Seq2Seq) -> Callable:
    """Compile a teacher-forced pass that returns the attention weights and the keys' norms."""

    def program(
        params: list[Params], batch: tuple[Array, Array]
    ) -> tuple[AttentionMaps, AttentionMaps]:
        source, target = batch
        return weights_and_norms(model, params[0], source, target)

    return parallel.map_rows(program)


def _without_padding(
    maps: dict[str, np.ndarray], source: Sentence, target: Sentence
) -> dict[str, np.ndarray]:
    """Cut each kind of map down to the tokens of its two sentences."""
    axes = {"cross": (target, source), "encoder": (source, source), "decoder": (target, target)}
    trimmed = {}
    for kind, (queries, keys) in axes.items():
        if kind in maps:
            trimmed[kind] = maps[kind][..., : len(queries.ids), : len(keys.ids)]
    return trimmed
