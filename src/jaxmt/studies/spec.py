"""Reads a study file, and works out the configs that it stands for."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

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
from jaxmt.config.section import Settings
from jaxmt.config.yaml import read_yaml
from jaxmt.errors import JaxmtError, suggest
from jaxmt.evaluation.registry import find_metric, metrics_of
from jaxmt.part import Frozen
from jaxmt.runs.outputs import RESOLVED_STUDY
from jaxmt.studies.results import PERPLEXITIES
from jaxmt.studies.study_file import (
    Ranges,
    Row,
    StudyFile,
    baseline_of,
    check_sizes,
    combinations_of,
    require_distinct,
    rows_of,
    with_references,
)

StudyLike = Mapping[str, Any] | str | os.PathLike[str]


class Candidate(NamedTuple):
    """A candidate is one combination of tuned settings, and the config that it gives."""

    tried: Settings
    config: Config


@dataclass(frozen=True)
class Entry:
    """An entry is a variant or an auxiliary model."""

    candidates: list[Candidate]
    """Without tuning there is one. An ensemble has one for each of its members' candidates."""
    tune: Ranges
    ensemble: str | None
    is_auxiliary: bool
    family: str = field(compare=False)
    grid: Settings = field(compare=False)
    own_keys: list[str] = field(compare=False)

    @property
    def config(self) -> Config:
        """Return its first candidate's config."""
        return self.candidates[0].config


@dataclass(frozen=True)
class Study:
    """A study holds its file's keys, with the defaults filled in and the configs checked."""

    title: str
    question: str
    entries: dict[str, Entry]
    seeds: list[int]
    baseline: str
    measure: str
    show: list[str]
    score_on: str
    shared_keys: list[str] = field(compare=False)
    """These are the keys that the study sets for all its models."""
    lists_every_key: bool = field(compare=False)
    """The file is one that jaxmt wrote, so its keys are not all a user's choices."""

    @property
    def variants(self) -> dict[str, Config]:
        """Return the config of each model that is compared."""
        return {name: x.config for name, x in self.entries.items() if not x.is_auxiliary}

    @property
    def metrics(self) -> list[str]:
        """Return the metrics that all variants are scored by, starting with `measure`."""
        baseline = self.entries[self.baseline].config
        return list(dict.fromkeys([self.measure, *baseline.decode.metrics]))

    def as_file(self) -> Settings:
        """Return the same study with nothing left to look up."""
        groups: dict[str, Settings] = {"auxiliary": {}, "variants": {}}
        for name, entry in self.entries.items():
            settings = as_settings(entry.config) | {"tune": entry.tune}
            del settings["seed"]
            if entry.ensemble:
                chosen = {key: flatten(settings)[key] for key in entry.own_keys}
                settings = {"ensemble": entry.ensemble, **chosen}
            groups["auxiliary" if entry.is_auxiliary else "variants"][name] = settings
        keys = ("title", "question", "seeds", "baseline", "measure", "show", "score_on")
        return {**{key: getattr(self, key) for key in keys}, "base": {}, **groups}


def load_study(study: StudyLike, overrides: Overrides = ()) -> Study:
    """Read and check a study. `overrides` change every model's config, after its own keys."""
    path = None if isinstance(study, Mapping) else find_file(study, "experiments", Path.cwd())
    written: Any = read_yaml(path, text_keys=("title", "question", "baseline")) if path else study
    file = check(StudyFile, written)
    folder = path.parent if path else Path.cwd()
    require_distinct(list(map(str, written.get("variants", {}))))
    check_sizes(file)
    rows = rows_of(file)
    baseline = baseline_of(file, rows)

    overrides = nest_overrides(overrides)
    entries = {}
    for name, settings in _settings(file, rows, overrides, folder).items():
        row = rows[name]
        with about_variant(name):
            entries[name] = _entry(row, rows[row.ensemble or name].tune, settings, folder)
    if file.measure in ("loss", *PERPLEXITIES):
        raise JaxmtError(
            "`measure` takes a metric of translations, such as chrf. "
            "Perplexity is always reported and tested beside it."
        )
    measure = find_metric(file.measure or _default_measure(entries[baseline].config)).name
    return Study(
        title=file.title or (path.stem if path else "Study"),
        question=file.question,
        entries=_with_common_scoring(entries, measure),
        seeds=file.seeds,
        baseline=baseline,
        measure=measure,
        show=file.show,
        score_on=file.score_on,
        shared_keys=[
            *flatten(overrides),
            *flatten({} if isinstance(file.base, str) else file.base),
        ],
        lists_every_key=path is not None and path.name == RESOLVED_STUDY,
    )


@contextmanager
def about_variant(name: str) -> Iterator[None]:
    """Put a variant's name before the message of any refusal."""
    try:
        yield
    except JaxmtError as error:
        raise JaxmtError(f"Variant '{name}': {error}") from None


def with_configs(entries: dict[str, Entry], change: Callable[[Config], Config]) -> dict[str, Entry]:
    """Return the entries with a change made to each of their configs."""
    changed = {}
    for name, entry in entries.items():
        candidates = [Candidate(tried, change(config)) for tried, config in entry.candidates]
        changed[name] = replace(entry, candidates=candidates)
    return changed


def _settings(
    file: StudyFile, rows: dict[str, Row], overrides: Settings, folder: Path
) -> dict[str, Settings]:
    """Return each model's settings: the base's, then its own, and then the overrides."""
    names = {name: name for name in rows}
    base = read_settings(with_references(file.base, names), folder)
    base.pop("seed", None)
    own = {}
    for name, row in rows.items():
        inherited = base
        if row.ensemble:
            with about_variant(name):
                _check_ensemble(row, rows, file.seeds)
            inherited = apply_overrides(base, rows[row.ensemble].change, folder)
        own[name] = apply_overrides(inherited, row.change, folder)
    overrides = with_references(overrides, names)
    overridden = {name: apply_overrides(own[name], overrides, Path.cwd()) for name in rows}
    tuned_keys = {key for row in rows.values() for key in row.tune}
    _require_still_varied(own, overridden, tuned_keys & {*flatten(overrides)})
    return overridden


def _check_ensemble(row: Row, rows: dict[str, Row], seeds: list[int]) -> None:
    members = [name for name, other in rows.items() if not (other.is_auxiliary or other.ensemble)]
    if row.is_auxiliary:
        raise JaxmtError("An ensemble can only be compared. List it under `variants`.")
    if row.ensemble not in members:
        hint = suggest(str(row.ensemble), members)
        raise JaxmtError(f"`ensemble` takes the name of a trained variant. {hint}")
    if row.tune or row.change.keys() - {"decode"}:
        raise JaxmtError("An ensemble is not trained, so set only `decode` keys beside it.")
    if len(seeds) < 2:
        raise JaxmtError("An ensemble needs at least two `seeds`.")


def _entry(row: Row, tune: Ranges, settings: Settings, folder: Path) -> Entry:
    """Check the config of each combination in `tune`."""
    if "seed" in settings:
        raise JaxmtError("List seeds under `seeds`, not in a variant or an override.")
    if flatten(settings).get("train.steps") == 0:  # Only decoding can differ between its trials.
        tune = {key: values for key, values in tune.items() if key.startswith("decode.")}
    candidates = []
    for tried in combinations_of(tune):
        layers = apply_overrides(settings, tried, folder)
        if row.ensemble:  # Its own way of decoding wins over the one that its members chose.
            layers = apply_overrides(layers, row.change, folder)
        config = require_within_limits(check(Config, layers))
        if row.is_auxiliary and config.data.valid:  # It may translate another way than the tests.
            data = config.data.model_copy(update={"test": (), "tests": Frozen()})
            config = config.model_copy(update={"data": data})
        candidates.append(Candidate(tried, config))
    return Entry(
        candidates=candidates,
        tune={} if row.ensemble else tune,
        ensemble=row.ensemble,
        is_auxiliary=row.is_auxiliary,
        family=row.family,
        grid=row.grid,
        own_keys=list(flatten(row.change)),
    )


def _default_measure(config: Config) -> str:
    """Return the metric that a config selects by, or its first if it selects by loss."""
    metrics = metrics_of(config)
    return config.train.select_by if config.train.select_by in metrics else metrics[0]


def _with_common_scoring(entries: dict[str, Entry], measure: str) -> dict[str, Entry]:
    """Give every model all the metrics, and only the directions that it can translate."""
    configs = [each.config for entry in entries.values() for each in entry.candidates]
    names = [name for config in configs for name in metrics_of(config)]
    metrics = tuple(dict.fromkeys([*names, measure]))
    # With one direction, two files' codes for a language may differ harmlessly, as en-US and en do.
    is_multilingual = any(map(_has_several_directions, configs))

    def change(config: Config) -> Config:
        decode = config.decode.model_copy(update={"metrics": metrics})
        data = config.data.with_trained_directions_only() if is_multilingual else config.data
        return config.model_copy(update={"decode": decode, "data": data})

    return with_configs(entries, change)


def _has_several_directions(config: Config) -> bool:
    """Return whether a config trains, validates or tests on more than one direction."""
    for sources in (config.data.valid, config.data.test):
        if len({direction for source in sources for direction in source.directions}) > 1:
            return True
    return len(config.data.directions) > 1


def _require_still_varied(
    before: dict[str, Settings], after: dict[str, Settings], tuned: set[str]
) -> None:
    """Refuse overrides that set a tuned key, or leave a key fewer values than the study gave it."""
    left = _count_values(after)
    erased = {key for key, count in _count_values(before).items() if count > max(left[key], 1)}
    for key in sorted(tuned | erased):
        raise JaxmtError(
            f"The study varies {key}, and the override (--set) would make it the same for all. "
            "Leave the override out, or change the values in the study."
        )


def _count_values(settings: dict[str, Settings]) -> Counter[str]:
    """Count the different values that each key has among the variants."""
    flat = [flatten(each) for each in settings.values()]
    keys = set().union(*flat)
    return Counter({key: len({repr(each.get(key)) for each in flat}) for key in keys})
