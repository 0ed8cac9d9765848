"""Defines a study's file, and crosses its variants with its grid."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from jaxmt import limits
from jaxmt.config import flatten
from jaxmt.config.checking import check
from jaxmt.config.overrides import nest_overrides
from jaxmt.config.section import Section, Seed, Settings
from jaxmt.data.text import clean
from jaxmt.errors import JaxmtError, suggest

Ranges = dict[str, Annotated[list[Any], Field(min_length=1)]]
_NOT_TUNABLE = re.compile(
    r"seed|data\.(train|valid|tests?)(\..*)?|.*\.(init_from|pinned|select_by|bleu_tokenizer)|\w+"
)


class StudyFile(Section):
    """This holds the keys of a study's YAML file, as they are written."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    title: str | None = None
    """The report's heading; by default the file's name."""
    question: str = ""
    """Shown under the heading."""
    base: str | dict[str, Any]
    """A config's path or name, or the config itself."""
    measure: str | None = None
    """The metric that the study answers in; by default the one that the baseline selects by."""
    auxiliary: dict[str, dict[str, Any] | None] = {}  # noqa: RUF012
    """Models that are trained for the variants to use, and are not compared."""
    variants: dict[str, dict[str, Any] | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Each variant's name and overrides, as dotted keys or nested. A `tune` of its own replaces the
    study's. With `ensemble: NAME`, it translates with all of that variant's seeds at once."""
    grid: Ranges = {}  # noqa: RUF012
    """Keys and their values. Each of `variants` is run with every combination, named like `RNN,
    heads=4`."""
    tune: Ranges = {}  # noqa: RUF012
    """Keys and their values. Each variant takes the combination that does best on validation, with
    the first seed."""
    score_on: Literal["test", "valid"] = "test"
    """With `valid`, the tables are of the validation set, and no run sees a test set."""
    seeds: Annotated[list[Seed], Field(min_length=1)] = [1, 2, 3]  # noqa: RUF012
    """Each variant is trained once with each."""
    baseline: str | None = None
    """The variant that the others are compared with; by default the first."""
    show: list[Annotated[str, Field(pattern=r"\S", max_length=500)]] = []  # noqa: RUF012
    """Source sentences of your own for the report's alignment maps; by default one test sentence.
    """


class _NotConfig(Section):
    """Holds the keys of a variant that are no config's."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    tune: Ranges
    ensemble: str | None


class Row(NamedTuple):
    """Holds what the file says of one model, once the grid is crossed with the variants."""

    change: Settings
    tune: Ranges
    ensemble: str | None
    family: str
    grid: Settings
    is_auxiliary: bool = False


def check_sizes(file: StudyFile) -> None:
    """Refuse a study with no variants, with too many variants or seeds, or with a seed twice."""
    if not (file.variants or file.grid):
        raise JaxmtError("The study has no variants. Add `variants` or `grid`.")
    variants = math.prod(map(len, file.grid.values())) * max(len(file.variants), 1)
    limits.require_within(limits.VARIANTS, variants + len(file.auxiliary), "The number of variants")
    limits.require_within(limits.SEEDS, len(file.seeds), "The number of seeds")
    if len(set(file.seeds)) < len(file.seeds):
        raise JaxmtError(
            "`seeds` repeats a seed, which would count one run twice. Make them all differ."
        )


def rows_of(file: StudyFile) -> dict[str, Row]:
    """Cross the variants with the grid. One that names another means that at its own point."""
    families = file.variants or {"": None}
    crossed = list(product(families, combinations_of(file.grid)))
    labels = [_label(file, family, point) for family, point in crossed]
    require_distinct([*labels, *file.auxiliary])
    names = {name: name for name in [*labels, *file.auxiliary]}

    rows = {}
    for label, (family, point) in zip(labels, crossed, strict=True):
        at_point = {other: _label(file, other, point) for other in file.variants}
        rows[label] = _row(family, families[family] or {}, file.tune, point, at_point | names)
    for name, change in file.auxiliary.items():
        rows[name] = _row(name, change or {}, {}, {}, names)._replace(is_auxiliary=True)
    return rows


def _label(file: StudyFile, family: str, point: Settings) -> str:
    short_keys = [key.rsplit(".", 1)[-1] for key in point]
    keys = short_keys if len(set(short_keys)) == len(point) else list(point)
    values = [f"{key}={value}" for key, value in zip(keys, point.values(), strict=True)]
    return ", ".join([family, *values] if file.variants else values)


def _row(name: str, written: Settings, tune: Ranges, point: Settings, names: dict[str, str]) -> Row:
    """Read one model's keys, and refuse a `grid` or a `tune` that would erase any."""
    change = dict(written)
    ensemble = change.pop("ensemble", None)
    ranges = change.pop("tune", None if ensemble else tune) or {}
    own = check(_NotConfig, {"tune": ranges, "ensemble": ensemble})
    keys = set(flatten(nest_overrides(change)))
    for key in point.keys() & (keys | own.tune.keys()):
        raise JaxmtError(
            f"`grid` varies {key}, and a variant or `tune` sets it too. Keep it in one of them."
        )
    for key in keys & own.tune.keys() if "tune" not in written else ():
        raise JaxmtError(
            f"Variant '{name}' sets {key}, and `tune` would erase that. Remove it there, "
            "or give that variant a `tune` of its own, which may be {}."
        )
    for key in filter(_NOT_TUNABLE.fullmatch, own.tune):
        raise JaxmtError(f"`tune` can't choose {key}. Make each value a variant.")
    trials = math.prod(map(len, own.tune.values()))
    limits.require_within(limits.TRIALS, trials, "The number of trials for a variant")

    member = own.ensemble and names.get(own.ensemble, own.ensemble)
    settings = nest_overrides(change if member else change | point)
    return Row(with_references(settings, names), own.tune, member, name, point)


def with_references(value: Any, names: dict[str, str]) -> Any:
    """Write each model that the settings name as `{variant: NAME}`, by its name in `names`."""
    if isinstance(value, list | tuple):
        return [with_references(each, names) for each in value]
    if not isinstance(value, Mapping):
        return value
    settings = {key: with_references(each, names) for key, each in value.items()}
    teacher = str(settings.get("translated_by"))
    if "translated_by" in settings and teacher in names:
        settings["translated_by"] = {"variant": names[teacher]}
    if list(settings) == ["variant"]:
        settings["variant"] = names.get(str(settings["variant"]), settings["variant"])
    return settings


def baseline_of(file: StudyFile, rows: dict[str, Row]) -> str:
    """Return the baseline's name. With a grid, a variant's name stands for its first point."""
    variants = {name: row for name, row in rows.items() if not row.is_auxiliary}
    for name, row in variants.items():
        if file.baseline in (None, name, row.family):
            return name
    hint = suggest(str(file.baseline), variants)
    raise JaxmtError(f"The baseline '{file.baseline}' is not a variant. {hint}")


def combinations_of(ranges: Ranges) -> list[dict[str, Any]]:
    """Return every combination of the keys' values. Without keys, there is one empty one."""
    return [dict(zip(ranges, values, strict=True)) for values in product(*ranges.values())]


def require_distinct(names: list[str]) -> None:
    """Refuse two names that a table would show alike."""
    for name, count in Counter(" ".join(clean(name).split()) for name in names).items():
        if count > 1:
            raise JaxmtError(
                f"The study has the variant '{name}' twice. Rename one, or remove it from `grid`."
            )
