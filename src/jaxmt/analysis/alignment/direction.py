"""Tells whether a model was given its source and target the wrong way round."""

from typing import NamedTuple

import numpy as np

from jaxmt.inference.scoring import token_loss
from jaxmt.inference.translator import Translator
from jaxmt.tokens import UNK

SAMPLE_PAIRS = 32
"""The direction is judged on the first this many pairs that are short and not blank."""
MAX_PAIR_CHARACTERS = 600
CLEARLY_WORSE_NATS = 1.5
"""A loss per token that is this much higher shows the wrong direction."""
CLEARLY_MORE_UNKNOWN = 0.4
"""A share of unknown target tokens that is this much higher shows the wrong direction."""


class _Pairs(NamedTuple):
    sources: list[str]
    targets: list[str]


def runs_backwards(translator: Translator, sources: list[str], targets: list[str]) -> bool:
    """Return whether the model plainly translates from the targets' language to the sources'.

    A model predicts the one language that it learnt to write far better than another. That tells
    nothing of a model that writes several, but such a model has been told the direction.
    """
    if translator.tokenizer.language_tokens("target"):
        return False
    forward, backward = _sample_both_ways(translator, sources, targets)
    if not forward.sources:
        return False

    # To a shortlist, text in the wrong language is mostly the unknown word. That is easy to
    # predict, so the loss would mislead.
    forward_unknown = _unknown_share(translator, forward.targets)
    backward_unknown = _unknown_share(translator, backward.targets)
    if abs(forward_unknown - backward_unknown) > CLEARLY_MORE_UNKNOWN:
        return forward_unknown > backward_unknown

    forward_loss = token_loss(translator, forward.sources, forward.targets)
    backward_loss = token_loss(translator, backward.sources, backward.targets)
    return forward_loss > backward_loss + CLEARLY_WORSE_NATS


def _sample_both_ways(
    translator: Translator, sources: list[str], targets: list[str]
) -> tuple[_Pairs, _Pairs]:
    """Return a few pairs as given, and then reversed. A prefix or tag stays on the source side."""
    forward = _Pairs([], [])
    backward = _Pairs([], [])
    for source, target in zip(sources, targets, strict=True):
        starts, text = translator.tokenizer.split_start(source)
        if not text or not target or len(source) + len(target) >= MAX_PAIR_CHARACTERS:
            continue
        forward.sources.append(source)
        forward.targets.append(target)
        backward.sources.append(" ".join([*starts, target]))
        backward.targets.append(text)
        if len(forward.sources) == SAMPLE_PAIRS:
            break
    return forward, backward


def _unknown_share(translator: Translator, targets: list[str]) -> float:
    ids = np.concatenate(translator.tokenizer.encode(targets, "target"))
    return float(np.mean(ids == UNK))
