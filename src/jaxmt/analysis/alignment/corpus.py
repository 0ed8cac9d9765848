"""Aligns a corpus with one model, or with a model for each direction."""

from dataclasses import dataclass
from typing import TypedDict

from jaxmt.analysis.alignment.aligner import Aligner
from jaxmt.analysis.alignment.direction import runs_backwards
from jaxmt.analysis.alignment.gold import Gold, WordCounts, alignment_scores, warn_if_misread
from jaxmt.analysis.alignment.links import Links, pharaoh
from jaxmt.analysis.alignment.symmetrize import SYMMETRIZERS
from jaxmt.analysis.words import split_words
from jaxmt.errors import JaxmtError
from jaxmt.inference.encoding import require_starts


class AlignmentSettings(TypedDict, total=False):
    """These settings say how the links were found.

    Attributes:
        reading: The reading that counted most.
        layer: The layer that counted most.
        shares: The share of each reading and layer, under keys such as "output:2".
        symmetrize: With a reverse run, how the two directions were combined.
        reverse_reading: The same as `reading`, for the reverse run.
        reverse_layer: The same as `layer`, for the reverse run.
        reverse_shares: The same as `shares`, for the reverse run.
        gold_base: With gold links, the number that their file gives to a first word.
    """

    reading: str
    layer: int
    shares: dict[str, float]
    symmetrize: str
    reverse_reading: str
    reverse_layer: int
    reverse_shares: dict[str, float]
    gold_base: int


@dataclass(frozen=True)
class Alignments:
    """These are the word alignments of a corpus.

    Attributes:
        links: For each pair, the set of its (source word, target word), counted from 0.
        settings: How the links were found.
        scores: With gold links, the `precision`, `recall` and `aer` in percent. Otherwise empty.
    """

    links: list[Links]
    settings: AlignmentSettings
    scores: dict[str, float]

    @property
    def lines(self) -> list[str]:
        """These are the links of each pair in the Pharaoh format, such as "0-0 1-2 2-1"."""
        return [pharaoh(links) for links in self.links]


class CorpusAligner:
    """Aligns the pairs of one corpus, with one model or with a model for each direction.

    Args:
        sources: The source lines, with any tag that the forward model needs.
        targets: The target lines, with any tag that the backward model needs.
        forward: The aligner of the model that translates sources into targets.
        backward: The aligner of a model for the other direction, if there is one.

    Raises:
        JaxmtError: If a line lacks a tag that its model needs.
    """

    def __init__(
        self, sources: list[str], targets: list[str], forward: Aligner, backward: Aligner | None
    ) -> None:
        self._sources = sources
        self._targets = targets
        self._forward = forward
        self._backward = backward
        # A tag is for the model that reads it. It is no word, and the other model doesn't write it.
        self._untagged_sources = _without_tags(forward, sources)
        self._untagged_targets = targets if backward is None else _without_tags(backward, targets)

    def word_counts(self) -> WordCounts:
        """Return the numbers of source and target words in each pair."""
        pairs = zip(self._untagged_sources, self._untagged_targets, strict=True)
        return [(len(split_words(source)), len(split_words(target))) for source, target in pairs]

    def align(self, symmetrize: str, gold: Gold | None, batch_size: int | None) -> Alignments:
        """Link the words of every pair, and score the links if there are gold ones."""
        self._require_directions()
        forward = self._forward
        backward = self._backward
        if backward is None:
            links = forward.align(self._sources, self._targets, batch_size)
        else:
            forward_weights = forward.weights(self._sources, self._untagged_targets, batch_size)
            backward_weights = backward.weights(self._targets, self._untagged_sources, batch_size)
            links = list(map(SYMMETRIZERS[symmetrize], forward_weights, backward_weights))

        settings = _describe_mix(forward)
        if backward is not None:
            backward_settings = _describe_mix(backward)
            settings["symmetrize"] = symmetrize
            settings["reverse_reading"] = backward_settings["reading"]
            settings["reverse_layer"] = backward_settings["layer"]
            settings["reverse_shares"] = backward_settings["shares"]
        if gold is None:
            return Alignments(links, settings, {})

        warn_if_misread(links, gold)
        settings["gold_base"] = gold.base
        return Alignments(links, settings, alignment_scores(links, gold))

    def _require_directions(self) -> None:
        """Refuse a model that plainly translates in the wrong direction."""
        if runs_backwards(self._forward.translator, self._sources, self._untagged_targets):
            raise JaxmtError(
                "The run translates the other way round. Exchange `source` and `target`."
            )
        if self._backward is None:
            return
        if runs_backwards(self._backward.translator, self._targets, self._untagged_sources):
            raise JaxmtError(
                "The `reverse` run translates in the same direction. "
                "Train it with its sides swapped."
            )


def _without_tags(aligner: Aligner, lines: list[str]) -> list[str]:
    """Check that the lines start as the model requires, and take off their prefix and tag."""
    tokenizer = aligner.translator.tokenizer
    require_starts(tokenizer, lines)
    return [tokenizer.split_start(line)[1] for line in lines]


def _describe_mix(aligner: Aligner) -> AlignmentSettings:
    """Return the reading and layer that count most, and the shares of all."""
    shares: dict[str, float] = {}
    for candidate, share in zip(aligner.candidates, aligner.shares.tolist(), strict=True):
        key = f"{candidate.reading}:{candidate.layer}"  # An ensemble's members share a key.
        shares[key] = round(shares.get(key, 0) + share, 3)
    best = aligner.candidates[aligner.shares.argmax()]
    return {"reading": best.reading, "layer": best.layer, "shares": shares}
