"""Chooses among a variant's trials, on validation alone."""

from collections.abc import Sequence
from typing import Any

from jaxmt.data.corpus import HeldSet
from jaxmt.inference.scoring import characters, perplexity
from jaxmt.studies.jobs import Job
from jaxmt.studies.stored import Record


def trial_scores(job: Job, valid: HeldSet) -> Record | None:
    if not (made := job.evaluations().get("valid")):
        return None
    per_character = perplexity(-sum(made["log_probs"]) / sum(map(characters, valid.references[0])))
    return {"bleu": made["bleu"], "chrf": made["chrf"], "character_perplexity": per_character}


def best_trial(scores: Sequence[Record | None], select_by: str) -> int | None:
    """A failed trial loses, and the perplexity breaks ties. That is per character, so tokenizers can be tuned."""
    merits = {i: (each.get(select_by, 0), -each["character_perplexity"]) for i, each in enumerate(scores) if each}
    return max(merits, key=merits.__getitem__, default=None)


def at_the_edge(ranges: dict[str, list[Any]], chosen: dict[str, Any]) -> list[str]:
    """The keys for which a value beyond those tried might do better. Nothing lies beyond zero."""
    numeric = {key: xs for key, xs in ranges.items() if len(xs) > 1 and all(type(x) in (int, float) for x in xs)}
    return [key for key, values in numeric.items() if chosen[key] and chosen[key] in (min(values), max(values))]
