"""Refuses, before anything trains, the designs whose table would mislead."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxmt.config.data import config_key
from jaxmt.data.eval_sets import EvalSet
from jaxmt.data.train_test_overlap import is_seen
from jaxmt.errors import JaxmtError
from jaxmt.studies.variants import Variant

MOST_SHARED_WITH_VALIDATION = 0.25
MOST_UNSHARED_PAIRS = 0.02


def require_apart(valid: EvalSet, test: EvalSet, name: str) -> None:
    """Refuse a validation set that overlaps much with a test set."""
    # Each side is counted by its own distinct pairs, so that a small set within a large one shows.
    shares = []
    for held, other in (valid, test), (test, valid):
        distinct = np.unique(held.hashes[[all(pair) for pair in held.pairs]], axis=0)
        shares.append(is_seen(distinct, other.hashes))
    if max(share.mean() for share in shares) > MOST_SHARED_WITH_VALIDATION:
        raise JaxmtError(
            "It validates on its test set: "
            f"{shares[1].sum():,} of the {len(shares[1]):,} pairs of {config_key(name)} "
            "share a sentence with data.valid, which chooses the checkpoint. "
            "Give data.valid other sentences. To choose settings without "
            "a test set, use `tune`, or `score_on: valid` in the study."
        )


def require_tunable(trials: Sequence[Variant]) -> None:
    """Refuse to rank by loss the trials of tokenizers that have an unknown word."""
    tokenizers = [trial.start.tokenizer for trial in trials]
    differ = len({tokenizer.data for tokenizer in tokenizers}) > 1
    has_unknown_words = any(tokenizer.has_unknown_words for tokenizer in tokenizers)
    if differ and has_unknown_words and trials[0].config.train.select_by == "loss":
        raise JaxmtError(
            "`tune` can't rank these vocabularies by loss: an unknown word costs nothing to spell, "
            "so the smallest would always win. Set train.select_by to a metric, such as chrf."
        )


def require_same_pairs(variants: Mapping[str, Variant]) -> None:
    """Refuse variants whose tokenizers leave them different pairs of the same text and limits."""
    groups: dict[tuple, dict[str, Variant]] = {}
    for label, variant in variants.items():
        data = variant.config.data
        asked = (variant.corpus.key, data.max_length, data.max_words, data.max_pairs)
        groups.setdefault(asked, {})[label] = variant
    for group in groups.values():
        first, *others = group
        for other in others:
            if _differ_in_pairs(group[first], group[other]):
                kept = " and ".join(f"{group[x].data.counts['kept']:,}" for x in (first, other))
                enough = max(each.data.length_stats().longest for each in group.values())
                raise JaxmtError(
                    f"{first} and {other} would train on different pairs, {kept} of "
                    f"{group[first].corpus.size:,}, because data.max_length counts each one's own "
                    f"tokens. Set data.max_length: {enough} in the base, which drops none; or a "
                    "lower one beside data.max_words, which is the same for every tokenizer."
                )


def _differ_in_pairs(first: Variant, second: Variant) -> bool:
    if first.data.folder == second.data.folder:
        return False
    one_for_each_pair = np.array([1, 3], np.uint64)
    ours, theirs = (np.unique(x.data.hashes() @ one_for_each_pair) for x in (first, second))
    unshared = np.setxor1d(ours, theirs, assume_unique=True)
    return len(unshared) > MOST_UNSHARED_PAIRS * max(len(ours), len(theirs))
