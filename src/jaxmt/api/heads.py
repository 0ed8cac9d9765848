"""`jaxmt heads`: each attention head's importance and role, and the cost of pruning heads."""

import math
from collections.abc import Sequence
from typing import TypeVar

from jaxmt import limits
from jaxmt.analysis.heads import all_heads, gate_sensitivities, summarize_heads
from jaxmt.analysis.pruning import prune_heads
from jaxmt.analysis.words import sentences_from_text
from jaxmt.data.inputs import Encoding, Text, parallel_lines
from jaxmt.data.text import has_text
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.registry import find_metric
from jaxmt.inference.translator import OneRun, Translator
from jaxmt.reports.heads import HeadReport

Item = TypeVar("Item")


def heads(
    run: OneRun,
    source: Text,
    reference: Text,
    *,
    to: str | None = None,
    from_: str | None = None,
    test_source: Text | None = None,
    test_reference: Text | None = None,
    points: int = 10,
    random_orders: int = 3,
    beam: int = 1,
    metric: str | None = None,
    tolerance: float = 1.0,
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
) -> HeadReport:
    """Rank a Transformer's heads, say what each looks at, and find how many it can spare.

    Args:
        run: A run's folder, or a loaded `Translator` of one model.
        source: The sentences on which the heads are ranked.
        reference: Their correct translations.
        to: The language of the references, for a model that has several.
        from_: The language of the sources, for a model that needs to be told.
        test_source: Other sentences, on which pruning is scored. By default, every second pair is.
        test_reference: Their correct translations.
        points: How many points each pruning curve has. With 0, nothing is translated.
        random_orders: How many curves prune in a random order, to compare with.
        beam: The beam size for pruning.
        metric: The metric that scores pruning. By default it is the run's first.
        tolerance: Heads are spare if masking them all costs less than this, by that metric.
        weights: Which of the run's weights to load.
        encoding: The encoding of the files.

    Returns:
        Each head's importance and role, the pruning curves, and the heads that can go for under
        `tolerance`.

    Raises:
        JaxmtError: If the model has no multi-head attention, no pair has text, a number is out of
            range, a language or the metric is unknown, or over a quarter of the test sources also
            rank the heads.
    """
    _require_count("points", points)
    _require_count("random_orders", random_orders)
    if not 0 < tolerance < math.inf:
        raise JaxmtError(f"`tolerance` is {tolerance}. Give a number above 0.")
    if (test_source is None) != (test_reference is None):
        raise JaxmtError(
            "Give `test_source` and `test_reference` (--test-source, --test-reference) together."
        )
    sources, references = parallel_lines(encoding, source=source, reference=reference)
    usable = _pairs_with_text(sources, references)
    if test_source is None or test_reference is None:
        ranking_rows = slice(0, None, 2)
        held_out = _every_second_unseen(sources, usable)
        test_sources = _take(sources, held_out)
        test_references = _take(references, held_out)
    else:
        ranking_rows = slice(None)
        test_sources, test_references = parallel_lines(
            encoding, source=test_source, reference=test_reference
        )
        _require_little_overlap(test_sources, sources)

    translator = Translator.load(run, weights)
    scored_by = find_metric(metric or translator.settings.metrics[0])
    model_heads = all_heads(translator)
    tokenizer = translator.tokenizer
    sources = tokenizer.mark(sources, to, from_)
    test_sources = tokenizer.mark(test_sources, to, from_)
    # All lines are encoded, so that a message about one gives its number in the file.
    source_side = _take(sentences_from_text(tokenizer, sources, "source"), usable)
    target_side = _take(sentences_from_text(tokenizer, references, "target"), usable)
    sensitivities = gate_sensitivities(translator, source_side, target_side)
    summaries = summarize_heads(translator, source_side, target_side, sensitivities)

    pruning = None
    if points and test_sources:
        pruning = prune_heads(
            translator,
            model_heads,
            sensitivities[ranking_rows],
            test_sources,
            test_references,
            points=points,
            random_orders=random_orders,
            beam=beam,
            metric=scored_by.name,
            tolerance=tolerance,
        )
    return HeadReport(summaries, len(usable), pruning)


def _require_count(name: str, count: int) -> None:
    if not 0 <= count <= limits.PRUNING_PASSES:
        raise JaxmtError(f"`{name}` is {count}. Give a number from 0 to {limits.PRUNING_PASSES}.")


def _pairs_with_text(sources: list[str], references: list[str]) -> list[int]:
    """Return the indices of the pairs that have text on both sides, and refuse to have none."""
    indices = []
    for index, (source, reference) in enumerate(zip(sources, references, strict=True)):
        if has_text(source) and has_text(reference):
            indices.append(index)
    if not indices:
        raise JaxmtError("No pair has text on both sides. Check `source` and `reference`.")
    return indices


def _every_second_unseen(sources: list[str], indices: list[int]) -> list[int]:
    """Return every second index, unless its source is also among the others, which rank."""
    ranking_sources = set(_take(sources, indices[::2]))
    return [index for index in indices[1::2] if sources[index] not in ranking_sources]


def _require_little_overlap(test_sources: list[str], ranking_sources: list[str]) -> None:
    distinct = set(test_sources)
    if len(distinct.intersection(ranking_sources)) > len(distinct) / 4:
        raise JaxmtError(
            "Over a quarter of the test sources also rank the heads. Give others, or none."
        )


def _take(items: Sequence[Item], indices: list[int]) -> list[Item]:
    return [items[index] for index in indices]
