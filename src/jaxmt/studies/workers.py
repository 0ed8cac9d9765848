"""Worker processes, each on its own cores or on a GPU. As a program, this is one of them."""

import logging
import os
import pickle
import select
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from jaxmt.data.corpus import open_corpus
from jaxmt.errors import Interrupted
from jaxmt.lifecycle.signals import StopRequest
from jaxmt.studies.jobs import Job, run_job
from jaxmt.system import runtime, storage

log = logging.getLogger("jaxmt.studies.workers")


class Workers:
    """They start when first needed, and live on from job to job with their compiled programs."""

    def __init__(self, count: int, gpus: Sequence[int | str]) -> None:
        self.count, self.gpus = count, gpus
        self.processes: dict[int, Any] = {}
        self.busy: dict[int, tuple[Job, float]] = {}

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.communicate()

    def run(self, jobs: Sequence[Job], before: Callable[[Job], None]) -> None:
        waiting = [job for job in jobs if job.status != "done"]
        with StopRequest() as request:
            while (waiting or self.busy) and not request.received:
                for slot in (slot for slot in range(self.count) if slot not in self.busy):
                    taken = {job.folder for job, _ in self.busy.values()}
                    if job := next((job for job in waiting if job.folder not in taken), None):
                        waiting.remove(job)
                        before(job)
                        self._give(slot, job)
                self._share_cores()
                answers = {self.processes[slot].stdout: slot for slot in self.busy}
                for answer in select.select(list(answers), [], [], 1)[0]:
                    self._collect(answers[answer], bool(request.received))
        request.raise_if_received("The workers save as they stop.")
        for job in jobs:
            before(job)

    def _give(self, slot: int, job: Job) -> None:
        log.info(
            f"Started: {job}, seed {job.config.seed}. "
            f"Its progress is in {job.folder.with_suffix('.log')}"
        )
        job.failure.unlink(missing_ok=True)
        if slot not in self.processes:
            # As many threads as a run by itself would have, however few its cores, so that the bits
            # are the same.
            env = {**os.environ, runtime.THREADS: str(runtime.cpu_threads())}
            env |= (
                {"CUDA_VISIBLE_DEVICES": str(self.gpus[slot % len(self.gpus)])} if self.gpus else {}
            )
            env |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if self.count > len(self.gpus) else {}
            command = [sys.executable, "-P", "-m", "jaxmt.studies.workers"]
            self.processes[slot] = subprocess.Popen(
                command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
            )
        self.busy[slot] = job, time.monotonic()
        with suppress(BrokenPipeError):  # its end is noticed when it doesn't answer
            self.processes[slot].stdin.write(pickle.dumps(job))

    def _share_cores(self) -> None:
        """Among the busy workers, so that the last ones get the cores of the finished ones."""
        cores, busy = runtime.cpu_cores(), sorted(self.busy)
        for place, slot in enumerate(busy if len(busy) <= len(cores) else ()):
            share = cores[place * len(cores) // len(busy) : (place + 1) * len(cores) // len(busy)]
            with suppress(OSError):  # a thread has ended, or this is not Linux
                for thread in Path(f"/proc/{self.processes[slot].pid}/task").iterdir():
                    os.sched_setaffinity(int(thread.name), share)

    def _collect(self, slot: int, stopping: bool) -> None:
        (job, began), process = self.busy.pop(slot), self.processes[slot]
        if not process.stdout.read(1):
            self.processes.pop(slot).communicate()
            if job.status not in ("done", "failed") and not stopping:
                where = job.folder.with_suffix(".log").name
                storage.write_text(
                    job.failure, f"The worker ended with status {process.returncode}. See {where}."
                )
        log.info(
            f"{job.status.capitalize()} after {time.monotonic() - began:,.0f} s: {job}, "
            f"seed {job.config.seed}"
        )


def serve() -> None:
    """Takes jobs from standard input, and answers each with one byte."""
    runtime.keep_freed_memory()
    logging.getLogger("jaxmt").addHandler(logging.StreamHandler())
    logging.getLogger("jaxmt").setLevel(logging.INFO)
    logging.getLogger("jaxmt").propagate = False
    answers, corpus_of = os.dup(1), cache(open_corpus)
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt, Interrupted):
        while job := pickle.load(sys.stdin.buffer):
            with job.folder.with_suffix(".log").open("ab") as output:
                for stream in 1, 2:
                    os.dup2(output.fileno(), stream)
            run_job(job, corpus_of)
            os.write(answers, b".")


if __name__ == "__main__":
    serve()
