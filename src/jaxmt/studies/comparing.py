"""Scores a study's runs on one set or one direction of it, and tests their differences."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxmt.data.writing_systems import sentence_lengths
from jaxmt.evaluation.groups import Scores, compare_groups
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.scored_lines import ScoredLines
from jaxmt.evaluation.scores import signatures_of, values_of
from jaxmt.evaluation.sentences import Measure, perplexities
from jaxmt.evaluation.variance import Seeds, Variance
from jaxmt.studies.jobs import Job
from jaxmt.studies.results import (
    PERPLEXITIES,
    Comparison,
    Disagreement,
    LengthBand,
    Output,
    RunScores,
    Spread,
    VariantScores,
)
from jaxmt.studies.shared_sets import SharedSet
from jaxmt.studies.spec import Study
from jaxmt.studies.work import Score

BAND_SENTENCES = 10
EXAMPLE_COUNT = 6


class Scored(NamedTuple):
    """This is one finished job's output on some lines."""

    job: Job
    translations: list[str]
    counts: dict[str, np.ndarray]
    """These are each measure's statistics, as [line, count]."""
    seen: np.ndarray
    """This marks the lines that the model, its parents or its teachers had seen."""


class Comparer:
    """Holds the runs of the variants that translate all of some directions of a set.

    Scores are computed here and not by each run, so that runs of any age are measured alike.

    Attributes:
        variants: The names of those variants.
        runs: Each one's finished runs, which `add` fills in.
    """

    def __init__(self, study: Study, name: str, directions: SharedSet) -> None:
        self._name = name
        self._study = study
        self._directions = directions
        self.variants = [
            x for x in study.variants if all(x in each for each in directions.values())
        ]
        self.runs: dict[str, list[Scored]] = {variant: [] for variant in self.variants}

        self._sources: list[str] = []
        labels: list[str] = []
        by_direction = []
        for direction, members in directions.items():
            lines = next(iter(members.values()))
            self._sources += lines.of(lines.held.plain_sources)
            labels += [direction] * len(lines.rows)
            by_direction.append([lines.of(texts) for texts in lines.held.references])
        references = [list(chain(*parts)) for parts in zip(*by_direction, strict=True)]
        tokenizer = study.variants[next(iter(members))].decode.bleu_tokenizer
        several = labels if len(directions) > 1 else None
        self.scorer = Scorer(references, tokenizer, study.metrics, self._sources, several)

        self._measures: dict[str, Measure] = dict.fromkeys(PERPLEXITIES, perplexities)
        self._measures |= {key: metric.from_totals for key, metric in self.scorer.metrics.items()}
        self._lines_within = cache(self._find_lines)
        self._resampled = cache(self._resample)
        lengths, self.length_unit = sentence_lengths(self._sources)
        self._bands = _length_bands(np.maximum(lengths, 1), self._is_scored())

    def add(self, run: Scored) -> None:
        """Take these directions' lines from a run's output on its own whole set."""
        variant = run.job.variant
        if variant in self.variants:
            rows = np.concatenate([each[variant].rows for each in self._directions.values()])
            translations = [run.translations[row] for row in rows]
            counts = {key: each[rows] for key, each in run.counts.items()}
            self.runs[variant].append(Scored(run.job, translations, counts, run.seen[rows]))

    def length_bands(self) -> list[LengthBand]:
        """Return the bands of source lengths that `by_length` is for."""
        return [LengthBand(label=x, sentences=mask.sum()) for x, mask in self._bands.items()]

    def scores(self, variant: str, versus_baseline: Comparison | None) -> VariantScores:
        """Return a variant's scores, for each seed and over all of them."""
        runs = self.runs[variant]
        if not runs:
            return VariantScores()
        each = [self._run_scores(run) for run in runs]
        spreads = _spreads([run.scores for run in each])
        for key in self.scorer.metrics:
            spreads[key] = self._with_interval(spreads[key], key, variant)
        measure = self._study.measure
        by_length = []
        for mask in self._bands.values():
            band = self.scorer.lines.only(mask)
            values = [band.score(self._measures[measure], run.counts[measure]) for run in runs]
            by_length.append(Spread.of(values))
        return VariantScores(
            runs=each,
            scores=spreads,
            no_unk=_spreads([run.no_unk for run in each]),
            by_length=by_length,
            seen_sentences=int(self._seen(variant).sum()),
            versus_baseline=versus_baseline,
        )

    def compare(
        self, names: tuple[str, str], comparisons: int, lineage: Callable[[Job], set[Path]]
    ) -> Comparison:
        """Test the second variant minus the first. `lineage` gives the runs behind a job.

        If they have seen different sentences, the test is on those that neither has seen.
        """
        first_seen, second_seen = map(self._seen, names)
        is_fair = ~(first_seen | second_seen)
        if np.array_equal(first_seen, second_seen):
            is_fair[:] = True
        lines = self._lines_within(is_fair.tobytes())

        first, second = ({run.job.seed: run for run in self.runs[name]} for name in names)
        common = [seed for seed in first if seed in second]
        # An ensemble comes from every seed, so it is paired with none.
        is_ensemble = any(self._study.entries[name].ensemble for name in names)
        paired = not is_ensemble and any(
            lineage(first[seed].job) & lineage(second[seed].job) for seed in common
        )
        seeds = [tuple(common if paired else side) for side in (first, second)]
        runs = [first[seed] for seed in seeds[0]] + [second[seed] for seed in seeds[1]]

        differences = {}
        if lines.size and not _is_same_experiment(runs[0].job, runs[len(seeds[0])].job):
            for key in _common_measures(runs):
                metric = self.scorer.metrics.get(key)
                differences[key] = compare_groups(
                    self._resampled(key, names[0], seeds[0], lines),
                    self._resampled(key, names[1], seeds[1], lines),
                    comparisons,
                    lines.can_resample,
                    paired,
                    metric.widest if metric else math.inf,
                )
        return Comparison(
            variants=names, sentences=lines.size, differences=differences, paired=paired
        )

    def disagreements(self, variants: Iterable[str]) -> list[Disagreement]:
        """Return the sentences with the widest gap between the best variant and the worst.

        The gap is in the first of the study's metrics that shows any.
        """
        runs = {variant: self.runs[variant][0] for variant in variants}
        rows = np.flatnonzero(self._is_scored())
        for key in self.scorer.metrics if len(runs) > 1 else ():
            scores = {x: self._measures[key](run.counts[key][rows]) for x, run in runs.items()}
            gaps = np.ptp(list(scores.values()), axis=0)
            widest = [i for i in np.argsort(-gaps, kind="stable")[:EXAMPLE_COUNT] if gaps[i] > 0]
            examples = []
            for i in widest:
                outputs = [
                    Output(variant=name, text=run.translations[rows[i]], score=scores[name][i])
                    for name, run in runs.items()
                ]
                source = self._sources[rows[i]]
                reference = self.scorer.references[0][rows[i]]
                examples.append(
                    Disagreement(source=source, reference=reference, measure=key, outputs=outputs)
                )
            if examples:
                return examples
        return []

    def _run_scores(self, run: Scored) -> RunScores:
        output = run.job.evaluations[self._name]
        found = self.scorer.scores(run.translations, run.counts)
        scores = values_of(found)
        for key in run.counts.keys() & PERPLEXITIES.keys():
            scores[key] = self.scorer.lines.score(perplexities, run.counts[key])
        is_whole_set = len(run.translations) == len(output.translations)
        if is_whole_set:
            scores.setdefault("perplexity", output.perplexity)
        return RunScores(
            seed=run.job.seed,
            scores={
                key: scores[key] for key in [*self.scorer.metrics, *PERPLEXITIES] if key in scores
            },
            signatures=signatures_of(found),
            as_given=values_of(found.get("as_given", {})),
            no_unk=output.no_unk if is_whole_set else {},
            split_lines=output.split_lines if is_whole_set else 0,
        )

    def _with_interval(self, spread: Spread, key: str, variant: str) -> Spread:
        """Add the mean's own interval, if both seeds and sentences are enough for one."""
        lines = self._lines_within(np.ones(len(self._sources), bool).tobytes())
        if spread.sd is None or not lines.can_resample:
            return spread
        seeds = tuple(run.job.seed for run in self.runs[variant])
        scores = self._resampled(key, variant, seeds, lines)
        means = scores.resampled.mean(axis=0)
        freedom = min(len(means), scores.sentences) - 1
        variance = Variance([Seeds(spread.sd**2, len(seeds))], means.var(ddof=1), freedom, 1)
        margin = round(float(variance.margin()), 12)
        widest = self.scorer.metrics[key].widest
        lowest = 0 if math.isfinite(widest) else -math.inf
        low, high = np.clip([spread.mean - margin, spread.mean + margin], lowest, widest).tolist()
        return spread.model_copy(update={"low": low, "high": high})

    def _find_lines(self, mask: bytes) -> ScoredLines:
        return self.scorer.lines.only(np.frombuffer(mask, bool))

    def _resample(
        self, key: str, variant: str, seeds: tuple[int, ...], lines: ScoredLines
    ) -> Scores:
        counts = {run.job.seed: run.counts for run in self.runs[variant]}
        return lines.group_scores(self._measures[key], [counts[seed][key] for seed in seeds])

    def _is_scored(self) -> np.ndarray:
        rows = np.concatenate(list(self.scorer.lines.rows.values()))
        return np.isin(np.arange(len(self._sources)), rows)

    def _seen(self, variant: str) -> np.ndarray:
        """Mark the scored lines that any of a variant's seeds had seen."""
        return np.any([run.seen for run in self.runs[variant]], axis=0) & self._is_scored()


def _is_same_experiment(first: Job, second: Job) -> bool:
    assert isinstance(first.work, Score) and isinstance(second.work, Score)
    return first.folder == second.folder and first.work.keys == second.work.keys


def _common_measures(runs: Sequence[Scored]) -> list[str]:
    """Return the measures that compare between these runs. Tokens do so within one tokenizer."""
    keys = [key for key in runs[0].counts if all(key in run.counts for run in runs)]
    tokenizers = {run.job.record.tokenizer_sha256 for run in runs if run.job.record}
    return [key for key in keys if key != "perplexity" or len(tokenizers) == 1]


def _spreads(rows: Sequence[Mapping[str, float]]) -> dict[str, Spread]:
    """Return the spread of each figure that every row has."""
    keys = [key for key in rows[0] if all(key in row for row in rows)]
    return {key: Spread.of([row[key] for row in rows]) for key in keys}


def _length_bands(lengths: np.ndarray, is_scored: np.ndarray) -> dict[str, np.ndarray]:
    """Mark the lines of each band of lengths. A band too small to score joins its neighbour."""
    usual = np.quantile(lengths[is_scored], 0.95)
    width = 5 if usual <= 30 else 10 * math.ceil(usual / 100)
    band_of = (lengths - 1) // width
    masks: list[np.ndarray] = []
    for band in np.unique(band_of[is_scored]):
        if not masks or masks[-1].sum() >= BAND_SENTENCES:
            masks.append(np.zeros_like(is_scored))
        masks[-1] |= (band_of == band) & is_scored
    if len(masks) > 1 and masks[-1].sum() < BAND_SENTENCES:
        masks[-2:] = [masks[-2] | masks[-1]]
    return {f"{lengths[mask].min()}–{lengths[mask].max()}": mask for mask in masks}
