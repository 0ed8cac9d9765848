"""Each command that reads a run, as one call. Text is a file's path or a list of sentences."""

import os
from collections.abc import Sequence
from typing import Any

from jaxmt.data.text import FilePath, read_lines, require_parallel
from jaxmt.runs.run import Run
from jaxmt.runs.translator import ForcedScore, Translator

Text = FilePath | Sequence[str]


def _lines(encoding: str, **texts: Text) -> list[Sequence[str]]:
    named = [
        (str(text), read_lines(text, encoding)) if isinstance(text, str | os.PathLike) else (name, text)
        for name, text in texts.items()
    ]
    require_parallel(**dict(named))
    return [lines for _, lines in named]


def translate(
    run: FilePath | Run, source: Text, weights: str | int = "final", encoding: str = "utf-8", **options: Any
) -> list[str]:
    """The options are those of `Translator.search`. To translate repeatedly, keep a `Translator`."""
    (lines,) = _lines(encoding, source=source)
    return Translator.load(run, weights).translate(lines, **options)


def score(
    run: FilePath | Run,
    source: Text,
    target: Text,
    weights: str | int = "final",
    encoding: str = "utf-8",
    batch_size: int | None = None,
) -> list[ForcedScore]:
    """The natural-log probability of each given translation."""
    sources, targets = _lines(encoding, source=source, target=target)
    return Translator.load(run, weights).score(sources, targets, batch_size)


def evaluate(
    run: FilePath | Run,
    source: Text,
    reference: Text,
    weights: str | int = "final",
    encoding: str = "utf-8",
    **options: Any,
) -> dict[str, Any]:
    """Translates the source, and returns BLEU, chrF, their signatures and the references' perplexity."""
    from jaxmt.evaluation.metrics import translate_and_score

    sources, references = _lines(encoding, source=source, reference=reference)
    return translate_and_score(Translator.load(run, weights), sources, references, **options)[1]


def info(run: FilePath | Run) -> dict[str, Any]:
    return Run(run).info()
