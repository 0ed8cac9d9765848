"""Chooses among a variant's trials, on validation alone."""

from collections.abc import Sequence
from typing import Any

from jaxmt.inference.scoring import count_characters, perplexity
from jaxmt.studies.jobs import Job
from jaxmt.studies.stored import Record
from jaxmt.studies.variants import Variant


def trial_scores(job: Job, variant: Variant) -> Record | None:
    """Return a trial's validation scores, or None if it has none or has diverged."""
    made = job.evaluations().get("valid")
    if not made or job.has_diverged:
        return None
    references = variant.corpus.eval_sets["valid"].references[0]
    per_character = perplexity(-sum(made["log_probs"]) / sum(map(count_characters, references)))
    return {"bleu": made["bleu"], "chrf": made["chrf"], "character_perplexity": per_character}


def best_trial(scores: Sequence[Record | None], select_by: str) -> int | None:
    """Return the number of the best trial.

    Perplexity breaks ties: per character, so that tokenizers can be tuned.
    """
    merits = {
        i: (each.get(select_by, 0), -each["character_perplexity"])
        for i, each in enumerate(scores)
        if each
    }
    return max(merits, key=merits.__getitem__, default=None)


def at_the_edge(ranges: dict[str, list[Any]], chosen: dict[str, Any]) -> list[str]:
    """The keys for which a value beyond those tried might do better. Nothing lies beyond zero."""
    numeric = {
        key: xs
        for key, xs in ranges.items()
        if len(xs) > 1 and all(type(x) in (int, float) for x in xs)
    }
    return [
        key
        for key, values in numeric.items()
        if chosen[key] and chosen[key] in (min(values), max(values))
    ]
