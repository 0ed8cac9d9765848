"""Finds the work of each job whose needs are done, and how far that work has come."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from jaxmt.config import Config
from jaxmt.config.schema import FromVariant
from jaxmt.data.corpus import open_corpus
from jaxmt.errors import Diverged, JaxmtError
from jaxmt.evaluation.groups import has_diverged
from jaxmt.lifecycle import generated_text
from jaxmt.lifecycle.generated_text import TRANSLATIONS, Teacher
from jaxmt.lifecycle.warm_start import start_of
from jaxmt.migration.study_errors import upgraded_error
from jaxmt.migration.study_records import as_formerly_decoded
from jaxmt.runs.run import Run
from jaxmt.studies.checks import check_configs, require_no_variants_name
from jaxmt.studies.fairness import require_same_pairs, require_tunable
from jaxmt.studies.folders import Folders
from jaxmt.studies.graph import Node, build_graph, model_node, text_node
from jaxmt.studies.identity import short_hash, weights_of
from jaxmt.studies.jobs import Job
from jaxmt.studies.parents import borrowed_paths, keep_start, kept_start
from jaxmt.studies.shared_sets import shared_sets
from jaxmt.studies.sharing import SharedRuns
from jaxmt.studies.spec import Study, about_variant, with_configs
from jaxmt.studies.tuning import best_trial, trial_scores
from jaxmt.studies.variants import Variant, prepare_variant
from jaxmt.studies.work import Score, Train, Translate, Work
from jaxmt.system import runtime


class _ParentDeleted(Exception):
    """A parent has to be trained again before its child can be planned."""


class Plan:
    """Holds a study's jobs as they stand. Making one trains nothing and writes nothing to `out`.

    Attributes:
        jobs: The jobs in their order, as of the last `refresh`.
        sets: The sets that the variants are scored on, by name.
    """

    def __init__(self, study: Study, out: Path) -> None:
        # This comes before any check can start the devices.
        runtime.configure(study.entries[study.baseline].config.train.deterministic)
        self.out = out
        self.corpus_of = cache(open_corpus)
        self._folders = Folders(out / "runs")
        entries = with_configs(study.entries, partial(as_formerly_decoded, self._folders.stored))
        self.study = replace(study, entries=entries)
        self._graph = build_graph(self.study)
        check_configs(self.study)
        self.sets = shared_sets(self.study, self.corpus_of)
        self._shared_runs = SharedRuns(self.study)

        # None of these changes while the study runs.
        self._variants: dict[tuple[str, ...], Variant] = {}
        self._folder_of = cache(self._find_folder)
        self._lines_sha256 = cache(generated_text.lines_sha256)
        self._outside_teacher = cache(generated_text.teacher_from_run)
        self._recorded: set[Variant] = set()
        self._check_variants_without_needs()
        self.refresh()

    def refresh(self) -> None:
        """Look at the study's folder again, which gives work to the jobs that no longer wait."""
        self._jobs: dict[Node, Job] = {}
        for node in self._graph.needs:
            self._jobs[node] = self._job(node)
        self.jobs = list(self._jobs.values())

    def with_ancestors(self, job: Job) -> list[Job]:
        """Return a job, and those whose weights or text went into it, however indirectly."""
        found = {job.number: job}
        for need in (self.jobs[number] for number in job.needs):
            if not need.trial:
                found |= {each.number: each for each in self.with_ancestors(need)}
        return list(found.values())

    def write_records(self, job: Job) -> None:
        """Write what a job's run is trained with, and keep what it takes from other runs."""
        variant = job.prepared
        if variant and len(job.trainings) == 1 and variant not in self._recorded:
            self._folders.write_record(job.trainings[0].folder.parent, variant)
            keep_start(self.out, variant)
            self._recorded.add(variant)

    def _check_variants_without_needs(self) -> None:
        """Prepare each model whose inputs all exist, so that its faults show before any trains."""
        labelled = {}
        for name, entry in self.study.entries.items():
            has_parent = isinstance(entry.config.train.init_from, FromVariant)
            if entry.ensemble or entry.config.data.teachers or has_parent:
                continue
            trials = []
            with about_variant(name):
                for tried, config in entry.candidates:
                    trials.append(self._prepare(config, needs=(), is_orphan=False))
                    settings = "".join(f" with {key}={value}" for key, value in tried.items())
                    if not entry.is_auxiliary:
                        labelled[f"'{name}'{settings}"] = trials[-1]
                require_tunable(trials)
        require_same_pairs(labelled)

    def _job(self, node: Node) -> Job:
        """Return a job as it stands. Those that it needs have been looked at already."""
        needs = [self._jobs[need] for need in self._graph.needs[node]]
        trial = None
        if node.trial is not None:
            trial = self.study.entries[node.variant].candidates[node.trial].tried
        job = Job(
            number=len(self._jobs),
            kind=node.kind,
            variant=node.variant,
            seed=node.seed,
            trial=trial,
            needs=tuple(need.number for need in needs),
            stage=self._graph.stages[node],
        )
        held_up = _held_up(job, needs)
        if held_up:
            return held_up
        if node.kind == "translate":
            return _with_work(job, self._translate(node, needs))
        if self.study.entries[node.variant].ensemble:
            return self._ensemble(job, needs)
        return self._model(job, node, needs)

    def _translate(self, node: Node, needs: Sequence[Job]) -> Translate:
        source = node.source
        assert source
        if needs:
            (job,) = needs
            (training,) = job.trainings
            assert job.prepared
            config = job.prepared.config
            weights = generated_text.chosen_weights(source, weights_of(config))
            sha256 = short_hash([job.output_key, weights])
            code = job.prepared.translation_code
            teacher = Teacher(training.folder, weights, config.decode, sha256, code)
        else:
            training = None
            teacher = self._outside_teacher(source)
        root = self.out / TRANSLATIONS
        text = generated_text.plan_text(
            source, self._lines_sha256(source), teacher, node.seed, root
        )
        return Translate(text.folder, text, training)

    def _ensemble(self, job: Job, members: Sequence[Job]) -> Job:
        first = members[0]
        assert first.prepared and first.candidate is not None
        decode = self.study.entries[job.variant].candidates[first.candidate].config.decode
        config = first.prepared.config.model_copy(update={"decode": decode})
        variant = replace(first.prepared, config=config)
        key = short_hash([member.output_key for member in members])
        folder = self._folders.new(job.variant, key) / f"seed-{job.seed}"
        trainings = tuple(member.trainings[0] for member in members)
        work = _score(folder, trainings, variant, self.sets)
        return _with_work(replace(job, prepared=variant), work)

    def _model(self, job: Job, node: Node, needs: Sequence[Job]) -> Job:
        """Return the job that trains a candidate, and scores it unless it is auxiliary."""
        entry = self.study.entries[node.variant]
        index = node.trial or 0
        if entry.tune and node.trial is None:
            scores = [need.scores for need in needs if need.trial]
            best = best_trial(scores, entry.config.train.select_by)
            if best is None:
                return replace(job, status="failed", error="All its trials diverged.")
            index = best
        written = entry.candidates[index].config
        parent = None
        if isinstance(written.train.init_from, FromVariant):
            parent = self._jobs[model_node(self.study, written.train.init_from.variant, node.seed)]
        config = self._with_inputs(written, node.seed, parent)

        keys = tuple(need.output_key for need in needs if not need.trial)
        try:
            is_orphan = parent is not None and not parent.trainings[0].has_finished_run()
            variant = self._prepare(config, keys, is_orphan)
        except _ParentDeleted:
            assert parent
            return replace(job, status="missing", work=parent.trainings[0])
        except JaxmtError as error:  # What a teacher wrote may be unusable. The rest goes on.
            return replace(job, status="failed", error=str(error))

        run_config = self._shared_runs.config_of_run(written, config)
        folder = self._folder_of(node.variant, variant)
        training = self._train(folder, variant, run_config, node.seed, parent)
        job = replace(job, prepared=variant, candidate=index)
        if node.kind == "train":
            return _with_work(job, training)
        sets = ["valid"] if job.trial else self.sets
        return _with_work(job, _score(training.folder, (training,), variant, sets))

    def _with_inputs(self, config: Config, seed: int, parent: Job | None) -> Config:
        """Return the config with this seed's text and parent in place of the models' names."""
        sources = []
        for source in config.data.train:
            if source.translated:
                work = self._jobs[text_node(source, seed)].work
                assert isinstance(work, Translate)
                source = source.with_translations(work.text.teacher.folder, work.text.file)
            sources.append(source)
        data = config.data.model_copy(update={"train": tuple(sources)})
        train = config.train
        if parent:
            train = train.model_copy(update={"init_from": _weights_path(parent)})
        return config.model_copy(update={"data": data, "train": train})

    def _prepare(self, config: Config, needs: tuple[str, ...], is_orphan: bool) -> Variant:
        """Prepare a config. `is_orphan` says that its parent's run in the study is deleted."""
        key = (config.model_dump_json(), *needs)
        if key in self._variants:
            return self._variants[key]
        corpus = self.corpus_of(config.data)
        start = None
        if is_orphan or not all(Path(path).exists() for path in borrowed_paths(config)):
            start = kept_start(self.out, config, corpus, needs)
        if is_orphan and not start:
            raise _ParentDeleted
        if not start:
            require_no_variants_name(self.study, config)
        start = start or start_of(config, corpus)._replace(params=None)
        self._variants[key] = prepare_variant(config, corpus, start, needs)
        return self._variants[key]

    def _find_folder(self, name: str, variant: Variant) -> Path:
        def results_in(folder: Path) -> int | None:
            """Count the folder's translations for this variant, and by less its finished runs."""
            count = 0
            for seed in self.study.seeds:
                training = self._train(folder, variant, variant.config, seed, None)
                work = _score(training.folder, (training,), variant, self.sets)
                record = work.record()
                is_done = work.status(record) == "done"
                if not is_done and not training.keeps(weights_of(variant.config)):
                    return None
                if record:
                    stored = record.evaluations.keys() & work.keys.values()
                    count += 1 + len(self.study.seeds) * len(stored)
            return count

        return self._folders.find(name, variant, results_in)

    def _train(
        self, folder: Path, variant: Variant, config: Config, seed: int, parent: Job | None
    ) -> Train:
        record = self._folders.records.get(folder)
        return Train(
            folder=folder / f"seed-{seed}",
            config=config.model_copy(update={"seed": seed}),
            data_sha256=variant.corpus.content_sha256,
            start_sha256=variant.start.sha256(),
            parent=parent.trainings[0] if parent else None,
            first_key=record.first_key if record else None,
        )


def _held_up(job: Job, needs: Sequence[Job]) -> Job | None:
    """Return the job as `failed` or `waiting` if any job that it needs makes it so."""
    # A trial that diverged has lost. One that was killed might have been the best.
    needs = [need for need in needs if not (need.trial and need.diverged)]
    for need in needs:
        name = f"the trial {need}" if need.trial else f"job {need.number} ({need})"
        if need.status == "failed":
            is_held_up = need.work is None and str(need.error).startswith("It waits for")
            error = need.error if is_held_up else f"It waits for {name}, which failed: {need.error}"
            return replace(job, status="failed", error=error, diverged=need.diverged)
        if need.diverged:
            error = f"It waits for {name}, which diverged."
            return replace(job, status="failed", error=error, diverged=True)
    for need in needs:
        # Of a teacher or a parent, only the weights are needed.
        has_enough = need.status == "done" or (need.status == "unscored" and not need.trial)
        if not has_enough:
            return job
    return None


def _score(
    folder: Path, trainings: tuple[Train, ...], variant: Variant, sets: Iterable[str]
) -> Score:
    keys = {name: variant.evaluation_keys[name] for name in sets if name in variant.evaluation_keys}
    return Score(folder, trainings, variant.config, keys, variant.translation_code)


def _with_work(job: Job, work: Work) -> Job:
    """Return the job with its work, and with what the study's folder holds of that."""
    record = work.record()
    job = replace(job, work=work, record=record, status=work.status(record))
    if job.status == "failed":
        error = upgraded_error(work.beside(".error").read_text("utf-8", "replace"))
        return replace(job, error=error, diverged=error.startswith(Diverged.MARK))
    outputs = job.evaluations
    if job.status != "done" or not outputs:
        return job
    if all(has_diverged(output.perplexity) for output in outputs.values()):
        return replace(job, diverged=True)
    if job.trial and job.prepared:
        valid = job.prepared.corpus.eval_sets["valid"]
        scores = trial_scores(outputs["valid"], valid, job.prepared.config.decode)
        return replace(job, scores=scores)
    return job


def _weights_path(parent: Job) -> str:
    """Return the path of a parent's own final weights, in a run that it may share."""
    (training,) = parent.trainings
    assert parent.prepared
    if not training.has_finished_run():
        return str(training.folder)
    steps = Run(training.folder).weight_steps(weights_of(parent.prepared.config))
    return str(training.folder / "checkpoints" / ",".join(map(str, steps)))
