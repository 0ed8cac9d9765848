"""Designs whose table would mislead. They are refused before anything trains."""

from collections.abc import Iterable, Sequence

import numpy as np

from jaxmt.config import Config
from jaxmt.config.data import config_key
from jaxmt.data.corpus import Corpus
from jaxmt.data.eval_sets import EvalSet
from jaxmt.data.text import clean
from jaxmt.data.train_test_overlap import is_seen
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.sacrebleu_metrics import resolve_bleu_tokenizer
from jaxmt.studies.variants import Variant

MOST_SHARED_WITH_VALIDATION = 0.25
MOST_UNSHARED_PAIRS = 0.02


def scored_sets(corpus: Corpus, score_on: str) -> dict[str, EvalSet]:
    return {"valid": corpus.eval_sets["valid"]} if score_on == "valid" else corpus.tests


def require_comparable(
    config: Config, corpus: Corpus, baseline: Config, theirs: Corpus, score_on: str
) -> None:
    sets, others = scored_sets(corpus, score_on), scored_sets(theirs, score_on)
    if not sets:
        raise JaxmtError(
            "A study needs a test set. Add data.test, or set `score_on: valid` in the study."
        )
    for name in {**others, **sets}:
        ours, other = sets.get(name), others.get(name)
        if not (ours and other) or _content(ours) != _content(other):
            raise JaxmtError(
                f"Its {config_key(name)} is not the baseline's, so their scores can't be compared."
            )
        if (
            len(
                {
                    resolve_bleu_tokenizer(each.decode.bleu_tokenizer, ours.references[0])
                    for each in (config, baseline)
                }
            )
            > 1
        ):
            raise JaxmtError(
                "Its decode.bleu_tokenizer is not the baseline's, so their BLEU can't be compared."
            )
        if name != "valid":
            _require_apart(corpus.eval_sets["valid"], ours, name)
    if config.train.deterministic != baseline.train.deterministic:
        raise JaxmtError(
            "train.deterministic holds for a whole process, so set it in the study's base."
        )


def _content(held: EvalSet) -> tuple[list[int], list[list[str]]]:
    """Without any tag on its sources, which a variant may need."""
    return held.hashes[:, 0].tolist(), [list(map(clean, lines)) for lines in held.references]


def _require_apart(valid: EvalSet, test: EvalSet, name: str) -> None:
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
    if (
        differ
        and any(each.has_unknown_words for each in tokenizers)
        and trials[0].config.train.select_by == "loss"
    ):
        raise JaxmtError(
            "`tune` can't rank these vocabularies by loss: "
            "an unknown word costs nothing to spell, so the smallest "
            "would always win. Set train.select_by to bleu or chrf."
        )


def require_same_pairs(variants: Iterable[Variant]) -> None:
    """Among variants that ask for the same text and limits.

    Only their tokenizers can set those apart.
    """
    groups: dict[tuple, list[Variant]] = {}
    for each in variants:
        data = each.config.data
        groups.setdefault(
            (each.corpus.key, data.max_length, data.max_words, data.max_pairs), []
        ).append(each)
    for group in groups.values():
        first, *others = {each.data.folder: each for each in reversed(group)}.values()
        for other in others:
            ours, theirs = (
                np.unique(each.data.hashes() @ np.array([1, 3], np.uint64))
                for each in (first, other)
            )
            if len(np.setxor1d(ours, theirs, assume_unique=True)) > MOST_UNSHARED_PAIRS * max(
                len(ours), len(theirs)
            ):
                raise _unequal_pairs([other, first], group)


def _unequal_pairs(two: Sequence[Variant], group: Sequence[Variant]) -> JaxmtError:
    names = (
        " ".join([f"'{each.name}'", *(f"with {key}={x}" for key, x in each.tried.items())])
        for each in two
    )
    kept = (f"{each.data.counts['kept']:,}" for each in two)
    enough = max(each.data.length_stats().longest for each in group)
    return JaxmtError(
        f"{' and '.join(names)} would train on different pairs, "
        f"{' and '.join(kept)} of {two[0].corpus.size:,}, "
        "because data.max_length counts each one's own tokens. Set data.max_length: "
        f"{enough} in the base, which drops "
        "none; or a lower one beside data.max_words, which is the same for every tokenizer."
    )
