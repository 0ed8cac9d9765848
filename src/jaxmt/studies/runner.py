"""Does a study's work: in this process, or side by side in workers."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import jax

from jaxmt.config import registry
from jaxmt.evaluation.registry import metric_code
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.models.base import count_params, param_shapes
from jaxmt.studies.jobs import Job
from jaxmt.studies.plan import Plan
from jaxmt.studies.result_files import JOBS
from jaxmt.studies.results import JobState
from jaxmt.studies.workers import Workers
from jaxmt.system import runtime, storage

log = logging.getLogger(__name__)

WORTH_A_WORKER = 3e10
"""Below this many parameters × target positions in a run, a process costs more than it saves."""
WORKER_BYTES = 2e9
BYTES_FOR_A_PARAMETER = 100


def run_jobs(
    plan: Plan,
    numbers: Collection[int],
    workers: int = 1,
    gpus: Sequence[int | str] = (),
    callbacks: Sequence[Callback] = (),
) -> None:
    """Attempt each of these jobs that is not done, as soon as it has work."""
    attempted: set[tuple[int, Path | None]] = set()
    with Workers(workers, gpus) as pool:
        while True:
            states = _JobsFile(plan)
            ready = []
            for job in (plan.jobs[number] for number in numbers):
                if job.status == "done":
                    plan.write_records(job)  # An earlier release's folder may lack them.
                elif job.work and (job.number, job.folder) not in attempted:
                    ready.append(job)
            if not ready:
                return
            attempted.update((job.number, job.folder) for job in ready)
            if workers > 1 or gpus:
                pool.run(ready, plan.write_records, states.update)
            else:
                for job in ready:
                    _run_here(plan, job, callbacks)
                    states.update(job)
            plan.refresh()


def _run_here(plan: Plan, job: Job, callbacks: Sequence[Callback]) -> None:
    assert job.work
    kind = "Trial" if job.trial else "Job"
    log.info(f"\n{kind} {job.number + 1} of {len(plan.jobs)}: {job}, seed {job.seed}")
    plan.write_records(job)
    job.work.attempt(plan.corpus_of, callbacks)


class _JobsFile:
    """Keeps jobs.json up to date, so that `jaxmt runs` need not plan the study."""

    def __init__(self, plan: Plan) -> None:
        self._path = plan.out / JOBS
        self._states = []
        for job in plan.jobs:
            folder = str(job.folder.relative_to(plan.out)) if job.folder else None
            name = f"{job}, seed {job.seed}"
            self._states.append(JobState(name=name, status=job.status, folder=folder))
        self._write()

    def update(self, job: Job) -> None:
        """Record how a job's attempt has ended."""
        assert job.work
        status = job.work.status(job.work.record())
        self._states[job.number] = self._states[job.number].model_copy(update={"status": status})
        self._write()

    def _write(self) -> None:
        storage.write_json(self._path, [state.model_dump() for state in self._states])


def automatic_workers(plan: Plan) -> int:
    """Return how many workers save time. On a CPU, runs on a core each finish soonest."""
    to_train = [job for job in plan.jobs if job.status not in ("done", "unscored")]
    runs = {job.folder or job.number for job in to_train}
    if len(runs) < 2 or runtime.device_platform() != "cpu" or jax.device_count() > 1:
        return 1
    if _has_custom_code(plan):  # A worker may not be able to import it.
        return 1
    variants = {job.prepared for job in plan.jobs if job.prepared}
    sizes = {each: count_params(param_shapes(each.model)) for each in variants}
    work = [size * each.steps * each.config.train.batch_tokens for each, size in sizes.items()]
    if max(work, default=0) < WORTH_A_WORKER:
        return 1
    each_worker = WORKER_BYTES + BYTES_FOR_A_PARAMETER * max(sizes.values())
    fit = int(runtime.device_memory() // each_worker) - 1
    return max(1, min(len(runtime.cpu_cores()), len(runs), fit))


def _has_custom_code(plan: Plan) -> bool:
    for entry in plan.study.entries.values():
        for _, config in entry.candidates:
            sections = ("model", "tokenizer", "train")
            if any(registry.custom_parts(name, getattr(config, name)) for name in sections):
                return True
            if any(registry.FILTER.is_custom(each.name) for each in config.data.filters):
                return True
    return bool(metric_code(plan.study.metrics))
