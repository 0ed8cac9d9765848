"""The scores of a study's runs on one test set, and the differences between any two variants."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from jaxmt.data.eval_sets import EvalSet
from jaxmt.evaluation.groups import WIDEST_GAP, Scores, compare_groups, group_scores
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.sentences import corpus_scores, perplexities
from jaxmt.evaluation.significance import bootstrap_weights, can_resample
from jaxmt.inference.scoring import count_characters
from jaxmt.studies.jobs import Job
from jaxmt.studies.stored import Record
from jaxmt.studies.variants import Variant


@dataclass(frozen=True, eq=False)
class Scored:
    job: Job
    translations: list[str]
    scores: Record
    counts: dict[str, np.ndarray]
    """For each measure, [sentence, count]."""


class Comparer:
    def __init__(self, name: str, held: EvalSet, bleu_tokenizer: str) -> None:
        self.name, self.held, self.scorer = name, held, Scorer(held.references, bleu_tokenizer)
        self.measures: dict[str, Callable] = {
            key: partial(corpus_scores, x) for key, x in self.scorer.metrics.items()
        }
        self.measures |= {"perplexity": perplexities, "character_perplexity": perplexities}
        self._weights: dict[int, np.ndarray] = {}
        self._resampled: dict[tuple, Scores] = {}

    def score(self, job: Job, variant: Variant) -> Scored:
        """Here and not by each run, so that runs of any age are measured alike."""
        made, tokenizer = job.evaluations()[self.name], variant.start.tokenizer
        translations = made["translations"]
        counts = self.scorer.counts(translations)
        scores = self.scorer.scores(translations, counts) | {
            x: made[x] for x in ("perplexity", "no_unk_bleu", "split_lines") if x in made
        }
        del scores["sentences"]
        if "log_probs" in made:
            counts["perplexity"] = np.column_stack([made["log_probs"], made["tokens"]])
        if "log_probs" in made and not tokenizer.has_unknown_words:
            each = np.column_stack(
                [made["log_probs"], [count_characters(line) for line in self.held.references[0]]]
            )
            counts["character_perplexity"], scores["character_perplexity"] = (
                each,
                float(perplexities(each.sum(axis=0))),
            )
        return Scored(job, translations, scores, counts)

    def compare(
        self, variants: Sequence[Variant], groups: Sequence[Sequence[Scored]], comparisons: int
    ) -> Record:
        """The second of two variants minus the first.

        If they saw different sentences, on those that neither saw.
        """
        first, second = (each.seen[self.name] for each in variants)
        fair = np.ones_like(first) if np.array_equal(first, second) else ~(first | second)
        found: Record = {"sentences": int(fair.sum()), "differences": {}}
        runs = [[each.job.folder for each in group] for group in groups]
        if paired := bool({*runs[0]} & {*runs[1]}):
            groups = [
                [each for each in group if each.job.folder in runs[1 - side]]
                for side, group in enumerate(groups)
            ]
        if not fair.any() or (paired and groups[0][0].job.keys == groups[1][0].job.keys):
            return found
        resamples = can_resample(
            [line for line, kept in zip(self.scorer.references[0], fair, strict=True) if kept]
        )
        for key in self.measures:
            comparable = (
                key != "perplexity"
                or variants[0].start.tokenizer.data == variants[1].start.tokenizer.data
            )
            if comparable and all(key in each.counts for group in groups for each in group):
                sides = (self._scores(key, tuple(group), fair) for group in groups)
                widest = WIDEST_GAP if key in self.scorer.metrics else np.inf
                found["differences"][key] = asdict(
                    compare_groups(next(sides), next(sides), comparisons, resamples, paired, widest)
                )
        return found

    def _scores(self, measure: str, group: tuple[Scored, ...], kept: np.ndarray) -> Scores:
        key, size = (measure, group, kept.tobytes()), int(kept.sum())
        if size not in self._weights:
            self._weights[size] = bootstrap_weights(size)
        if key not in self._resampled:
            counts = [each.counts[measure][kept] for each in group]
            self._resampled[key] = group_scores(self.measures[measure], counts, self._weights[size])
        return self._resampled[key]
