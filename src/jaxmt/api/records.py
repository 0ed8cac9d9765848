"""Translations with their scores and alignments, as `jaxmt translate --jsonl` writes them."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NotRequired, TypedDict, Unpack

from jaxmt.analysis.alignment.aligner import Aligner
from jaxmt.analysis.alignment.links import pharaoh
from jaxmt.data.inputs import require_list
from jaxmt.inference.options import SearchOptions
from jaxmt.inference.results import Translation
from jaxmt.inference.translator import Translator
from jaxmt.system.progress import ProgressLog

STREAM_LINES = 4096
"""This many translations are held at once, for an input of any size."""


class NBestEntry(TypedDict):
    """An entry describes one translation of a line.

    Attributes:
        text: The translation.
        score: What search ranks by, with its length and coverage penalties.
        log_prob: The natural-log probability that the model gives the translation.
        tokens: Its pieces of the vocabulary, with the end token.
        token_log_probs: The natural-log probability of each of those.
        alignment: Its word links in the Pharaoh format, only if they were asked for.
    """

    text: str
    score: float
    log_prob: float
    tokens: list[str]
    token_log_probs: list[float]
    alignment: NotRequired[str]


class LineRecord(NBestEntry):
    """A record describes one line. It adds the keys below to those of its best translation.

    Attributes:
        line: The line's number, from 1.
        source: The line itself.
        n_best: All the translations that were asked for, with the best.
    """

    line: int
    source: str
    n_best: list[NBestEntry]


def records(
    translator: Translator,
    lines: Iterable[str],
    alignments: bool = False,
    line_by_line: bool = False,
    **options: Unpack[SearchOptions],
) -> Iterator[LineRecord]:
    """Translate a stream of lines in bounded memory, and describe each translation.

    Args:
        translator: A loaded `Translator`.
        lines: The source lines. They are read a few thousand at a time.
        alignments: Whether to add each translation's word links.
        line_by_line: Whether to answer each line before reading the next, as a terminal needs.
        **options: The options of `Translator.search`, such as `to`, `n_best`, `beam`,
            `length_penalty` or `coverage_penalty`.

    Yields:
        One record for each line, in order.

    Raises:
        JaxmtError: In the same cases as `Translator.search`, or if `alignments` is asked of a
            model without attention.
    """
    translator = translator.masked(options.get("mask_heads"))
    aligner = Aligner(translator) if alignments else None
    require_list(lines)
    chunk_size = 1 if line_by_line else _lines_per_chunk(options)
    remaining = iter(lines)
    first_line = 1
    progress = ProgressLog("lines")
    to = options.get("to")
    from_ = options.get("from_")
    translator.tokenizer.mark([], to, from_)  # An unknown language is refused before any input.
    while sources := list(islice(remaining, chunk_size)):
        n_best_lists = translator.search(sources, first_line=first_line, **options)
        entry_lists = [list(map(_entry, n_best)) for n_best in n_best_lists]
        if aligner is not None:
            marked = translator.tokenizer.mark(sources, to, from_)
            _add_alignments(entry_lists, aligner, marked, n_best_lists, options.get("batch_size"))
        for index, (source, entries) in enumerate(zip(sources, entry_lists, strict=True)):
            yield {"line": first_line + index, "source": source, **entries[0], "n_best": entries}
        first_line += chunk_size
        if len(sources) == chunk_size > 1:
            progress.add(chunk_size)


def _lines_per_chunk(options: SearchOptions) -> int:
    """Return how many lines give about `STREAM_LINES` translations or samples."""
    per_line = 1
    for size in (options.get("mbr"), options.get("n_best")):
        if size is not None:
            per_line = max(per_line, size)
    return math.ceil(STREAM_LINES / per_line)


def _entry(translation: Translation) -> NBestEntry:
    return {
        "text": translation.text,
        "score": translation.score,
        "log_prob": translation.log_prob,
        "tokens": translation.tokens,
        "token_log_probs": translation.token_log_probs,
    }


def _add_alignments(
    entry_lists: list[list[NBestEntry]],
    aligner: Aligner,
    sources: list[str],
    n_best_lists: list[list[Translation]],
    batch_size: int | None,
) -> None:
    """Align all translations of all lines in one call, and put the links into their entries."""
    repeated_sources = []
    translations = []
    entries = []
    for source, n_best, line_entries in zip(sources, n_best_lists, entry_lists, strict=True):
        repeated_sources += [source] * len(n_best)
        translations += n_best
        entries += line_entries
    all_links = aligner.align_translations(repeated_sources, translations, batch_size)
    for entry, links in zip(entries, all_links, strict=True):
        entry["alignment"] = pharaoh(links)
