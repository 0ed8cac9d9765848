"""Locks a run's folder, so that only one process trains there."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxmt.errors import JaxmtError
from jaxmt.runs.outputs import is_run
from jaxmt.system import storage
from jaxmt.system.locks import locked

LOCK = ".lock"


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Create a folder if needed, and lock it. The lock ends with the process, however that ends.

    A folder that this created is removed again if nothing was written to it.
    """
    existed = folder.exists()
    if existed and not is_run(folder) and (folder.is_file() or not _is_empty(folder)):
        raise JaxmtError(
            f"{folder} exists and is not a jaxmt run. Give `out` (--out) a new or empty folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    busy = f"Another process is training {folder}. Wait for it, or stop it first."
    try:
        with locked(folder / LOCK, busy):
            remove_partial_files(folder)
            remove_partial_files(folder / "checkpoints")
            try:
                yield
            finally:
                if not existed and _is_empty(folder):
                    (folder / LOCK).unlink(missing_ok=True)
    finally:
        # This comes after unlocking. While the lock is open, NFS keeps a hidden file for it.
        if not existed:
            with suppress(OSError):
                folder.rmdir()


def remove_partial_files(folder: Path) -> None:
    """Remove the half-written files that a killed process has left in a folder."""
    for leftover in folder.glob(storage.PARTIAL + "*"):
        storage.remove(leftover)


def _is_empty(folder: Path) -> bool:
    """Return whether a folder holds nothing but locks and half-written files."""
    ignored = (LOCK, storage.PARTIAL, ".nfs")
    return all(path.name.startswith(ignored) for path in folder.iterdir())
