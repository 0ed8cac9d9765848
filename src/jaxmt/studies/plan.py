"""Checks every variant, prepares the data that they share, and lists the jobs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from jaxmt.assembly.models import build_model
from jaxmt.assembly.unused_keys import require_effect, without_effect
from jaxmt.config import flatten
from jaxmt.config.overrides import nest_overrides
from jaxmt.data.corpus import open_corpus
from jaxmt.errors import JaxmtError
from jaxmt.studies.fairness import (
    require_comparable,
    require_same_pairs,
    require_tunable,
    scored_sets,
)
from jaxmt.studies.folders import Folders
from jaxmt.studies.identity import weights_of
from jaxmt.studies.jobs import Job
from jaxmt.studies.spec import Study
from jaxmt.studies.tuning import best_trial, trial_scores
from jaxmt.studies.variants import Variant, prepare_variant
from jaxmt.system import runtime


class Plan:
    """Making one trains nothing and writes nothing to the study."""

    def __init__(self, study: Study, out: Path) -> None:
        self.study, self.runs, self.corpus_of = study, out / "runs", cache(open_corpus)
        runtime.configure(
            study.variants[study.baseline].train.deterministic
        )  # before a check can start the devices
        self.candidates = {name: self._checked(name) for name in study.variants}
        self.variants = [each for group in self.candidates.values() for each in group]
        self.sets = scored_sets(self.candidates[study.baseline][0].corpus, study.score_on)
        idle = [without_effect(each.config) for each in self.variants]
        require_effect(
            (key for key in study.shared_keys if all(key in each for each in idle)), idle[0]
        )
        require_same_pairs(self.variants)
        self.records = Folders(self.runs, self.variants)
        self.folders: dict[Variant, Path] = {}
        for each in self.variants:
            self.folders[each] = self._folder(each)

    def _checked(self, name: str) -> list[Variant]:
        study, baseline, variants = self.study, self.study.variants[self.study.baseline], []
        try:
            for tried, config in study.trials[name]:
                build_model(config.model, config.tokenizer.vocab_size)
                corpus = self.corpus_of(config.data)
                require_comparable(
                    config, corpus, baseline, self.corpus_of(baseline.data), study.score_on
                )
                require_effect(
                    [*study.own_keys.get(name, ()), *flatten(nest_overrides(tried))],
                    without_effect(config),
                )
                variants.append(prepare_variant(name, tried, config, corpus, self.runs))
            require_tunable(variants)
        except JaxmtError as error:
            raise JaxmtError(f"Variant '{name}': {error}") from None
        return variants

    def _folder(self, variant: Variant) -> Path:
        serves = partial(self._serves, variant)
        planned = (
            x
            for other, x in self.folders.items()
            if other.identity.training == variant.identity.training
        )
        trained = self.records.trained(variant, serves, partial(self._results_in, variant))
        new = (folder for folder in planned if folder not in self.records.records)
        return trained or next(new, None) or self.records.new(variant)

    def _serves(self, variant: Variant, folder: Path) -> bool:
        return all(self._job(variant, seed, folder).can_be_scored() for seed in self.study.seeds)

    def _results_in(self, variant: Variant, folder: Path) -> int:
        return sum(
            bool(self._job(variant, seed, folder).stored_evaluations()) for seed in self.study.seeds
        )

    def _job(self, variant: Variant, seed: int, folder: Path, sets: Sequence[str] = ()) -> Job:
        config = variant.config.model_copy(update={"seed": seed})
        record = self.records.records.get(folder)
        return Job(
            variant=variant.name,
            config=config,
            folder=folder / f"seed-{seed}",
            training=config,
            keys={name: variant.evaluation_keys[name] for name in sets or self.sets},
            data_sha256=variant.corpus.content_sha256,
            start_sha256=variant.start.sha256(),
            code=variant.translation_code,
            first_key=record.first_key if record else None,
        )

    def _sharing(self, jobs: list[Job]) -> list[Job]:
        """A run decodes as its first unmasked job does, and keeps the checkpoints that any variant
        needs of it."""
        unmasked_first = sorted(jobs, key=lambda job: bool(job.config.decode.mask_heads))
        first = {job.folder: job.config for job in reversed(unmasked_first)}

        def shared(job: Job) -> Job:
            owner, users = (
                first[job.folder],
                [x.config for x in self.variants if self.folders[x] == job.folder.parent],
            )
            others = {weights_of(each) for each in users}
            keep = sorted(
                {name for each in users for name in each.train.keep}
                | (others if len(others) > 1 else set())
            )
            train = owner.train.model_copy(
                update={"keep": tuple(keep), "init_from": job.config.train.init_from}
            )
            return replace(
                job, training=job.config.model_copy(update={"train": train, "decode": owner.decode})
            )

        return list(map(shared, jobs))

    def trials(self, name: str) -> list[Job]:
        """On the first seed, scored on validation."""
        tuned = [each for each in self.candidates[name] if each.tried]
        return [
            replace(self._job(x, self.study.seeds[0], self.folders[x], ["valid"]), trial=x.tried)
            for x in tuned
        ]

    def chosen(self, name: str) -> Variant | str:
        """Return the variant with its tuned settings, or `waiting` or `failed` if tuning has no
        result."""
        candidates, trials = self.candidates[name], self.trials(name)
        if not trials:
            return candidates[0]
        if any(job.status not in ("done", "failed") for job in trials):
            return "waiting"
        # A trial that was killed or ran out of disk might have been the best. Only one that
        # diverged has lost.
        if any(job.status == "failed" and not job.has_diverged for job in trials):
            return "failed"
        scores = list(map(trial_scores, trials, candidates))
        best = best_trial(scores, candidates[0].config.train.select_by)
        return "failed" if best is None else candidates[best]

    def stages(self) -> tuple[list[Job], list[Job]]:
        """The trials, and then the jobs seed by seed, so that a study that is cut short has some of
        every variant."""
        choices, jobs = {name: self.chosen(name) for name in self.candidates}, []
        for seed in self.study.seeds:
            for name, choice in choices.items():
                variant, held_up = (
                    (self.candidates[name][0], choice)
                    if isinstance(choice, str)
                    else (choice, None)
                )
                jobs.append(
                    replace(self._job(variant, seed, self.folders[variant]), held_up=held_up)
                )
        return self._sharing(
            [job for name in self.candidates for job in self.trials(name)]
        ), self._sharing(jobs)

    def jobs(self) -> list[Job]:
        return [job for stage in self.stages() for job in stage]

    def record(self, job: Job) -> None:
        """What the job's folder is trained with, so that a later edit shows."""
        variant = next(each for each in self.variants if self.folders[each] == job.folder.parent)
        self.records.record(job.folder.parent, variant)


def describe_plan(jobs: Sequence[Job]) -> str:
    states, first, lines = [job.status for job in jobs], dict[Path, int](), []
    for number, (job, state) in enumerate(zip(jobs, states, strict=True)):
        owner = number if job.held_up else first.setdefault(job.folder, number)
        remark = (", a trial" if job.trial else "") + (
            f"  (with the run of job {owner})" if owner != number else ""
        )
        lines.append(f"{number:>4}  {state:<12}seed {job.config.seed:<4}{job}{remark}")
    return "\n".join([f"{len(jobs)} jobs, {len(jobs) - states.count('done')} to run", *lines])
