"""A few links that need no attention: deleting a source word makes its translation much less likely."""

from collections.abc import Sequence

import numpy as np

from jaxmt.analysis.alignment.links import Links, mutual_best
from jaxmt.analysis.words import Sentence
from jaxmt.inference.batching import SHORTEST_FORCED
from jaxmt.inference.programs import score_program
from jaxmt.inference.translator import Translator

MOST_DELETED = 40
"""Of one sentence's words, from its first."""
CLEAR_LOSS_NATS = 1.0


def probed_words(source: Sentence) -> range:
    return range(source.first_word, len(source.words) - 1)[:MOST_DELETED]


def links_by_deletion(translator: Translator, pairs: Sequence[tuple[Sentence, Sentence]]) -> list[Links]:
    sides: tuple[list, list] = [], []
    for source, target in pairs:
        for deleted in None, *probed_words(source):
            sides[0].append([token for token, word in zip(source.ids, source.owners, strict=True) if word != deleted])
            sides[1].append(target.ids)
    rows, found = iter(translator.run(score_program(translator.models), sides, None, SHORTEST_FORCED)), []
    for source, target in pairs:
        passes = (next(rows)[: len(target.ids)] for _ in range(1 + len(probed_words(source))))
        whole, *without = (np.bincount(target.owners, log_probs)[:-1] for log_probs in passes)
        found.append(mutual_best((whole - np.array(without)).T, CLEAR_LOSS_NATS))
    return found
