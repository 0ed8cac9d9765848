"""A study file, and the configs that it stands for."""

import math
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from jaxmt import limits
from jaxmt.config import Config, flatten
from jaxmt.config.checking import check, require_within_limits
from jaxmt.config.loading import Overrides, apply_overrides, as_settings, find_file, nested, read_settings
from jaxmt.config.section import Section, Seed
from jaxmt.config.yaml import read_yaml
from jaxmt.data.text import clean
from jaxmt.errors import JaxmtError, suggest
from jaxmt.runs.outputs import RESOLVED_STUDY

StudyLike = Mapping[str, Any] | str | os.PathLike[str]


class StudyFile(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    title: str | None = None
    """The report's heading; by default the file's name."""
    question: str = ""
    """Shown under the heading."""
    base: str | dict[str, Any]
    """A config's path or name, or the config itself."""
    variants: dict[str, dict[str, Any] | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Each variant's name and overrides, as dotted keys or nested."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}  # noqa: RUF012
    """Keys and their values. Every combination is a variant, named like `heads=4, dropout=0.1`."""
    seeds: Annotated[list[Seed], Field(min_length=1)] = [1, 2, 3]  # noqa: RUF012
    """Each variant is trained once with each."""
    baseline: str | None = None
    """The variant that the others are compared with; by default the first."""
    show: list[Annotated[str, Field(pattern=r"\S", max_length=500)]] = []  # noqa: RUF012
    """Source sentences of your own for the report's alignment maps; by default one test sentence."""


@dataclass(frozen=True)
class Study:
    title: str
    question: str
    variants: dict[str, Config]
    seeds: list[int]
    baseline: str
    show: list[str]
    own_keys: dict[str, list[str]] = field(default_factory=dict, compare=False)
    """The keys that each variant sets itself."""
    shared_keys: list[str] = field(default_factory=list, compare=False)
    """Those that the study sets for all of them."""

    def as_file(self) -> dict[str, Any]:
        """The same study with nothing left to look up, for worker processes."""
        variants = {name: as_settings(config) for name, config in self.variants.items()}
        for settings in variants.values():
            del settings["seed"]
        return {
            **{key: getattr(self, key) for key in ("title", "question", "seeds", "baseline", "show")},
            "base": {},
            "variants": variants,
        }


def load_study(study: StudyLike, overrides: Overrides = ()) -> Study:
    """`overrides` change the base config of every variant, after the variant's own."""
    path = None if isinstance(study, Mapping) else find_file(study, "experiments", Path.cwd())
    written: Any = read_yaml(path, as_typed=("title", "question", "baseline")) if path else study
    file, folder = check(StudyFile, written), path.parent if path else Path.cwd()
    combinations = math.prod(map(len, file.grid.values())) if file.grid else 0
    limits.require_within(limits.VARIANTS, len(file.variants) + combinations, "The number of variants")
    limits.require_within(limits.SEEDS, len(file.seeds), "The number of seeds")
    grid = _grid(file.grid)
    _require_distinct([*map(str, written.get("variants", {})), *(name for name, _ in grid)])
    changes = {name: change or {} for name, change in (*file.variants.items(), *grid)}
    if not changes:
        raise JaxmtError("The study has no variants. Add `variants` or `grid`.")
    if len(set(file.seeds)) < len(file.seeds):
        raise JaxmtError("`seeds` repeats a seed, which would count one run twice. Make them all differ.")
    baseline = next(iter(changes)) if file.baseline is None else file.baseline
    if baseline not in changes:
        raise JaxmtError(f"The baseline '{baseline}' is not a variant. {suggest(baseline, changes)}")

    overrides = nested(overrides)
    base, variants = read_settings(file.base, folder), {}
    base.pop("seed", None)
    for name, change in changes.items():
        try:
            settings = apply_overrides(apply_overrides(base, change, folder), overrides, Path.cwd())
            if "seed" in settings:
                raise JaxmtError("List seeds under `seeds`, not in a variant or an override.")
            variants[name] = require_within_limits(check(Config, settings))
        except JaxmtError as error:
            raise JaxmtError(f"Variant '{name}': {error}") from None
    title = file.title or (path.stem if path else "Study")
    if path and path.name == RESOLVED_STUDY:  # it lists every key, chosen or not
        return Study(title, file.question, variants, file.seeds, baseline, file.show)
    own = {name: list(flatten(nested(change))) for name, change in changes.items()}
    shared = [*flatten(overrides), *(flatten(file.base) if isinstance(file.base, dict) else ())]
    return Study(title, file.question, variants, file.seeds, baseline, file.show, own, shared)


def _require_distinct(names: list[str]) -> None:
    """As a table shows them."""
    for name, count in Counter(" ".join(clean(name).split()) for name in names).items():
        if count > 1:
            raise JaxmtError(f"The study has the variant '{name}' twice. Rename one, or remove it from `grid`.")


def _grid(grid: dict[str, list[Any]]) -> list[tuple[str, dict[str, Any]]]:
    short = [key.rsplit(".", 1)[-1] for key in grid]
    labels = short if len(set(short)) == len(short) else list(grid)
    return [
        (", ".join(map("{}={}".format, labels, values)), dict(zip(grid, values, strict=True)))
        for values in (product(*grid.values()) if grid else ())
    ]
