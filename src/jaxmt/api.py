"""Each command that reads a run, as one call. Text is a file's path or a list of sentences."""

from typing import Any

from jaxmt.data.text import FilePath, Text, parallel_lines
from jaxmt.runs.run import Run
from jaxmt.runs.translator import ForcedScore, Runs, Translator


def translate(
    run: Runs, source: Text, weights: str | int = "final", encoding: str = "utf-8", **options: Any
) -> list[str]:
    """The options are those of `Translator.search`. To translate repeatedly, keep a `Translator`."""
    (lines,) = parallel_lines(encoding, source=source)
    return Translator.load(run, weights).translate(lines, **options)


def score(
    run: Runs,
    source: Text,
    target: Text,
    weights: str | int = "final",
    encoding: str = "utf-8",
    batch_size: int | None = None,
) -> list[ForcedScore]:
    """The natural-log probability of each given translation."""
    sources, targets = parallel_lines(encoding, source=source, target=target)
    return Translator.load(run, weights).score(sources, targets, batch_size)


def evaluate(
    run: Runs,
    source: Text,
    reference: Text,
    weights: str | int = "final",
    encoding: str = "utf-8",
    **options: Any,
) -> dict[str, Any]:
    """Translates the source, and returns BLEU, chrF, their signatures and the references' perplexity."""
    from jaxmt.evaluation.model import translate_and_score

    sources, references = parallel_lines(encoding, source=source, reference=reference)
    return translate_and_score(Translator.load(run, weights), sources, references, **options)[1]


def info(run: FilePath | Run) -> dict[str, Any]:
    return Run(run).info()
