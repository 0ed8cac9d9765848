"""Uploads a run to its bucket while it trains, and copies it to hosts that share no disk."""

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
from jaxmt.lifecycle.claim import remove_partial_files
from jaxmt.runs.bucket import Bucket, TakenOver
from jaxmt.runs.outputs import CONFIG
from jaxmt.system import parallel, storage
from jaxmt.system.locks import locked
from jaxmt.system.paths import FilePath, is_url

log = logging.getLogger(__name__)


class FolderStorage:
    """Keeps a run in a folder that all hosts see, so that nothing has to be copied."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def start_upload(self) -> None:
        """Do nothing, because the folder is the only copy."""

    def share(self) -> None:
        """Do nothing, because all hosts read the same folder."""


class BucketStorage:
    """Keeps a run in a bucket. Each host has a working copy in `folder`."""

    def __init__(self, bucket: Bucket, uploader: ThreadPoolExecutor) -> None:
        self.bucket = bucket
        self.folder = bucket.folder
        self._uploader = uploader
        self._latest_upload: Future[JaxmtError | None] | None = None
        self._taken_over: TakenOver | None = None

    def start_upload(self) -> None:
        """Upload a snapshot of the main host's working copy in the background.

        If training is faster than the network, only the newest snapshot is sent next.
        """
        if self._taken_over:
            raise self._taken_over
        if not (self.folder / CONFIG).exists():
            return
        if self._latest_upload:
            self._latest_upload.cancel()
        # Hard links make the snapshot cheap, and keep its files when training deletes them.
        snapshot = self.folder.with_name(storage.PARTIAL + uuid.uuid4().hex)
        hidden = shutil.ignore_patterns(".*")
        with storage.writing(self.folder.parent):
            shutil.copytree(self.folder, snapshot, copy_function=os.link, ignore=hidden)
        self._latest_upload = self._uploader.submit(self._upload_snapshot, snapshot)
        self._latest_upload.add_done_callback(lambda _: storage.remove(snapshot))

    def upload(self) -> None:
        """Upload the main host's working copy, wait for that, and raise any error."""
        self.start_upload()
        error = self._latest_upload.result() if self._latest_upload else None
        if error:
            raise error

    def share(self) -> None:
        """Upload the run from the main host, and download it to the others. All must call this."""
        parallel.on_main_host(self.upload)
        parallel.on_every_host(self._download)

    def _download(self) -> None:
        if not parallel.is_main_host():
            self.bucket.download()

    def _upload_snapshot(self, snapshot: Path) -> JaxmtError | None:
        """Upload a snapshot, and return any error. A later upload may still succeed."""
        try:
            self.bucket.upload(snapshot)
        except TakenOver as error:
            self._taken_over = error
        except JaxmtError as error:
            log.warning(str(error))
            return JaxmtError(
                f"{self.bucket.name} could not be brought up to date. The work is in "
                f"{self.folder}, and the same command on this machine uploads it."
            )
        return self._taken_over


@contextmanager
def open_run_storage(out: FilePath) -> Iterator[FolderStorage | BucketStorage]:
    """Open the folder or the URL that a run trains into. A bucket is uploaded to at the end."""
    if not is_url(out):
        yield FolderStorage(Path(out))
        return
    with ExitStack() as stack:
        remote = parallel.on_every_host(lambda: _open_bucket(out, stack))
        log.info(f"The run is kept at {remote.bucket.name}. Its working copy is {remote.folder}.")
        try:
            yield remote
        except KeyboardInterrupt:  # Training saves a checkpoint before it raises this.
            if parallel.is_main_host():
                log.info("Uploading before stopping.")
                remote.upload()
            raise
        parallel.on_main_host(remote.upload)


def _open_bucket(url: FilePath, stack: ExitStack) -> BucketStorage:
    """Lock this host's working copy until `stack` closes. The main host also fetches the run."""
    bucket = Bucket(url, f"host-{jax.process_index()}", uploads=parallel.is_main_host())
    busy = f"Another process is training {bucket.name}. Stop it first."
    stack.enter_context(locked(bucket.lock, busy))
    remove_partial_files(bucket.folder.parent)
    if parallel.is_main_host():
        bucket.require_usable()
        bucket.resume()
    return BucketStorage(bucket, stack.enter_context(ThreadPoolExecutor(1)))
