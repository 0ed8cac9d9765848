"""Runs a study's missing jobs: in this process, or in one worker process for each GPU."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from jaxmt.errors import JaxmtError
from jaxmt.runs.outputs import RESOLVED_STUDY
from jaxmt.studies.identity import record_computation
from jaxmt.studies.plan import Job
from jaxmt.studies.results import record_run
from jaxmt.system import storage
from jaxmt.training.callbacks import Callback
from jaxmt.training.signals import StopRequest
from jaxmt.training.train import train_run

log = logging.getLogger(__name__)


def run_here(jobs: Sequence[Job], callbacks: Sequence[Callback] = ()) -> None:
    """A job that fails is recorded, and the rest go on."""
    for number, job in enumerate(jobs, 1):
        if job.status == "done":
            record_computation(job.folder.parent, job.computation)  # for format 1, so that later edits show
            continue
        log.info(f"\nRun {number} of {len(jobs)}: {job.variant}, seed {job.config.seed}")
        for outdated in job.failure, job.maps:
            outdated.unlink(missing_ok=True)
        try:
            record_computation(job.folder.parent, job.computation)
            storage.write_json(
                job.result, record_run(train_run(job.config, job.folder, job.corpus, callbacks=callbacks))
            )
        except Exception as error:
            expected = isinstance(error, JaxmtError)
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            log.error(f"Failed: {message}", exc_info=not expected)
            storage.write_text(job.failure, message)


def run_on_gpus(jobs: Sequence[Job], out: Path, gpus: Sequence[int | str]) -> None:
    """Each GPU takes the next job when it is free. A worker's output goes to a log beside its run."""
    waiting = sorted({job.folder: index for index, job in enumerate(jobs) if job.status != "done"}.values())
    running: dict[int, tuple[Job, subprocess.Popen]] = {}
    with StopRequest() as request:
        try:
            while (waiting or running) and not request.received:
                for slot, gpu in enumerate(gpus):
                    if slot in running and running[slot][1].poll() is not None:
                        _note_end(*running.pop(slot))
                    if slot not in running and waiting:
                        index = waiting.pop(0)
                        running[slot] = jobs[index], _start_worker(jobs[index], index, out, gpu)
                time.sleep(0.1)
        finally:
            for _, process in running.values():
                process.terminate()
            for _, process in running.values():
                process.wait()
    request.raise_if_received("The workers have saved.")


def _start_worker(job: Job, index: int, out: Path, gpu: int | str) -> subprocess.Popen:
    log.info(f"GPU {gpu}: {job.variant}, seed {job.config.seed}")
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    job.failure.unlink(missing_ok=True)
    command = [
        sys.executable,
        "-m",
        "jaxmt",
        "study",
        str(out / RESOLVED_STUDY),
        "--out",
        str(out),
        "--job",
        str(index),
    ]
    with job.folder.with_suffix(".log").open("ab") as output:
        env = {**os.environ, "CUDA_VISIBLE_DEVICES": str(gpu)}
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env)


def _note_end(job: Job, process: subprocess.Popen) -> None:
    if job.status not in ("done", "failed"):  # it died without recording why
        lines = job.folder.with_suffix(".log").read_text("utf-8", "replace").splitlines()
        storage.write_text(job.failure, f"The worker ended with status {process.returncode}. {''.join(lines[-1:])}")
    log.info(f"{job.variant}, seed {job.config.seed}: {job.status}")
