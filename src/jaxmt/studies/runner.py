"""Runs a study's missing jobs: in this process, or side by side in workers."""

import logging
from collections.abc import Sequence

import jax

from jaxmt.config import registry
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.models.base import count_params, param_shapes
from jaxmt.studies.jobs import Job, run_job
from jaxmt.studies.plan import Plan
from jaxmt.studies.workers import Workers
from jaxmt.system import runtime

log = logging.getLogger(__name__)

WORTH_A_WORKER = 3e10
"""Parameters × target positions in a run. Below this, a process and its compiling cost more than
they save."""
WORKER_BYTES, BYTES_FOR_A_PARAMETER = 2e9, 100


def run_study(
    plan: Plan, workers: int | None, gpus: Sequence[int | str], callbacks: Sequence[Callback]
) -> None:
    count = workers or len(gpus) or (1 if callbacks else automatic_workers(plan))
    with Workers(count, gpus) as pool:
        for stage in range(2):  # the second depends on the first's results
            jobs = [job for job in plan.stages()[stage] if not job.held_up]
            if count > 1 or gpus:
                pool.run(jobs, plan.record)
            else:
                run_here(plan, jobs, callbacks)


def run_here(plan: Plan, jobs: Sequence[Job], callbacks: Sequence[Callback] = ()) -> None:
    for number, job in enumerate(jobs, 1):
        plan.record(job)
        if job.status != "done":
            log.info(
                f"\n{'Trial' if job.trial else 'Job'} {number} of {len(jobs)}: {job}, "
                f"seed {job.config.seed}"
            )
            run_job(job, plan.corpus_of, callbacks)


def automatic_workers(plan: Plan) -> int:
    """On a CPU, runs on a core each finish sooner than runs on all cores in turn."""
    waiting = [job for job in plan.jobs() if job.status not in ("done", "unscored")]
    if len(waiting) < 2 or runtime.device_platform() != "cpu" or jax.device_count() > 1:
        return 1
    sections = (
        (name, getattr(job.config, name))
        for job in waiting
        for name in ("model", "tokenizer", "train")
    )
    if any(
        registry.custom_parts(*section) for section in sections
    ):  # a worker may not be able to import them
        return 1
    sizes = [(count_params(param_shapes(each.model)), each.config.train) for each in plan.variants]
    if max(size * train.steps * train.batch_tokens for size, train in sizes) < WORTH_A_WORKER:
        return 1
    fit = (
        runtime.device_memory()
        // (WORKER_BYTES + BYTES_FOR_A_PARAMETER * max(size for size, _ in sizes))
        - 1
    )
    return max(1, min(len(runtime.cpu_cores()), len({job.folder for job in waiting}), int(fit)))
