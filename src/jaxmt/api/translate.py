"""Each command that reads a run, as one call. Text is a file's path or a list of sentences."""

from collections.abc import Sequence
from typing import Any, Unpack

from jaxmt.data.formats.segments import Role
from jaxmt.data.inputs import Encoding, Text, only, parallel_lines, read_parallel, several
from jaxmt.inference.encoding import check_targets
from jaxmt.inference.translator import ForcedScore, Heads, Runs, SearchOptions, Translator
from jaxmt.runs.run import Run
from jaxmt.system.storage import FilePath


def translate(
    run: Runs,
    source: Text,
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
    **options: Unpack[SearchOptions],
) -> list[str]:
    """The options are those of `Translator.search`. To translate repeatedly, give a loaded `Translator` as `run`."""
    (lines,) = parallel_lines(encoding, source=source)
    return Translator.load(run, weights).translate(lines, **options)


def score(
    run: Runs,
    source: Text,
    target: Text,
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
    batch_size: int | None = None,
    mask_heads: Heads | None = None,
) -> list[ForcedScore]:
    """The natural-log probability of each given translation."""
    sources, targets = parallel_lines(encoding, source=source, target=target)
    return Translator.load(run, weights).score(sources, targets, batch_size, mask_heads)


def evaluate(
    run: Runs,
    source: Text,
    reference: Text | Sequence[Text],
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
    **options: Unpack[SearchOptions],
) -> dict[str, Any]:
    """Translates the source, and returns BLEU, chrF, their signatures and the first reference's perplexity."""
    from jaxmt.inference.scoring import translate_and_score

    texts: list[tuple[str, Text, Role]] = [
        ("reference", each, "reference") for each in several(reference)
    ]
    sources, *found = read_parallel(encoding, [("source", source, "source"), *texts])
    references = [each.lines for versions in found for each in versions]
    translator = Translator.load(run, weights)
    check_targets(translator.tokenizer, references[0])
    return translate_and_score(translator, only(sources), references, **options).scores


def info(run: FilePath | Run) -> dict[str, Any]:
    return Run(run).info()
