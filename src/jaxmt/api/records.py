"""Translations with all that is known about them, as `jaxmt translate --jsonl` writes them."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import Any, Unpack

from jaxmt.analysis.alignment.aligner import Aligner
from jaxmt.analysis.alignment.links import pharaoh
from jaxmt.data.inputs import require_list
from jaxmt.inference.batching import STREAM_LINES
from jaxmt.inference.translator import SearchOptions, Translator


def records(
    translator: Translator,
    lines: Iterable[str],
    alignments: bool = False,
    line_by_line: bool = False,
    **options: Unpack[SearchOptions],
) -> Iterator[dict[str, Any]]:
    """One record for each line, in bounded memory. The options are those of `Translator.search`."""
    translator = translator.masked(options.get("mask_heads"))
    aligner = Aligner(translator) if alignments else None
    require_list(lines)
    outputs = max(options.get("mbr") or 1, options.get("n_best") or 1)
    lines, chunk = iter(lines), 1 if line_by_line else math.ceil(STREAM_LINES / outputs)
    for first_line in count(1, chunk):
        if not (sources := list(islice(lines, chunk))):
            return
        found = translator.search(sources, first_line=first_line, **options)
        lists = [
            [{"text": t.text, "score": t.score, "log_prob": t.log_prob} for t in each]
            for each in found
        ]
        if aligner:
            repeated = [source for source, each in zip(sources, found, strict=True) for _ in each]
            links = aligner.align_translations(
                repeated, list(chain(*found)), options.get("batch_size")
            )
            for entry, each in zip(chain(*lists), links, strict=True):
                entry["alignment"] = pharaoh(each)
        for line, (source, entries) in enumerate(zip(sources, lists, strict=True), first_line):
            yield {"line": line, "source": source, **entries[0], "n_best": entries}
