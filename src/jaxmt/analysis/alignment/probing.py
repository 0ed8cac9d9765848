"""A few links that need no attention: deleting a source word makes its translation much less likely."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import regex

from jaxmt.analysis.alignment.links import Links, mutual_best
from jaxmt.analysis.words import Sentence, sentence_from_translation, sentences_from_text
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.inference.batching import SHORTEST_FORCED
from jaxmt.inference.programs import score_program
from jaxmt.inference.translator import Translator

PROBES = 64
WORDS_IN_A_PROBE = 8
COMMON_WORDS = 1500
CLEAR_LOSS_NATS = 1.0


def probe_pairs(translator: Translator) -> list[tuple[Sentence, Sentence]]:
    """Return lines of random words from the model's vocabulary, each with the model's own translation.

    Every model has such words, even one that came without data, and it translates them one by one.
    """
    tokenizer = translator.tokenizer
    words = _common_words(tokenizer)
    if not words:
        return []
    rng = np.random.default_rng(0)
    starts = cycle(tokenizer.possible_starts())
    lines = [" ".join([*next(starts), *rng.choice(words, WORDS_IN_A_PROBE)]) for _ in range(PROBES)]
    found = translator.search(
        lines, beam=1, split_sentences="never", max_extra_length=8, max_length_ratio=2
    )
    targets = [sentence_from_translation(tokenizer, translations[0].ids) for translations in found]
    return list(zip(sentences_from_text(tokenizer, lines, "source"), targets, strict=True))


def _common_words(tokenizer: Tokenizer) -> list[str]:
    """Return the longer half of the vocabulary's first words. Vocabularies list their most frequent pieces first."""
    pieces = tokenizer.vocabulary("source")
    starting_words = [piece[1:] for piece in pieces if piece.startswith("▁")] or pieces
    words = [word for word in starting_words if regex.fullmatch(r"[\p{L}\p{M}]+", word)][
        : 2 * COMMON_WORDS
    ]
    return sorted(words, key=len)[len(words) // 2 :]


def probed_words(source: Sentence) -> range:
    return range(source.first_word, len(source.words) - 1)


def links_by_deletion(
    translator: Translator, pairs: Sequence[tuple[Sentence, Sentence]]
) -> list[Links]:
    sides: tuple[list, list] = [], []
    for source, target in pairs:
        for deleted in None, *probed_words(source):
            sides[0].append(
                [
                    token
                    for token, word in zip(source.ids, source.word_ids, strict=True)
                    if word != deleted
                ]
            )
            sides[1].append(target.ids)
    rows, found = (
        iter(translator.run(score_program(translator.models), sides, None, SHORTEST_FORCED)),
        [],
    )
    for source, target in pairs:
        passes = (next(rows)[: len(target.ids)] for _ in range(1 + len(probed_words(source))))
        whole, *without = (np.bincount(target.word_ids, log_probs)[:-1] for log_probs in passes)
        found.append(mutual_best((whole - np.array(without)).T, CLEAR_LOSS_NATS))
    return found
