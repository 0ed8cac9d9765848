"""Word alignments from attention: each target word is linked to one source word."""

from collections.abc import Sequence

import numpy as np

from jaxmt.data.text import require_parallel
from jaxmt.data.words import Sentence, from_text, pool
from jaxmt.errors import JaxmtError
from jaxmt.runs.attention import NO_ATTENTION, attention_layers, choose_layer
from jaxmt.runs.batching import SHORTEST_FORCED, STREAM_LINES
from jaxmt.runs.programs import alignment_program
from jaxmt.runs.translator import Translator, require_length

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
    weights = pool(padded[: len(target.ids), : len(source.ids)], target, source)[:-1, :-1]
    # By its share of all that a source word receives, or the words that draw every gaze would take most links.
    weights /= weights.sum(axis=0) + 0.01
    return {(int(row.argmax()), j) for j, row in enumerate(weights) if row.any()}
