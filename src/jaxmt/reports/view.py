"""A study's results on one test set, with the look-ups that tables, plots and text share."""

from dataclasses import dataclass, replace

from jaxmt.errors import JaxmtError, suggest
from jaxmt.evaluation.groups import Difference
from jaxmt.evaluation.registry import decimals_of
from jaxmt.studies.results import (
    PERPLEXITIES,
    Comparison,
    RunResult,
    SetResults,
    Spread,
    StudyResults,
    VariantResult,
    VariantScores,
)


@dataclass(frozen=True)
class View:
    """A study as one of its test sets shows it, or as one direction of that set does."""

    study: StudyResults
    set_name: str
    direction: str | None = None

    @property
    def scores(self) -> SetResults:
        """Return the scores and tests on these sentences."""
        whole = self.study.tests[self.set_name]
        return whole.by_direction[self.direction] if self.direction else whole

    @property
    def directions(self) -> list["View"]:
        """Return a view of each direction, or none if there is only one."""
        return [replace(self, direction=name) for name in self.scores.by_direction]

    @property
    def variants(self) -> list[VariantResult]:
        """Return the variants that translate all of these sentences."""
        return [variant for variant in self.study.variants if variant.name in self.scores.variants]

    @property
    def baseline(self) -> VariantResult:
        """Return the variant that the others are compared with."""
        variants = {variant.name: variant for variant in self.study.variants}
        return variants[self.study.baseline]

    @property
    def measure(self) -> str:
        """Return the name of the metric that the study answers in."""
        return self.study.measure

    @property
    def metrics(self) -> list[str]:
        """Return the measures of the translations, starting with the study's own."""
        return [name for name in self.study.measures if name not in PERPLEXITIES]

    def label(self, measure: str | None = None) -> str:
        """Return what a table calls a measure, by default the study's own."""
        return self.study.measures[measure or self.measure].label

    def merit(self, value: float, measure: str | None = None) -> float:
        """Return a score or a difference with the sign that makes more of it better."""
        return value if self.study.measures[measure or self.measure].higher_is_better else -value

    def decimals(self, measure: str | None = None) -> int:
        """Return the number of decimal places that a measure is shown with."""
        measure = measure or self.measure
        if measure == "character_perplexity":
            return 3
        return 2 if measure in PERPLEXITIES else decimals_of(measure)

    def scores_of(self, variant: VariantResult) -> VariantScores:
        """Return a variant's scores, which are empty unless it translates all these sentences."""
        return self.scores.variants.get(variant.name, VariantScores())

    def spread(self, variant: VariantResult, measure: str | None = None) -> Spread | None:
        """Return a variant's mean score over its seeds, if it has one."""
        return self.scores_of(variant).scores.get(measure or self.measure)

    def ranked_variants(self) -> list[VariantResult]:
        """Return the variants that have a score and did not diverge, starting with the best."""
        scored = [each for each in self.variants if self.spread(each) and not each.diverged]
        return sorted(scored, key=lambda variant: -self.merit(self.mean(variant)))

    def mean(self, variant: VariantResult) -> float:
        """Return the mean of a variant that has scores, in the study's measure."""
        return self.scores_of(variant).scores[self.measure].mean

    def versus_baseline(self, variant: VariantResult) -> Comparison | None:
        """Return a variant's comparison with the baseline, if the two are compared here."""
        return self.scores_of(variant).versus_baseline

    def difference(self, variant: VariantResult, measure: str | None = None) -> Difference | None:
        """Return a variant's score minus the baseline's, if that is tested here."""
        comparison = self.versus_baseline(variant)
        return comparison.differences.get(measure or self.measure) if comparison else None

    def is_on_subset(self, comparison: Comparison | None) -> bool:
        """Return whether a test leaves out sentences, which one of its variants had seen."""
        return comparison is not None and comparison.sentences < self.scores.sentences

    def pair(self, first: str, second: str) -> Comparison | None:
        """Return the second variant minus the first, corrected for comparing all pairs."""
        for pair in self.scores.pairs:
            if pair.variants == (first, second):
                return pair
            if pair.variants == (second, first):
                return _swapped(pair)
        return None


def views_of(study: StudyResults) -> list[View]:
    """Return a view of each test set, starting with the main one."""
    return [View(study, name) for name in study.tests]


def find_pairs(view: View, first: str, second: str) -> list[tuple[View, Comparison]]:
    """Return two variants' comparison on a test set, or else one for each direction of both."""
    names = [variant.name for variant in view.study.variants]
    for name in first, second:
        if name not in names:
            raise JaxmtError(f"'{name}' is not a variant. {suggest(name, names)}")
    found = []
    for part in view, *view.directions:
        pair = part.pair(first, second)
        if pair:
            found.append((part, pair))
    return found


def no_pair_error(first: str, second: str) -> JaxmtError:
    """Return the error for two variants that the results don't compare."""
    return JaxmtError(
        f"These results don't compare '{second}' with '{first}'. If both have finished and share "
        f"a direction, run the study with `baseline: {first}`."
    )


def runs_of(study: StudyResults, variant: VariantResult) -> list[RunResult]:
    """Return every planned run of a variant or of an auxiliary model."""
    return [run for run in [*study.runs, *study.auxiliary_runs] if run.variant == variant.name]


def _swapped(pair: Comparison) -> Comparison:
    first, second = pair.variants
    differences = {name: _negated(each) for name, each in pair.differences.items()}
    return pair.model_copy(update={"variants": (second, first), "differences": differences})


def _negated(difference: Difference) -> Difference:
    """Return a difference and its interval with the two variants swapped."""
    return replace(
        difference,
        difference=-difference.difference,
        low=_negated_bound(difference.high),
        high=_negated_bound(difference.low),
    )


def _negated_bound(bound: float | None) -> float | None:
    # None means that there is no interval, and 0 must not become -0.
    return -bound if bound else bound
