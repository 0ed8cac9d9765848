"""File locks, with advice for the file systems of clusters, which don't all support them."""

import errno
import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from jaxmt.errors import JaxmtError
from jaxmt.system import storage

log = logging.getLogger(__name__)

QUIET_SECONDS = 5
"""A process waits this long for a lock before it says that it is waiting."""
PROBE_SECONDS = 0.25
"""A process waits this long before it gives up, since `is_locked` holds a lock for an instant."""


def is_locked(path: Path) -> bool:
    """Return whether a process holds the lock at `path`. This creates and changes no file."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:
        # Without flock, the lock is held for as long as the file exists.
        return error.errno == errno.ENOSYS
    return False


@contextmanager
def locked(path: Path, refusal: str | None = None) -> Iterator[None]:
    """Hold the lock at `path`. If another process has it, wait, or raise `refusal` if given."""
    # Without flock, as on some Lustre mounts, the lock is held for as long as the file exists.
    lock = FileLock(path)
    if_stale = f"If there is none, a killed one has left {path} behind: delete it."
    try:
        with storage.writing(path):
            lock.acquire(timeout=PROBE_SECONDS if refusal else QUIET_SECONDS)
    except Timeout:
        if refusal:
            raise JaxmtError(f"{refusal} {if_stale}") from None
        log.warning(f"Waiting for another process. {if_stale}")
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise JaxmtError(
            f"The file system of {path.parent} refuses locks ({error.strerror}). "
            "Use another, or on NFS have its lock service started."
        ) from None
    try:
        yield
    finally:
        lock.release()
