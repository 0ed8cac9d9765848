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
from jaxmt.studies.jobs import Job
from jaxmt.system import runtime, storage

log = logging.getLogger("jaxmt.studies.workers")


class Workers:
    """Holds the workers, which start when first needed and keep their compiled programs."""

    def __init__(self, count: int, gpus: Sequence[int | str]) -> None:
        self.count = count
        self.gpus = gpus
        self.processes: dict[int, Any] = {}
        self.busy: dict[int, tuple[Job, float]] = {}

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.communicate()

    def run(
        self, jobs: Sequence[Job], before: Callable[[Job], None], after: Callable[[Job], None]
    ) -> None:
        """Attempt the jobs, but never two at once in one folder."""
        waiting = list(jobs)
        with StopRequest() as request:
            while (waiting or self.busy) and not request.received:
                for slot in sorted(set(range(self.count)) - self.busy.keys()):
                    taken = {job.folder for job, _ in self.busy.values()}
                    job = next((job for job in waiting if job.folder not in taken), None)
                    if job:
                        waiting.remove(job)
                        before(job)
                        self._give(slot, job)
                self._share_cores()
                answers = {self.processes[slot].stdout: slot for slot in self.busy}
                for answer in select.select(list(answers), [], [], 1)[0]:
                    after(self._collect(answers[answer], bool(request.received)))
        request.raise_if_received("The workers save as they stop.")

    def _give(self, slot: int, job: Job) -> None:
        assert job.work
        log.info(f"Started: {job}, seed {job.seed}. Its progress is in {job.work.beside('.log')}")
        job.work.beside(".error").unlink(missing_ok=True)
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
            self.processes[slot].stdin.write(pickle.dumps(job.work))

    def _share_cores(self) -> None:
        """Among the busy workers, so that the last ones get the cores of the finished ones."""
        cores, busy = runtime.cpu_cores(), sorted(self.busy)
        for place, slot in enumerate(busy if len(busy) <= len(cores) else ()):
            share = cores[place * len(cores) // len(busy) : (place + 1) * len(cores) // len(busy)]
            with suppress(OSError):  # a thread has ended, or this is not Linux
                for thread in Path(f"/proc/{self.processes[slot].pid}/task").iterdir():
                    os.sched_setaffinity(int(thread.name), share)

    def _collect(self, slot: int, stopping: bool) -> Job:
        """Return the job that a worker has ended, after recording its failure if it has died."""
        job, began = self.busy.pop(slot)
        work = job.work
        assert work
        process = self.processes[slot]
        if not process.stdout.read(1):
            self.processes.pop(slot).communicate()
            if work.status(work.record()) not in ("done", "failed") and not stopping:
                ending = f"The worker ended with status {process.returncode}."
                storage.write_text(work.beside(".error"), f"{ending} See {work.beside('.log')}.")
        status = work.status(work.record()).capitalize()
        log.info(f"{status} after {time.monotonic() - began:,.0f} s: {job}, seed {job.seed}")
        return job


def serve() -> None:
    """Take work from standard input, and answer each piece with one byte."""
    runtime.keep_freed_memory()
    logging.getLogger("jaxmt").addHandler(logging.StreamHandler())
    logging.getLogger("jaxmt").setLevel(logging.INFO)
    logging.getLogger("jaxmt").propagate = False
    answers = os.dup(1)
    corpus_of = cache(open_corpus)
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt, Interrupted):
        while work := pickle.load(sys.stdin.buffer):
            work.folder.parent.mkdir(parents=True, exist_ok=True)
            with work.beside(".log").open("ab") as output:
                for stream in 1, 2:
                    os.dup2(output.fileno(), stream)
            work.attempt(corpus_of)
            os.write(answers, b".")


if __name__ == "__main__":
    serve()
