"""`jaxmt align`: word alignments from one run or from a run in each direction, and their scores."""

from jaxmt.analysis.alignment.aligner import Aligner
from jaxmt.analysis.alignment.corpus import Alignments, CorpusAligner
from jaxmt.analysis.alignment.gold import read_gold
from jaxmt.analysis.alignment.symmetrize import DEFAULT_SYMMETRIZER, SYMMETRIZERS
from jaxmt.data.inputs import Encoding, Text, is_path, parallel_lines
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.errors import JaxmtError, listed, suggest
from jaxmt.inference.translator import OneRun, Translator


def align(
    run: OneRun,
    source: Text,
    target: Text,
    gold: Text | None = None,
    *,
    to: str | None = None,
    from_: str | None = None,
    reading: str | None = None,
    layer: int | None = None,
    reverse: OneRun | None = None,
    symmetrize: str | None = None,
    gold_base: int | None = None,
    gold_swapped: bool = False,
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
    batch_size: int | None = None,
) -> Alignments:
    """Align the words of sentence pairs by a model's attention.

    Args:
        run: A run's folder, or a loaded `Translator`.
        source: The source sentences, as a file's path or a list. Spaces and tabs separate words.
        target: Their translations.
        gold: The correct links to score against, one line for each pair. `i-j` is a sure link,
            and `ipj` or `i?j` is a possible one.
        to: The language of the targets, for a model that has several.
        from_: The language of the sources, for a model that needs to be told.
        reading: Take a word's attention only from the step that predicts it ("output") or that
            reads it ("input"). By default the model's behaviour decides on a mix.
        layer: Use only this decoder layer, from 1. By default the model's behaviour decides.
        reverse: A run that translates the target language into the source language. It may be
            `run` itself, if that has both directions.
        symmetrize: How to combine the two directions: "weights", which is the default,
            "intersect", "grow-diag" or "union".
        gold_base: The number of a first word in `gold`, 0 or 1. It is needed only if both fit.
        gold_swapped: Whether `gold` gives the target's index first.
        weights: Which of each run's weights to load, as for `Translator.load`.
        encoding: The encoding of the files.
        batch_size: The number of pairs in a batch, 32 by default.

    Returns:
        Each pair's links, the settings that found them, and with `gold` their scores.

    Raises:
        JaxmtError: If the model has no attention or translates in the wrong direction, if a
            language is unknown or missing, if the texts differ in length, if `gold` does not fit
            them, or if an option has no effect.
    """
    if symmetrize is None:
        symmetrize = DEFAULT_SYMMETRIZER
    elif symmetrize not in SYMMETRIZERS:
        hint = suggest(symmetrize, SYMMETRIZERS)
        raise JaxmtError(f"Unknown symmetrisation '{symmetrize}'. {hint}")
    elif reverse is None:
        raise JaxmtError(
            "`symmetrize` (--symmetrize) needs `reverse`, a run trained in the other direction."
        )
    if gold is None and (gold_base is not None or gold_swapped):
        raise JaxmtError(
            "`gold_base` and `gold_swapped` describe a `gold` file (--gold). Give one."
        )

    if gold is None:
        sources, targets = parallel_lines(encoding, source=source, target=target)
    else:
        sources, targets, gold_lines = parallel_lines(
            encoding, source=source, target=target, gold=gold
        )

    forward = Aligner(Translator.load(run, weights), reading, layer)
    sources = forward.translator.tokenizer.mark(sources, to, from_)
    backward = None
    if reverse is not None:
        backward = Aligner(Translator.load(reverse, weights), reading, layer)
        targets = _mark_for_reverse(backward.translator.tokenizer, targets, to, from_)
    corpus = CorpusAligner(sources, targets, forward, backward)

    gold_links = None
    if gold is not None:
        name = str(gold) if is_path(gold) else "The gold alignment"
        gold_links = read_gold(gold_lines, name, corpus.word_counts(), gold_base, gold_swapped)
    return corpus.align(symmetrize, gold_links, batch_size)


def _mark_for_reverse(
    tokenizer: Tokenizer, targets: list[str], to: str | None, from_: str | None
) -> list[str]:
    """Return the targets as the reverse run reads them, which is with the languages exchanged."""
    if not tokenizer.languages("target"):
        return targets
    try:
        return tokenizer.mark(
            targets, to=from_, from_=to if tokenizer.languages("source") else None
        )
    except JaxmtError as error:
        raise JaxmtError(
            "The `reverse` run must translate from the language of `to` (--to) into that of "
            f"`from_` (--from). Give both. Its target languages are: "
            f"{listed(tokenizer.languages('target'))}."
        ) from error
