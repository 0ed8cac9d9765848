"""The types of a study's results, which results.json and examples.json hold."""

import statistics
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from jaxmt.evaluation.groups import Difference

RESULTS_FORMAT = 4

Status = Literal["done", "missing", "interrupted", "unscored", "waiting", "failed", "duplicate"]
"""A job is `unscored` if its model is trained, and `waiting` if it needs an unfinished job."""
Settings = dict[str, JsonValue]
"""This maps dotted config keys to their values."""


class Stored(BaseModel):
    """This is the base of the immutable records in a study's files."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Measure(Stored):
    """This describes a metric or a perplexity, so that a report needs none of the user's code."""

    label: str
    higher_is_better: bool


PERPLEXITIES = {
    "perplexity": Measure(label="Perplexity", higher_is_better=False),
    "character_perplexity": Measure(label="Per character", higher_is_better=False),
}
"""These measures come from the references' probabilities, and all others from translations."""


class Spread(Stored):
    """This is a mean over seeds, with their standard deviation if there are several."""

    mean: float
    sd: float | None = None
    low: float | None = None
    """The mean's own 95% interval starts here. It covers seeds and test sentences."""
    high: float | None = None

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        """Return the mean and the standard deviation of some values."""
        sd = statistics.stdev(values) if len(values) > 1 else None
        return cls(mean=statistics.mean(values), sd=sd)


class Curve(Stored):
    """This holds one figure at several points of a run's training."""

    tokens: list[float]
    seconds: list[float]
    value: list[float]


class Training(Stored):
    """This holds what a study keeps of a finished training."""

    parameters: int
    tokens: int
    seconds: float
    step: int
    params_sha256: str
    tokenizer_sha256: str
    train_sha256: str
    precision: str
    environment: dict[str, JsonValue]
    curves: dict[str, Curve]
    """The keys are `loss`, and `valid_NAME` for each metric that validation computed."""
    in_force: Settings = {}


class RunResult(Stored):
    """This says how one seed of a variant ended. Its scores are with each test set's results."""

    variant: str
    seed: int
    status: Status
    error: str | None = None
    diverged: bool = False
    earlier_search: bool = False
    """An earlier release made its translations, and its weights are deleted."""
    training: Training | None = None
    """This is set if the status is `done`. An ensemble has the sums over its members."""
    flops: float | None = None
    total_flops: float | None = None
    """This adds the training of its teachers and parents in the study."""


class Trial(Stored):
    """This is one combination of tuned settings, with its validation scores by measure."""

    settings: Settings
    status: Status | Literal["diverged"]
    scores: dict[str, float] = {}


class Tuning(Stored):
    """This holds a variant's trials, and the settings that it chose by `measure`."""

    measure: str
    trials: list[Trial]
    chosen: Settings | None
    at_edge: list[str]
    """These keys' chosen values are the lowest or the highest that were tried."""


class Dependency(Stored):
    """This names another variant or an auxiliary model that a variant is made from."""

    role: Literal["source", "target", "parent", "ensemble"]
    """It translated that side of a source, gave the first weights, or gave the members."""
    variant: str
    """For a teacher outside the study, this is the name of its run's folder."""
    text: str = ""
    """This names the file that a teacher translated."""
    decode: Settings = {}
    """These are the teacher's decoding options for that file."""


class VariantResult(Stored):
    """This holds all about a variant that does not depend on the test set."""

    name: str
    changes: Settings
    """These are its settings in force that differ from the baseline's."""
    runs: int
    """This counts its runs that have scores."""
    diverged: int = 0
    settings: Settings = {}
    """These are all its settings in force, without paths."""
    grid: Settings = {}
    """This has its value for each key of the study's grid."""
    family: str = ""
    """This names the entry of `variants` that was crossed with the grid, if there is one."""
    needs: list[Dependency] = []
    only_generated_text: bool = False
    """A teacher wrote one side of every training source."""
    training_pairs: int | None = None
    pairs_reached: int | None = None
    parameters: Spread | None = None
    tokens: Spread | None = None
    seconds: Spread | None = None
    flops: Spread | None = None
    total_flops: Spread | None = None
    """This adds the training of its teachers and parents in the study."""
    custom_parts: list[str] = []
    parent_data_unknown: bool = False
    """It is not known which sentences a parent or a teacher of it had seen."""
    tuning: Tuning | None = None


class RunScores(Stored):
    """This holds one run's scores on one set, each by the name of its measure."""

    seed: int
    scores: dict[str, float]
    signatures: dict[str, str] = {}
    as_given: dict[str, float] = {}
    """These are the scores without normalisation, if that changed the text."""
    no_unk: dict[str, float] = {}
    """These are the scores on the sentences that have no unknown word."""
    split_lines: int = 0


class Comparison(Stored):
    """This is the second of two variants minus the first.

    It has no differences if they are the same experiment, or had seen every sentence.
    """

    variants: tuple[str, str]
    sentences: int
    """The test is on this many sentences. It leaves out any that only one of the two had seen."""
    differences: dict[str, Difference]
    paired: bool = False
    """The two share a run or a parent for each seed, so they are compared seed by seed."""


class VariantScores(Stored):
    """This holds one variant's scores on one set. Without a finished run, it is empty."""

    runs: list[RunScores] = []
    scores: dict[str, Spread] = {}
    no_unk: dict[str, Spread] = {}
    by_length: list[Spread] = []
    """This is the study's measure in each of the set's length bands."""
    seen_sentences: int = 0
    versus_baseline: Comparison | None = None


class LengthBand(Stored):
    """This is a range of source lengths, such as `6–10`, with the number of its sentences."""

    label: str
    sentences: int


class SetResults(Stored):
    """This holds the scores and tests on one test set, or on one direction of it.

    With several directions, the scores are means over them, and `variants` has only those that
    translate them all. Two such variants are compared here. Any other two are compared under
    `by_direction`, on each direction that they share.
    """

    sentences: int
    length_unit: str = "words"
    length_bands: list[LengthBand] = []
    variants: dict[str, VariantScores]
    pairs: list[Comparison] = []
    """These are corrected for comparing all pairs."""
    by_direction: dict[str, "SetResults"] = {}
    """The keys are such as `es-gn`. This is empty for a set with one direction."""


class StudyResults(Stored):
    """This is the content of results.json: every number of a study, and no sentence."""

    jaxmt_results: int = RESULTS_FORMAT
    title: str
    question: str
    baseline: str
    seeds: list[int]
    measure: str
    """The study answers in this metric."""
    measures: dict[str, Measure]
    """These are the study's metrics, starting with `measure`, and then the perplexities."""
    comparisons: int
    """The tests against the baseline are corrected for this many, over all sets and directions."""
    grid: list[str] = []
    baseline_settings: Settings
    """These are the baseline's values of the keys that any variant changes."""
    variants: Annotated[list[VariantResult], Field(min_length=1)]
    runs: list[RunResult]
    auxiliary: list[VariantResult] = []
    """These models are trained for the variants to use, and have no scores."""
    auxiliary_runs: list[RunResult] = []
    tests: Annotated[dict[str, SetResults], Field(min_length=1)]
    """This has every scored set by its name, the main one first: `test`, or `valid`."""

    @property
    def scored_on(self) -> str:
        """Return the name of the main set."""
        return next(iter(self.tests))

    @property
    def has_failures(self) -> bool:
        """Return whether any run failed or repeats another."""
        runs = [*self.runs, *self.auxiliary_runs]
        return any(run.status in ("failed", "duplicate") for run in runs)


class Output(Stored):
    """This is one variant's translation of a sentence, with its score."""

    variant: str
    text: str
    score: float


class Disagreement(Stored):
    """This is a test sentence on which the variants' scores in `measure` differ widely."""

    source: str
    reference: str
    measure: str
    outputs: list[Output]


class AlignmentMap(Stored):
    """This has the fields of an `analysis.attention.HeatMap`, with its weights as lists."""

    weights: list[list[float]]
    rows: list[str]
    columns: list[str]
    row_title: str
    column_title: str
    title: str


class ShownSentence(Stored):
    """This is a source sentence, with a map from each variant that has attention."""

    source: str
    maps: list[AlignmentMap]


class Examples(Stored):
    """This is the content of examples.json: the sentences that a report shows."""

    disagreements: list[Disagreement] = []
    maps: list[ShownSentence] = []


class JobState(Stored):
    """This is a row of jobs.json, which lists a study's jobs as they last stood."""

    name: str
    status: Status
    folder: str | None
    """This is its run's folder, relative to the study's, if that is known yet."""
