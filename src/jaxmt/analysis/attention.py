"""Everything that one model attends to in one sentence pair."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import numpy as np

from jaxmt.analysis.words import Sentence, pool, sentence_from_translation, sentences_from_text
from jaxmt.data.text import has_text
from jaxmt.errors import JaxmtError, suggest
from jaxmt.inference.batching import SHORTEST_FORCED
from jaxmt.inference.translator import Translator
from jaxmt.models.base import Seq2Seq, attention_weights, param_shapes, weights_and_norms
from jaxmt.system import parallel

READINGS = ("output", "input")
NO_ATTENTION = (
    "This model has no attention, so there are no weights to show or align by. "
    "Use a Transformer, or a recurrent model whose model.attention is not `none`."
)


class HeatMap(NamedTuple):
    """One heat map, with all that is needed to draw it."""

    weights: np.ndarray
    rows: list[str]
    columns: list[str]
    row_title: str
    column_title: str
    title: str


def attention_layers(model: Seq2Seq) -> int:
    """How many layers look at the source; 0 for a model without attention."""
    ids = jax.ShapeDtypeStruct((1, 1), np.int32)
    maps = jax.eval_shape(partial(attention_weights, model), param_shapes(model), ids, ids)
    return maps["cross"].shape[1] if "cross" in maps else 0


def choose_layer(layer: int | None, layers: int, reading: str) -> int:
    """From 1. Lower layers look for the word that a step reads, and upper ones for the word that it predicts."""
    if reading not in READINGS:
        raise JaxmtError(f"Unknown reading '{reading}'. {suggest(reading, READINGS)}")
    if layer is not None:
        return _within("layer", layer, layers)
    return max(layers // 2, 1) if reading == "input" else layers - (layers > 2)


def _within(name: str, number: int, count: int) -> int:
    if not 1 <= number <= count:
        raise JaxmtError(f"There is no {name} {number}. This model has {count}, numbered from 1.")
    return number


@dataclass(frozen=True)
class AttentionView:
    name: str
    source: Sentence
    target: Sentence
    translation: str
    weights: dict[str, np.ndarray]
    """[layer, head, query, key] by pieces, under "cross" and, for a Transformer, "encoder" and "decoder".
    Row i of "cross" and of "decoder" is the step that predicts target piece i."""
    norms: dict[str, np.ndarray]
    """[layer, head, 1, key]: the size of what each key carries into the layer's output."""

    def map(
        self,
        kind: str = "cross",
        layer: int | None = None,
        head: int | None = None,
        words: bool = True,
        reading: str = "output",
        by_norm: bool = False,
    ) -> HeatMap:
        """Layers and heads count from 1. Without a head, it is the mean of all.

        `reading` labels each step by the token that it predicts ("output") or reads ("input").
        `by_norm` gives each key's share of a head's ‖α f(x)‖, in place of α (Kobayashi et al. 2020).
        """
        layers, heads = self._of(kind).shape[:2]
        layer = choose_layer(layer, layers, reading)
        weights = self._of(kind)[layer - 1]
        if by_norm:
            weights = weights * self.norms[kind][layer - 1]
            weights = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-30)
        weights = (
            weights.mean(axis=0) if head is None else weights[_within("head", head, heads) - 1]
        )
        (queries, row_title), (keys, column_title) = self.axes(kind, reading)
        parts = [self.name, *([f"layer {layer}"] if layers > 1 else [])]
        parts += [f"head {head}" if head else "mean of heads"] if heads > 1 else []
        parts += ["by norm"] if by_norm else []
        titles = row_title, column_title, ", ".join(parts)
        if words:
            return HeatMap(pool(weights, queries, keys), queries.words, keys.words, *titles)
        return HeatMap(weights, queries.pieces, keys.pieces, *titles)

    def axes(
        self, kind: str, reading: str = "output"
    ) -> tuple[tuple[Sentence, str], tuple[Sentence, str]]:
        """The queries and the keys, each with its title."""
        source, read = (self.source, "Source"), (self.target.as_input(), "Target, as input")
        predicted = self.target, "Target"
        cross = read if reading == "input" else predicted, source
        return {"cross": cross, "encoder": (source, source), "decoder": (read, read)}[kind]

    def entropy(self, kind: str = "cross") -> np.ndarray:
        """[layer, head]: the mean entropy of a row of pieces, in bits. 0 is a head that looks at one piece."""
        weights = self._of(kind).astype(np.float64)
        weights /= np.maximum(
            weights.sum(axis=-1, keepdims=True), 1e-300
        )  # local-p's rows sum to less than 1
        return (weights * np.log2(1 / np.maximum(weights, 1e-300))).sum(axis=-1).mean(axis=-1)

    def _of(self, kind: str) -> np.ndarray:
        if kind not in self.weights:
            raise JaxmtError(
                f"{self.name} has no '{kind}' attention. {suggest(kind, self.weights)}"
            )
        return self.weights[kind]


@lru_cache(64)
def attention_program(model: Seq2Seq) -> Callable:
    return parallel.map_rows(lambda params, batch: weights_and_norms(model, params[0], *batch))


def view_attention(
    translator: Translator, name: str, text: str, target: str | None = None, beam: int | None = None
) -> AttentionView:
    """The weights for the given translation, or else for the model's own."""
    (model,), tokenizer = translator.require_one_model().models, translator.tokenizer
    if not attention_layers(model):
        raise JaxmtError(f"{name}: {NO_ATTENTION}")
    (source,) = sentences_from_text(tokenizer, [text], "source")
    if not has_text("".join(source.words[source.first_word : -1])):
        raise JaxmtError("The sentence is empty. Give some text to look at.")
    if target is None:
        found = translator.search([" ".join(source.words[:-1])], beam=beam)[0][0]
        written, target = sentence_from_translation(tokenizer, found.ids), found.text
    else:
        (written,) = sentences_from_text(tokenizer, [target], "target")
    (padded,) = translator.run(
        attention_program(model), [[source.ids], [written.ids]], shortest=SHORTEST_FORCED
    )
    s, t = len(source.ids), len(written.ids)
    sizes = {"cross": (t, s), "encoder": (s, s), "decoder": (t, t)}
    weights, norms = (
        {
            kind: maps[kind][..., :rows, :columns]
            for kind, (rows, columns) in sizes.items()
            if kind in maps
        }
        for maps in padded
    )
    return AttentionView(name, source, written, target, weights, norms)


Map = HeatMap  # TRANSITIONAL
