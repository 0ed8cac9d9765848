"""Finds a few links without attention, by deleting source words.

Deleting a source word makes its translation much less likely. The aligner uses these links to tell
which layers and readings of the attention to trust.
"""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import regex

from jaxmt.analysis.alignment.links import Links, mutual_best
from jaxmt.analysis.words import Sentence, sentence_from_translation, sentences_from_text
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.inference.programs import score_program
from jaxmt.inference.translator import Translator

PROBES = 64
WORDS_PER_PROBE = 8
COMMON_WORDS = 3000
"""Probes draw on the longer half of this many of the most frequent words."""
CLEAR_LOSS_NATS = 1.0
"""A deletion shows a link only if it costs the target word more log-probability than this."""


def probe_pairs(translator: Translator) -> list[tuple[Sentence, Sentence]]:
    """Return lines of random words from the model's vocabulary, each with its translation.

    Every model has such words, even one that came without data, and it translates them one by one.
    """
    tokenizer = translator.tokenizer
    words = _common_words(tokenizer)
    if not words:
        return []

    rng = np.random.default_rng(0)
    starts = cycle(tokenizer.possible_starts())
    lines = []
    for _ in range(PROBES):
        random_words = rng.choice(words, WORDS_PER_PROBE)
        lines.append(" ".join([*next(starts), *random_words]))

    n_best_lists = translator.search(
        lines, beam=1, split_sentences="never", max_extra_length=8, max_length_ratio=2
    )
    sources = sentences_from_text(tokenizer, lines, "source")
    targets = [sentence_from_translation(tokenizer, n_best[0].ids) for n_best in n_best_lists]
    return list(zip(sources, targets, strict=True))


def _common_words(tokenizer: Tokenizer) -> list[str]:
    """Return the longer half of the vocabulary's first words, which are its most frequent."""
    pieces = tokenizer.vocabulary("source")
    candidates = [piece[1:] for piece in pieces if piece.startswith("▁")]
    if not candidates:  # This vocabulary does not mark the starts of words.
        candidates = pieces
    words = [word for word in candidates if regex.fullmatch(r"[\p{L}\p{M}]+", word)]
    by_length = sorted(words[:COMMON_WORDS], key=len)
    return by_length[len(by_length) // 2 :]


def links_by_deletion(
    translator: Translator, pairs: Sequence[tuple[Sentence, Sentence]]
) -> list[Links]:
    """Return each pair's links from a source word to the target word that most depends on it."""
    # Each pair is scored once whole, and then once without each of its source words.
    source_ids = []
    target_ids = []
    for source, target in pairs:
        versions = [source.ids]
        versions += [_without_word(source, word_id) for word_id in _real_words(source)]
        source_ids += versions
        target_ids += [target.ids] * len(versions)
    program = score_program(translator.models)
    rows = iter(translator.runner.run_forced(program, [source_ids, target_ids]))

    links = []
    for source, target in pairs:
        whole = _word_log_probs(next(rows), target)
        after_deletion = [_word_log_probs(next(rows), target) for _ in _real_words(source)]
        losses = whole - np.array(after_deletion)  # [source word, target word]
        links.append(mutual_best(losses.T, CLEAR_LOSS_NATS))
    return links


def _real_words(source: Sentence) -> range:
    """Return the indices of a source's words, without its prefix, tag and end token."""
    return range(source.first_word, len(source.words) - 1)


def _without_word(source: Sentence, deleted: int) -> list[int]:
    """Return a source's token ids, without those of one word."""
    tokens = zip(source.ids, source.word_ids, strict=True)
    return [token for token, word_id in tokens if word_id != deleted]


def _word_log_probs(token_log_probs: np.ndarray, target: Sentence) -> np.ndarray:
    """Sum a padded row of log-probabilities for each target word, without the end token."""
    return np.bincount(target.word_ids, token_log_probs[: len(target.ids)])[:-1]
