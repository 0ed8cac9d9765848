"""Keeps a bucket up with a run while it trains, and gives each host a copy, so that they need no shared disk."""

import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import jax

from jaxmt.errors import JaxmtError
from jaxmt.runs.bucket import Bucket, TakenOver
from jaxmt.runs.outputs import CONFIG
from jaxmt.system import parallel, storage
from jaxmt.system.locks import locked

log = logging.getLogger(__name__)


class Home:
    """Where a run is kept. This is a folder that all hosts see, which needs nothing done."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def saved(self) -> None:
        """The main host has written something that should outlive its machine."""

    def share(self) -> None:
        """Returns on each host once that is safe, and the host can read it."""


class BucketHome(Home):
    def __init__(self, bucket: Bucket, pool: ThreadPoolExecutor) -> None:
        super().__init__(bucket.folder)
        self.bucket = bucket
        self.pool = pool
        self.latest: Future | None = None
        self.taken_over: TakenOver | None = None

    def saved(self) -> None:
        """Training goes on at once. If it outruns the network, only its newest state is sent next."""
        if self.taken_over:
            raise self.taken_over
        if (self.folder / CONFIG).exists():
            if self.latest:
                self.latest.cancel()
            snapshot = self.folder.with_name(storage.PARTIAL + uuid.uuid4().hex)
            hidden = shutil.ignore_patterns(".*")
            with storage.writing(self.folder.parent):
                shutil.copytree(self.folder, snapshot, copy_function=os.link, ignore=hidden)
            self.latest = self.pool.submit(self._upload, snapshot)
            self.latest.add_done_callback(lambda _: storage.remove(snapshot))

    def _upload(self, snapshot: Path) -> JaxmtError | None:
        try:
            self.bucket.upload(snapshot)
        except TakenOver as error:
            self.taken_over = error
        except JaxmtError as error:
            log.warning(str(error))
            return JaxmtError(
                f"{self.bucket.name} could not be brought up to date. The work is in {self.folder}, and the same "
                "command on this machine uploads it."
            )
        return self.taken_over

    def send(self) -> None:
        self.saved()
        if self.latest and (error := self.latest.result()):
            raise error

    def share(self) -> None:
        parallel.on_main_host(self.send)
        parallel.on_every_host(lambda: None if parallel.is_main_host() else self.bucket.download())


@contextmanager
def home_at(out: storage.FilePath) -> Iterator[Home]:
    if not storage.is_url(out):
        yield Home(Path(out))
        return
    with ExitStack() as stack:

        def arrive() -> BucketHome:
            bucket = Bucket(out, f"host-{jax.process_index()}", uploads=parallel.is_main_host())
            stack.enter_context(
                locked(bucket.lock, f"Another process is training {bucket.name}. Stop it first.")
            )
            for leftover in bucket.folder.parent.glob(storage.PARTIAL + "*"):
                storage.remove(leftover)
            if parallel.is_main_host():
                bucket.require_usable()
                bucket.resume()
            return BucketHome(bucket, stack.enter_context(ThreadPoolExecutor(1)))

        home = parallel.on_every_host(arrive)
        log.info(f"The run is kept at {home.bucket.name}. Its working copy is {home.folder}.")
        try:
            yield home
        except KeyboardInterrupt:  # it has saved
            if parallel.is_main_host():
                log.info("Uploading before stopping.")
                home.send()
            raise
        parallel.on_main_host(home.send)
