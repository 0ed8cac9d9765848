"""A study file, and the configs that it stands for."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from jaxmt import limits
from jaxmt.config import Config, flatten
from jaxmt.config.checking import check, require_within_limits
from jaxmt.config.loading import (
    Overrides,
    apply_overrides,
    as_settings,
    find_file,
    read_settings,
)
from jaxmt.config.overrides import nest_overrides
from jaxmt.config.section import Section, Seed, Settings
from jaxmt.config.yaml import read_yaml
from jaxmt.data.text import clean
from jaxmt.errors import JaxmtError, suggest
from jaxmt.runs.outputs import RESOLVED_STUDY

StudyLike = Mapping[str, Any] | str | os.PathLike[str]
Ranges = dict[str, Annotated[list[Any], Field(min_length=1)]]
_NOT_TUNABLE = re.compile(
    r"seed|data\.(train|valid|tests?)(\..*)?|.*\.(init_from|pinned|select_by|bleu_tokenizer)|\w+"
)


class StudyFile(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    title: str | None = None
    """The report's heading; by default the file's name."""
    question: str = ""
    """Shown under the heading."""
    base: str | dict[str, Any]
    """A config's path or name, or the config itself."""
    variants: dict[str, dict[str, Any] | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Each variant's name and overrides, as dotted keys or nested. A `tune` of its own replaces the
    study's."""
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


class _Tuned(Section):
    tune: Ranges


@dataclass(frozen=True)
class Study:
    title: str
    question: str
    variants: dict[str, Config]
    seeds: list[int]
    baseline: str
    show: list[str]
    score_on: str
    tune: dict[str, Ranges]
    trials: dict[str, list[tuple[dict[str, Any], Config]]]
    """For each variant, the tuned settings that it tries and the configs that they give. Untuned,
    it has one."""
    own_keys: dict[str, list[str]] = field(default_factory=dict, compare=False)
    """The keys that each variant sets itself."""
    shared_keys: list[str] = field(default_factory=list, compare=False)
    """Those that the study sets for all of them."""

    def as_file(self) -> dict[str, Any]:
        """The same study with nothing left to look up."""
        variants = {
            name: as_settings(config) | {"tune": self.tune[name]}
            for name, config in self.variants.items()
        }
        for settings in variants.values():
            del settings["seed"]
        return {
            **{
                key: getattr(self, key)
                for key in ("title", "question", "seeds", "baseline", "show", "score_on")
            },
            "base": {},
            "variants": variants,
        }


def load_study(study: StudyLike, overrides: Overrides = ()) -> Study:
    """`overrides` change the base config of every variant, after the variant's own."""
    path = None if isinstance(study, Mapping) else find_file(study, "experiments", Path.cwd())
    written: Any = read_yaml(path, text_keys=("title", "question", "baseline")) if path else study
    file, folder = check(StudyFile, written), path.parent if path else Path.cwd()
    combinations = math.prod(map(len, file.grid.values())) * max(len(file.variants), 1)
    limits.require_within(limits.VARIANTS, combinations, "The number of variants")
    limits.require_within(limits.SEEDS, len(file.seeds), "The number of seeds")
    _require_distinct(list(map(str, written.get("variants", {}))))
    changes, tune = _crossed(file)
    if len(set(file.seeds)) < len(file.seeds):
        raise JaxmtError(
            "`seeds` repeats a seed, which would count one run twice. Make them all differ."
        )
    baseline = next(iter(changes)) if file.baseline is None else file.baseline
    if file.grid and baseline in file.variants:
        baseline = next(name for name in changes if name.startswith(f"{baseline}, "))
    if baseline not in changes:
        raise JaxmtError(
            f"The baseline '{baseline}' is not a variant. {suggest(baseline, changes)}"
        )

    overrides = nest_overrides(overrides)
    base, variants, trials = read_settings(file.base, folder), {}, {}
    base.pop("seed", None)
    own = {name: apply_overrides(base, change, folder) for name, change in changes.items()}
    overridden = {
        name: apply_overrides(settings, overrides, Path.cwd()) for name, settings in own.items()
    }
    _require_still_varied(
        own, overridden, {key for ranges in tune.values() for key in ranges} & {*flatten(overrides)}
    )
    for name, settings in overridden.items():
        try:
            if "seed" in settings:
                raise JaxmtError("List seeds under `seeds`, not in a variant or an override.")
            if (
                flatten(settings).get("train.steps") == 0
            ):  # only decoding can differ between its trials
                tune[name] = {
                    key: values for key, values in tune[name].items() if key.startswith("decode.")
                }
            tried = _combinations(tune[name])
            trials[name] = [
                (x, require_within_limits(check(Config, apply_overrides(settings, x, folder))))
                for x in tried
            ]
            variants[name] = trials[name][0][1]
        except JaxmtError as error:
            raise JaxmtError(f"Variant '{name}': {error}") from None
    title = file.title or (path.stem if path else "Study")
    loaded = Study(
        title, file.question, variants, file.seeds, baseline, file.show, file.score_on, tune, trials
    )
    if path and path.name == RESOLVED_STUDY:  # it lists every key, chosen or not
        return loaded
    own_keys = {name: list(flatten(change)) for name, change in changes.items()}
    shared = [*flatten(overrides), *(flatten(file.base) if isinstance(file.base, dict) else ())]
    return replace(loaded, own_keys=own_keys, shared_keys=shared)


def _crossed(file: StudyFile) -> tuple[dict[str, Settings], dict[str, Ranges]]:
    """Each variant's own settings, and what it tunes."""
    if not (file.variants or file.grid):
        raise JaxmtError("The study has no variants. Add `variants` or `grid`.")
    short, rows = [key.rsplit(".", 1)[-1] for key in file.grid], []
    labels = short if len(set(short)) == len(short) else list(file.grid)
    for (name, change), point in product(
        (file.variants or {"": None}).items(), _combinations(file.grid)
    ):
        own = dict(change or {})
        ranges = check(_Tuned, {"tune": own.pop("tune", file.tune) or {}}).tune
        clashes = {*flatten(nest_overrides(own))} & {*file.grid}, {*file.grid} & {*ranges}
        for key in clashes[0] | clashes[1]:
            raise JaxmtError(
                f"`grid` varies {key}, and a variant or `tune` sets it too. Keep it in one of them."
            )
        for key in (
            {*flatten(nest_overrides(own))} & {*ranges} if "tune" not in (change or {}) else ()
        ):
            raise JaxmtError(
                f"Variant '{name}' sets {key}, and `tune` would erase that. Remove it there, "
                "or give that variant a "
                "`tune` of its own, which may be {}."
            )
        for key in filter(_NOT_TUNABLE.fullmatch, ranges):
            raise JaxmtError(f"`tune` can't choose {key}. Make each value a variant.")
        limits.require_within(
            limits.TRIALS,
            math.prod(map(len, ranges.values())),
            "The number of trials for a variant",
        )
        label = ", ".join(
            [*([name] if file.variants else []), *map("{}={}".format, labels, point.values())]
        )
        rows.append((label, nest_overrides({**own, **point}), ranges))
    _require_distinct([label for label, _, _ in rows])
    return {label: own for label, own, _ in rows}, {label: ranges for label, _, ranges in rows}


def _combinations(ranges: Ranges) -> list[dict[str, Any]]:
    return [dict(zip(ranges, values, strict=True)) for values in product(*ranges.values())]


def _require_still_varied(
    before: dict[str, Settings], after: dict[str, Settings], tuned: set[str]
) -> None:
    def values(settings: dict[str, Settings]) -> Counter[str]:
        """How many different ones each key has among the variants."""
        flat = [flatten(each) for each in settings.values()]
        return Counter(
            {key: len({repr(each.get(key)) for each in flat}) for key in set().union(*flat)}
        )

    now = values(after)
    for key in sorted(
        tuned | {key for key, count in values(before).items() if count > max(now[key], 1)}
    ):
        raise JaxmtError(
            f"The study varies {key}, and the override (--set) would make it the same for all. "
            "Leave the override out, or change the values in the study."
        )


def _require_distinct(names: list[str]) -> None:
    """As a table shows them."""
    for name, count in Counter(" ".join(clean(name).split()) for name in names).items():
        if count > 1:
            raise JaxmtError(
                f"The study has the variant '{name}' twice. Rename one, or remove it from `grid`."
            )
