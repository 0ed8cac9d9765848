"""Finds metrics by name. The built-in ones are entered in the same registry as those of users."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar, cast

from jaxmt.assembly.source_hashes import custom_source_sha256
from jaxmt.config.metrics import METRIC_NAME
from jaxmt.config.registry import METRIC
from jaxmt.config.schema import Config
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.base import Metric
from jaxmt.evaluation.sacrebleu_metrics import SacreBleuMetric, bleu, chrf, ter
from jaxmt.evaluation.sentence_metrics import SentenceMetric, SentenceScores, exact_match

Function = TypeVar("Function", bound=SentenceScores)

DEFAULT_METRICS = ("bleu", "chrf")
UNKNOWN_CODE = "unknown"
"""A signature says this of a metric whose function has no file, as in a notebook."""

_BUILT_IN = (
    SacreBleuMetric(name="bleu", label="BLEU", widest=100, needs_tokenizer=True, make=bleu),
    SacreBleuMetric(name="chrf", label="chrF", widest=100, make=chrf),
    SacreBleuMetric(name="chrf++", label="chrF++", widest=100, make=partial(chrf, word_order=2)),
    SacreBleuMetric(
        name="ter", label="TER", higher_is_better=False, needs_tokenizer=True, make=ter
    ),
    SentenceMetric(name="exact_match", label="Exact match", widest=100, function=exact_match),
)
METRIC.built_in |= {metric.name: metric for metric in _BUILT_IN}

_TAKEN_NAME = re.compile(
    r"(.*_)?(signature|interval|p_value|p_corrected)|loss|(character_)?perplexity|name|step|seed"
    r"|sentences|empty_references|as_given|by_direction|split_lines|no_unk|mask_heads|weights"
    r"|checkpoints|sources_in_(train|parent)|made_with|metrics|runs|pairs|reached|tokens"
    r"|parameters|flops|seconds|settings|pipeline|grid|directions|mean|detectable|variant|status"
    r"|changes"
)
"""These keys stand beside the metrics' names in scores, validations, comparisons and tables."""


def register_metric(name: str, higher_is_better: bool = True) -> Callable[[Function], Function]:
    """Give a metric a name by which configs and commands can choose it.

    The function takes the lists `hypotheses`, `references` and `sources`, and returns one number
    for each sentence. A set's score is their mean.

    Args:
        name: The metric's name. Registering it again replaces the earlier metric.
        higher_is_better: False for a metric that counts errors.

    Returns:
        A decorator, which registers its argument and returns it unchanged.

    Raises:
        JaxmtError: If the name is missing, malformed or taken, or the metric can't be called.
    """
    enter = METRIC.register(name)
    if not METRIC_NAME.fullmatch(name) or _TAKEN_NAME.fullmatch(name):
        raise JaxmtError(
            f"A metric can't be named '{name}'. Choose a name of letters, digits, _, + and - "
            "that jaxmt's results don't have as a key already."
        )

    def decorate(function: Function) -> Function:
        if not callable(function):
            raise JaxmtError(f"Register the function of the metric '{name}', and not its result.")
        # The file is hashed now, because it may be edited while this code keeps running.
        sha256 = custom_source_sha256([function])
        metric = SentenceMetric(
            name=name,
            label=name,
            higher_is_better=higher_is_better,
            function=function,
            code=sha256[:12] if sha256 else UNKNOWN_CODE,
        )
        enter(metric)
        return function

    return decorate


def find_metric(name: str) -> Metric:
    """Return the metric of this name, or say how to register it."""
    if name in METRIC.reserved:
        raise JaxmtError(
            f"'{name}' is no metric of translations. Choose from {', '.join(METRIC.built_in)}."
        )
    return cast(Metric, METRIC.lookup(name))


def label_of(name: str) -> str:
    """Return what tables call a metric. A user's metric need not be registered."""
    return find_metric(name).label if name in METRIC.built_in else name


def decimals_of(name: str) -> int:
    """Return a score's decimal places: two, or four for a user's metric, which may end at 1."""
    return 4 if METRIC.is_custom(name) else 2


def format_score(name: str, value: float, signed: bool = False) -> str:
    """Write a score with its metric's decimal places."""
    sign = "+" if signed else ""
    return f"{value:{sign}.{decimals_of(name)}f}"


def metrics_of(config: Config) -> tuple[str, ...]:
    """Return the metrics that a run is scored by: `decode.metrics`, and the one it selects by."""
    names = dict.fromkeys([*config.decode.metrics, config.train.select_by])
    return tuple(name for name in names if name not in METRIC.reserved)


def metric_code(names: Iterable[str]) -> dict[str, str | None]:
    """Return the hash of the code of each metric that is a user's, or None where it has no file."""
    hashes = {}
    for name in filter(METRIC.is_custom, names):
        metric = find_metric(name)
        assert isinstance(metric, SentenceMetric)
        hashes[name] = None if metric.code == UNKNOWN_CODE else metric.code
    return hashes
