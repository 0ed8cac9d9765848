"""Chooses among a variant's trials, on validation alone."""

from collections.abc import Sequence

from jaxmt.config.schema import DecodeConfig
from jaxmt.data.eval_sets import EvalSet
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.registry import find_metric
from jaxmt.evaluation.scores import values_of
from jaxmt.evaluation.sentences import perplexities
from jaxmt.studies.results import Settings
from jaxmt.studies.stored import Evaluation
from jaxmt.studies.study_file import Ranges

TIE_BREAKER = "character_perplexity"
"""This is per character, so that tokenizers can be tuned."""


def trial_scores(output: Evaluation, valid: EvalSet, decode: DecodeConfig) -> dict[str, float]:
    """Return a trial's scores on the validation set."""
    scorer = Scorer.of(valid, decode.bleu_tokenizer, decode.metrics)
    counts = output.counts(valid, decode)
    scores = values_of(scorer.scores(output.translations, counts))
    return {**scores, TIE_BREAKER: scorer.lines.score(perplexities, counts[TIE_BREAKER])}


def tuning_measure(select_by: str) -> str:
    """Return the measure that ranks the trials of a variant with this `train.select_by`."""
    return TIE_BREAKER if select_by == "loss" else select_by


def best_trial(scores: Sequence[dict[str, float] | None], select_by: str) -> int | None:
    """Return the number of the best trial, or None if none has scores."""
    measure = tuning_measure(select_by)
    sign = 1 if measure != TIE_BREAKER and find_metric(measure).higher_is_better else -1
    merits = {i: (sign * x[measure], -x[TIE_BREAKER]) for i, x in enumerate(scores) if x}
    return max(merits, key=merits.__getitem__, default=None)


def at_the_edge(ranges: Ranges, chosen: Settings) -> list[str]:
    """Return the keys for which a value beyond those tried might do better. None lies beyond 0."""
    keys = []
    for key, values in ranges.items():
        is_numeric = len(values) > 1 and all(type(value) in (int, float) for value in values)
        if is_numeric and chosen[key] and chosen[key] in (min(values), max(values)):
            keys.append(key)
    return keys
