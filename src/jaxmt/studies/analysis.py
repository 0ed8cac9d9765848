"""Turns a study's finished jobs into its results."""

from itertools import combinations
from pathlib import Path

import numpy as np

from jaxmt.evaluation.registry import find_metric
from jaxmt.studies.comparing import Comparer, Scored
from jaxmt.studies.jobs import Job
from jaxmt.studies.plan import Plan
from jaxmt.studies.results import (
    PERPLEXITIES,
    Comparison,
    Disagreement,
    Measure,
    SetResults,
    StudyResults,
)
from jaxmt.studies.summaries import Summaries

MOST_PAIRED_VARIANTS = 32


class _Set:
    """Holds the comparers of one set: one for each direction, and one for their mean."""

    def __init__(self, plan: Plan, name: str, finished: list[Job]) -> None:
        directions = plan.sets[name]
        self.whole = Comparer(plan.study, name, directions)
        self.by_direction = {}
        if len(directions) > 1:
            for direction, members in directions.items():
                self.by_direction[direction] = Comparer(plan.study, name, {direction: members})
        for job in finished:
            if name in job.evaluations:
                run = _scored(plan, job, name)
                for comparer in self.comparers:
                    comparer.add(run)

    @property
    def comparers(self) -> list[Comparer]:
        return [self.whole, *self.by_direction.values()]

    def pairs(self, comparer: Comparer) -> list[tuple[str, str]]:
        """Return the pairs that a comparer tests. Two that have a mean are tested only on that."""
        pairs = combinations(comparer.variants, 2)
        if comparer is self.whole:
            return list(pairs)
        with_mean = set(self.whole.variants)
        return [pair for pair in pairs if not with_mean.issuperset(pair)]


def analyse(plan: Plan) -> tuple[StudyResults, list[Disagreement]]:
    """Return a study's results, and the sentences of its main set on which variants disagree."""
    study = plan.study
    summaries = Summaries(plan)
    finished = [job for job in summaries.finished if job.variant in study.variants]
    sets = {name: _Set(plan, name, finished) for name in plan.sets}
    # Leaving out only the seeds that diverged would flatter a variant, so it gets no test at all.
    diverged = {run.variant for run in summaries.runs.values() if run.diverged}
    tested = {job.variant for job in finished} - diverged

    # The corrections are for the planned tests, so that a failed variant doesn't flatter the rest.
    planned = [pair for each in sets.values() for x in each.comparers for pair in each.pairs(x)]
    with_baseline = sum(study.baseline in pair for pair in planned)

    def lineage(job: Job) -> set[Path]:
        return {run.folder for each in plan.with_ancestors(job) for run in each.trainings}

    def results_of(test_set: _Set, comparer: Comparer) -> SetResults:
        versus_baseline: dict[str, Comparison] = {}
        pairs = []
        for pair in filter(tested.issuperset, test_set.pairs(comparer)):
            if study.baseline in pair:
                (other,) = set(pair) - {study.baseline}
                names = (study.baseline, other)
                versus_baseline[other] = comparer.compare(names, with_baseline, lineage)
            if len(study.variants) <= MOST_PAIRED_VARIANTS:
                pairs.append(comparer.compare(pair, len(planned), lineage))
        parts = test_set.by_direction if comparer is test_set.whole else {}
        return SetResults(
            sentences=comparer.scorer.lines.size,
            length_unit=comparer.length_unit,
            length_bands=comparer.length_bands(),
            variants={x: comparer.scores(x, versus_baseline.get(x)) for x in comparer.variants},
            pairs=pairs,
            by_direction={key: results_of(test_set, part) for key, part in parts.items()},
        )

    measures = {}
    for metric in map(find_metric, study.metrics):
        measures[metric.name] = Measure(
            label=metric.label, higher_is_better=metric.higher_is_better
        )
    variants = [summaries.variant(name) for name in study.variants]
    changed = {key for variant in variants for key in variant.changes}
    baseline = next(variant for variant in variants if variant.name == study.baseline)
    results = StudyResults(
        title=study.title,
        question=study.question,
        baseline=study.baseline,
        seeds=study.seeds,
        measure=study.measure,
        measures=measures | PERPLEXITIES,
        comparisons=with_baseline,
        grid=list(baseline.grid),
        baseline_settings={key: x for key, x in baseline.settings.items() if key in changed},
        variants=variants,
        runs=[run for job, run in summaries.runs.items() if job.kind == "score"],
        auxiliary=[summaries.variant(x) for x in study.entries if x not in study.variants],
        auxiliary_runs=[run for job, run in summaries.runs.items() if job.kind == "train"],
        tests={name: results_of(each, each.whole) for name, each in sets.items()},
    )
    main = next(iter(sets.values()))
    widest = max(main.comparers, key=lambda comparer: len(comparer.variants))
    return results, widest.disagreements(x for x in widest.variants if x in tested)


def _scored(plan: Plan, job: Job, name: str) -> Scored:
    assert job.prepared
    output = job.evaluations[name]
    counts = output.counts(job.prepared.corpus.eval_sets[name], job.prepared.config.decode)
    # An unknown word stands for any characters at no cost, which would flatter this measure.
    if job.prepared.start.tokenizer.has_unknown_words:
        counts.pop("character_perplexity", None)
    return Scored(job, output.translations, counts, _seen(plan, job, name))


def _seen(plan: Plan, job: Job, name: str) -> np.ndarray:
    """Mark the lines of a job's set that it, its parents or its teachers had seen.

    Validation chooses checkpoints, so its sentences count as seen too, if the set is another.
    """
    assert job.prepared
    held = job.prepared.corpus.eval_sets[name]
    seen = job.prepared.seen[name].copy()
    for each in plan.with_ancestors(job):
        if each.prepared and each.variant == plan.study.entries[job.variant].ensemble:
            seen |= each.prepared.seen[name]
        if each.prepared and name != "valid":
            seen |= held.seen_in(each.prepared.corpus.eval_sets["valid"].hashes)
    return seen
