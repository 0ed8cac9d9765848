"""Word alignments from attention: each target word is linked to one source word."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float

from jaxmt.analysis.attention import NO_ATTENTION, attention_layers, choose_layer
from jaxmt.analysis.words import Sentence, from_text, pool
from jaxmt.data.text import require_parallel
from jaxmt.errors import JaxmtError
from jaxmt.inference.batching import SHORTEST_FORCED, STREAM_LINES
from jaxmt.inference.programs import Models
from jaxmt.inference.scoring import token_loss
from jaxmt.inference.translator import Translator, require_length
from jaxmt.models.base import Params, attention_weights
from jaxmt.system import parallel
from jaxmt.tokens import PAD

CLEARLY_WORSE_NATS = 1.5

Links = set[tuple[int, int]]
"""(source word, target word), from 0."""


def pharaoh(links: Links) -> str:
    return " ".join(f"{i}-{j}" for i, j in sorted(links))


class Aligner:
    """Of an ensemble, it averages the members that have attention."""

    def __init__(self, translator: Translator, reading: str | None = None, layer: int | None = None) -> None:
        self.translator = translator
        self.choices = tuple(
            (member, *_choose(reading, layer, layers))
            for member, model in enumerate(translator.models)
            if (layers := attention_layers(model))
        )
        if not self.choices:
            raise JaxmtError(NO_ATTENTION)

    def align(self, sources: Sequence[str], targets: Sequence[str], batch_size: int | None = None) -> list[Links]:
        require_parallel(source=sources, target=targets)
        program, tokenizer = alignment_program(self.translator.models, self.choices), self.translator.tokenizer
        links: list[Links] = []
        for start in range(0, len(sources), STREAM_LINES):  # a corpus's weights would not fit in memory
            part = slice(start, start + STREAM_LINES)
            sides = from_text(tokenizer, sources[part], "source"), from_text(tokenizer, targets[part], "target")
            ids = [[sentence.ids for sentence in side] for side in sides]
            require_length(ids[0], "source", start + 1)
            require_length(ids[1], "target", start + 1)
            links += map(_strongest, self.translator.run(program, ids, batch_size, SHORTEST_FORCED), *sides)
        return links


def _choose(reading: str | None, layer: int | None, layers: int) -> tuple[str, int]:
    """The input reading is the better one, but a shallow decoder spends every layer on the next word."""
    reading = reading or ("input" if layers > 2 and (layer or 0) <= layers // 2 else "output")
    return reading, choose_layer(layer, layers, reading)


def _strongest(padded: np.ndarray, source: Sentence, target: Sentence) -> Links:
    # The end tokens are not words, though the source's draws much attention.
    weights = pool(padded[: len(target.ids), : len(source.ids)], target, source)[:-1, source.first_word : -1]
    # By its share of all that a source word receives, or the words that draw every gaze would take most links.
    weights /= weights.sum(axis=0) + 0.01
    return {(int(row.argmax()), j) for j, row in enumerate(weights) if row.any()}


@lru_cache(64)
def alignment_program(models: Models, choices: tuple[tuple[int, str, int], ...]) -> Callable:
    """[target, source]: the mean over each choice of (member, reading, layer from 1)."""

    def program(params: list[Params], batch: tuple[Array, Array]) -> Array:
        maps = []
        for member, reading, layer in choices:
            weights = attention_weights(models[member], params[member], *batch)["cross"][:, layer - 1]
            weights = _most_telling_head(weights, batch[1] != PAD)
            # Token i is the input of step i + 1.
            maps.append(jnp.roll(weights, -1, axis=1) if reading == "input" else weights)
        return jnp.stack(maps).mean(axis=0)

    return parallel.map_rows(program)


def _most_telling_head(
    weights: Float[Array, "batch heads target source"], is_token: Bool[Array, "batch target"]
) -> Float[Array, "batch target source"]:
    """The head whose gaze depends most on the step, by mutual information. Others stare at one token, or at all."""

    def mean_over_steps(x: Array) -> Array:
        return x.mean(axis=2, where=is_token[:, None, :, None])

    information = (entr(mean_over_steps(weights)) - mean_over_steps(entr(weights))).sum(axis=-1)
    return weights[jnp.arange(len(weights)), information.argmax(axis=1)]


def runs_backwards(translator: Translator, sources: list[str], targets: list[str]) -> bool:
    """A run doesn't know its languages, but it predicts the one that it was trained to write far better."""
    short = ((s, t) for s, t in zip(sources, targets, strict=True) if s and t and len(s) + len(t) < 600)
    if not (sides := list(zip(*islice(short, 32), strict=True))):
        return False
    first, second = sides
    return token_loss(translator, first, second) > token_loss(translator, second, first) + CLEARLY_WORSE_NATS
