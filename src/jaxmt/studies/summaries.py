"""Describes each run and each variant: all in the results that does not depend on a test set."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from jaxmt.config import Config, registry
from jaxmt.config.data import Source
from jaxmt.config.schema import FromVariant
from jaxmt.studies.jobs import Job
from jaxmt.studies.plan import Plan
from jaxmt.studies.results import (
    Dependency,
    RunResult,
    Settings,
    Spread,
    Training,
    Trial,
    Tuning,
    VariantResult,
)
from jaxmt.studies.spec import Entry
from jaxmt.studies.tuning import at_the_edge, tuning_measure
from jaxmt.studies.variants import Variant, settings_in_force
from jaxmt.studies.work import Score
from jaxmt.system.fingerprint import first_changed

MOST_NAMED = 4


class Summaries:
    """Holds how each of a study's models ended.

    Attributes:
        runs: The result of each seed of each model, by its job.
        finished: The jobs among them that count.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._study = plan.study
        jobs = [job for job in plan.jobs if job.kind != "translate" and not job.trial]
        places = {name: place for place, name in enumerate(plan.study.entries)}
        jobs.sort(key=lambda job: (plan.study.seeds.index(job.seed), places[job.variant]))
        self._seed_of_weights: dict[tuple[str, str], int] = {}
        self.runs = {job: self._run(job) for job in jobs}
        self.finished = [job for job, run in self.runs.items() if run.training]

    def variant(self, name: str) -> VariantResult:
        """Describe a variant or an auxiliary model."""
        entry = self._study.entries[name]
        runs = {job: run for job, run in self.runs.items() if job.variant == name}
        prepared = [job.prepared for job in runs if job.prepared]
        config = self._config(name)
        parts = [registry.custom_parts(key, getattr(config, key)) for key in ("model", "train")]
        settings = self._settings(name)
        figures = [_costs(job, run) for job, run in runs.items() if run.training]
        spreads = {
            key: Spread.of([each[key] for each in figures]) for key in next(iter(figures), ())
        }
        reached = spreads.pop("pairs_reached", None)
        pairs = [each.data.counts["kept"] for each in prepared]
        return VariantResult(
            name=name,
            changes=self._changes(name, settings),
            runs=len(figures),
            diverged=sum(run.diverged for run in runs.values()),
            settings=settings,
            grid=entry.grid,
            family=entry.family,
            needs=list(_dependencies(entry)),
            only_generated_text=not _given_sources(config),
            training_pairs=round(statistics.mean(pairs)) if pairs else None,
            pairs_reached=round(reached.mean) if reached else None,
            custom_parts=[str(part) for section in parts for part in section],
            parent_data_unknown=not all(each.is_seen_known for each in prepared),
            tuning=self._tuning(name),
            parameters=spreads.get("parameters"),
            tokens=spreads.get("tokens"),
            seconds=spreads.get("seconds"),
            flops=spreads.get("flops"),
            total_flops=spreads.get("total_flops"),
        )

    def _run(self, job: Job) -> RunResult:
        run = RunResult(
            variant=job.variant,
            seed=job.seed,
            status=job.status,
            error=job.error,
            diverged=job.diverged,
        )
        if job.status != "done":
            return run
        assert job.record and job.prepared and job.work
        seed = self._seed_of_weights.setdefault((job.variant, job.record.params_sha256), job.seed)
        if seed != job.seed and job.prepared.steps:  # Untrained, it is the same for every seed.
            file = job.work.beside(".json").name
            error = f"Its weights are those of seed {seed}. If {file} is a copy, delete it."
            return run.model_copy(update={"status": "duplicate", "error": error})

        # A run that several of its ancestors share is counted once, and an ensemble trains nothing.
        behind = self._plan.with_ancestors(job)
        flops = {each.folder: _flops(each) for each in behind if len(each.trainings) == 1}
        is_outdated = isinstance(job.work, Score) and any(
            first_changed(output.code, job.work.code) for output in job.evaluations.values()
        )
        facts = job.record.model_dump(include=set(Training.model_fields))
        update = {
            "training": Training(**facts),
            "earlier_search": is_outdated,
            "flops": sum(flops[training.folder] for training in job.trainings),
            "total_flops": sum(flops.values()),
        }
        return run.model_copy(update=update)

    def _prepared(self, name: str) -> Variant | None:
        """Return a variant as its first seed with all its inputs has it."""
        return next((x.prepared for x in self.runs if x.variant == name and x.prepared), None)

    def _config(self, name: str) -> Config:
        prepared = self._prepared(name)
        return prepared.config if prepared else self._study.entries[name].config

    def _settings(self, name: str) -> Settings:
        prepared = self._prepared(name)
        return settings_in_force(self._config(name), prepared.steps if prepared else None)

    def _changes(self, name: str, settings: Settings) -> Settings:
        """Return what sets a variant apart from the baseline, besides the models that it needs."""
        baseline = self._study.baseline
        config = self._config(name)
        # Of a key that the baseline lacks, only a value other than the default is worth showing.
        usual = {}
        for section in ("data", "tokenizer", "model", "train", "decode"):
            for key, field in type(getattr(config, section)).model_fields.items():
                usual[f"{section}.{key}"] = field.default
        usual |= self._settings(baseline)
        changes = {key: value for key, value in settings.items() if value != usual.get(key)}

        ours = self._inputs(name)
        theirs = self._inputs(baseline)
        words = {
            "data.train": _other_text(_given_sources(config)),
            "data.valid": _other_text(config.data.valid),
            "tokenizer.pinned": "another tokenizer",
            "train.init_from": "other weights" if config.train.init_from else None,
        }
        for key in words:
            if key in ours and ours[key] != theirs.get(key):
                changes[key] = words[key]
        return changes

    def _inputs(self, name: str) -> dict[str, object]:
        """Return what tells a variant's inputs apart, without those from the study's own models."""
        config = self._study.entries[name].config
        inputs: dict[str, object] = {"tokenizer.pinned": config.tokenizer.pinned}
        given = _given_sources(config)
        if given:
            corpus = self._plan.corpus_of(config.data.model_copy(update={"train": given}))
            inputs["data.train"] = corpus.sha256["train"]
        first = next(
            job for job in self._plan.jobs if job.variant == name and job.kind != "translate"
        )
        prepared = self._prepared(name) or first.prepared
        if prepared:
            inputs["data.valid"] = prepared.corpus.sha256["valid"]
            if not isinstance(config.train.init_from, FromVariant):
                inputs["train.init_from"] = prepared.start.params_sha256
        return inputs

    def _tuning(self, name: str) -> Tuning | None:
        entry = self._study.entries[name]
        if not entry.tune:
            return None
        trials = []
        for job in self._plan.jobs:
            if job.variant == name and job.trial:
                trial = Trial(settings=job.trial, status=job.status, scores=job.scores or {})
                trials.append(
                    trial.model_copy(update={"status": "diverged"}) if job.diverged else trial
                )
        choices = [job.candidate for job in self.runs if job.variant == name]
        index = next((index for index in choices if index is not None), None)
        chosen = None if index is None else entry.candidates[index].tried
        return Tuning(
            measure=tuning_measure(entry.config.train.select_by),
            trials=trials,
            chosen=chosen,
            at_edge=at_the_edge(entry.tune, chosen) if chosen else [],
        )


def _flops(job: Job) -> float:
    assert job.record and job.prepared
    return job.record.tokens * job.prepared.flops_per_token


def _costs(job: Job, run: RunResult) -> dict[str, float]:
    training = run.training
    assert training and job.prepared and run.flops is not None and run.total_flops is not None
    return {
        "parameters": training.parameters,
        "tokens": training.tokens,
        "seconds": training.seconds,
        "flops": run.flops,
        "total_flops": run.total_flops,
        "pairs_reached": job.prepared.batches(job.seed).pairs_reached(training.step),
    }


def _given_sources(config: Config) -> tuple[Source, ...]:
    return tuple(source for source in config.data.train if not source.translated)


def _other_text(sources: tuple[Source, ...]) -> str:
    """Describe some sources by their directions or, if they name none, by their files."""
    names = [str(direction) for source in sources for direction in source.directions]
    if not names:
        names = [Path(file).name for source in sources for file in source.files]
    distinct = list(dict.fromkeys(names))
    if not 0 < len(distinct) <= MOST_NAMED:
        return "other text"
    return f"other text ({', '.join(distinct)})"


def _dependencies(entry: Entry) -> Iterator[Dependency]:
    if entry.ensemble:
        yield Dependency(role="ensemble", variant=entry.ensemble)
        return
    parent = entry.config.train.init_from
    if isinstance(parent, FromVariant):
        yield Dependency(role="parent", variant=parent.variant)
    for source in entry.config.data.train:
        if source.translated:
            teacher = source.translated.translated_by
            yield Dependency(
                role="source" if source.source is source.translated else "target",
                variant=teacher.variant if isinstance(teacher, FromVariant) else Path(teacher).name,
                text=Path(source.files[0]).name if source.files else getattr(source, source.kind),
                decode=source.translated.options,
            )
