"""`jaxmt align`: word alignments from one run or from a run in each direction, and their scores."""

from dataclasses import dataclass
from typing import Any

from jaxmt.analysis.alignment.aligner import Aligner, runs_backwards
from jaxmt.analysis.alignment.gold import alignment_scores, read_gold, warn_if_misread
from jaxmt.analysis.alignment.links import Links, pharaoh
from jaxmt.analysis.alignment.symmetrize import DEFAULT_SYMMETRIZER, SYMMETRIZERS
from jaxmt.analysis.words import split_words
from jaxmt.data.inputs import Encoding, Text, is_path, parallel_lines
from jaxmt.errors import JaxmtError, suggest
from jaxmt.inference.encoding import require_starts
from jaxmt.inference.translator import OneRun, Translator


@dataclass(frozen=True)
class Alignments:
    links: list[Links]
    """For each pair, its (source word, target word), from 0."""
    settings: dict[str, Any]
    """The reading and layer that counted most, the `shares` of all, the symmetrisation, and the gold file's base."""
    scores: dict[str, float]
    """With gold links: precision, recall and aer, in percent."""

    @property
    def lines(self) -> list[str]:
        """In Pharaoh format."""
        return [pharaoh(links) for links in self.links]


def align(
    run: OneRun,
    source: Text,
    target: Text,
    gold: Text | None = None,
    *,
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
    """`reverse` is a run that translates the target language into the source language."""
    if symmetrize is not None and symmetrize not in SYMMETRIZERS:
        raise JaxmtError(
            f"Unknown symmetrisation '{symmetrize}'. {suggest(symmetrize, SYMMETRIZERS)}"
        )
    if symmetrize and reverse is None:
        raise JaxmtError(
            "`symmetrize` (--symmetrize) needs `reverse`, a run trained in the other direction."
        )
    if gold is None and (gold_base is not None or gold_swapped):
        raise JaxmtError(
            "`gold_base` and `gold_swapped` describe a `gold` file (--gold). Give one."
        )
    given = {} if gold is None else {"gold": gold}
    sources, targets, *gold_lines = parallel_lines(encoding, source=source, target=target, **given)
    forward = Aligner(Translator.load(run, weights), reading, layer)
    backward = (
        None if reverse is None else Aligner(Translator.load(reverse, weights), reading, layer)
    )
    # A side's tag is for the run that reads it. It is no word, and the other run doesn't write it.
    plain_sources = _without_starts(forward, sources)
    plain_targets = _without_starts(backward, targets) if backward else targets
    truth = None
    if gold is not None:
        pairs = zip(plain_sources, plain_targets, strict=True)
        sizes = [(len(split_words(first)), len(split_words(second))) for first, second in pairs]
        name = str(gold) if is_path(gold) else "The gold alignment"
        truth = read_gold(gold_lines[0], name, sizes, gold_base, gold_swapped)

    if runs_backwards(forward.translator, sources, plain_targets):
        raise JaxmtError("The run translates the other way round. Exchange `source` and `target`.")
    if backward and runs_backwards(backward.translator, targets, plain_sources):
        raise JaxmtError(
            "The `reverse` run translates in the same direction. Train it with its sides swapped."
        )
    if backward:
        name = symmetrize or DEFAULT_SYMMETRIZER
        forward_weights = forward.weights(sources, plain_targets, batch_size)
        backward_weights = backward.weights(targets, plain_sources, batch_size)
        links = list(map(SYMMETRIZERS[name], forward_weights, backward_weights))
        settings = {**_chosen(forward), "symmetrize": name, **_chosen(backward, "reverse_")}
    else:
        links, settings = forward.align(sources, targets, batch_size), _chosen(forward)
    if truth is None:
        return Alignments(links, settings, {})
    warn_if_misread(links, truth)
    return Alignments(links, {**settings, "gold_base": truth.base}, alignment_scores(links, truth))


def _without_starts(aligner: Aligner, lines: list[str]) -> list[str]:
    tokenizer = aligner.translator.tokenizer
    require_starts(tokenizer, lines)
    return [tokenizer.split_start(line)[1] for line in lines]


def _chosen(aligner: Aligner, start: str = "") -> dict[str, Any]:
    first, shares = aligner.choices[aligner.shares.argmax()], dict[str, float]()
    for (_, reading, layer), share in zip(aligner.choices, aligner.shares.tolist(), strict=True):
        shares[f"{reading}:{layer}"] = round(shares.get(f"{reading}:{layer}", 0) + share, 3)
    return {
        f"{start}reading": first.reading,
        f"{start}layer": first.layer,
        f"{start}shares": shares,
    }
