"""Atomic writes: a file or folder appears whole or not at all, and a failure names its remedy."""

import errno
import fcntl
import json
import os
import shutil
import socket
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TextIO

from xopen import xopen

from jaxmt.errors import JaxmtError
from jaxmt.system import hashing

PARTIAL = ".partial-"
"""The names of files and folders start with this while they are being written."""
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")

FULL_DISK = {
    errno.ENOSPC: "Free some space there",
    errno.EDQUOT: "Free some of your quota there",
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f)",
}
"""Maps each way of running out of room to its remedy."""
_REMEDIES = {
    **FULL_DISK,
    errno.EACCES: "Fix the permissions there",
    errno.EPERM: "Fix the permissions there",
    errno.EROFS: "Make that disk writable",
    errno.ENOTDIR: "Move the file that is in a folder's place",
    errno.EEXIST: "Move the file that is in a folder's place",
}
_ANYONE_MAY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a scratch name for a file or folder, which becomes `path` if the block succeeds."""
    require_unprotected(path)
    with writing(path), _scratch_for(path) as scratch:
        if path.is_file():
            # A private file's new content is private from its first byte.
            scratch.touch(stat.S_IMODE(path.stat().st_mode))
        yield scratch
        if path.exists():
            shutil.copymode(path, scratch)
        for written in [*scratch.rglob("*"), scratch]:
            _sync(written)
        if path.is_dir() and scratch.is_dir():
            # A rename cannot replace a folder that holds files.
            path.rename(scratch.with_suffix(".replaced"))
        scratch.replace(path)
        _sync(path.parent)


@contextmanager
def text_writer(path: Path) -> Iterator[TextIO]:
    """Open `path` for an atomic write of UTF-8, which is compressed if its suffix says so."""
    suffix = path.suffix.lower()
    compression = suffix.removeprefix(".") if suffix in COMPRESSIONS else None
    with (
        writing(path),
        nullcontext(path) if is_stream(path) else staged(path.resolve()) as destination,
        xopen(
            destination, "at", threads=0, encoding="utf-8", newline="\n", format=compression
        ) as file,
    ):
        yield file


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically, as `text_writer` does."""
    with text_writer(path) as file:
        file.write(text)


def write_bytes(path: Path, data: bytes) -> None:
    """Write `data` atomically. If `path` is a link, its target is replaced."""
    with staged(path.resolve()) as scratch:
        scratch.write_bytes(data)


def write_json(path: Path, value: object) -> None:
    """Write `value` atomically, as indented JSON."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path, shape: Any = Any, remedy: str = "Restore it from a copy.") -> Any:
    """Read a JSON file that jaxmt wrote, and return it as plain values.

    Args:
        path: The file.
        shape: A type that pydantic checks the values against. They are not converted to it.
        remedy: What to tell the user if the file is damaged.

    Raises:
        JaxmtError: If the file is not JSON, or does not fit `shape`.
    """
    from pydantic import TypeAdapter

    try:
        content = json.loads(path.read_bytes())
        TypeAdapter(shape).validate_python(content)
    except (ValueError, RecursionError):
        raise JaxmtError(f"{path} is damaged. {remedy}") from None
    return content


def remove(path: Path) -> None:
    """Delete a file or a whole folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """Return whether `path` must be written in place, and never replaced.

    That holds for a pipe, and for a file that /dev/stdout has been redirected to.
    """
    if not path.exists():
        return False
    return not path.is_file() or str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd")


def require_unprotected(path: Path) -> None:
    """Refuse a write-protected file, which a rename would replace without an error."""
    if not path.is_file():
        return
    # `os.access` allows everything to root, so the mode is read too.
    is_writable = os.access(path, os.W_OK) and path.stat().st_mode & _ANYONE_MAY_WRITE
    if not is_writable:
        raise JaxmtError(
            f"{path} is write-protected. Write elsewhere, or make it writable with chmod u+w."
        )


def require_space(folder: Path, size: int) -> None:
    """Raise OSError if `size` bytes don't fit in `folder`.

    It allocates them, because the disk's free space does not show quotas.
    """
    if hasattr(os, "posix_fallocate"):
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, size)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a JaxmtError that names the path and the remedy."""
    try:
        yield
    except JaxmtError:
        raise
    except Exception as error:
        code = _write_error_code(error)
        # A scratch name means nothing to the user. The enclosing `staged` knows the real one.
        is_scratch = any(part.startswith(PARTIAL) for part in path.parts)
        if code is None or is_scratch:
            raise
        raise JaxmtError(
            f"Could not write to disk at {path}: {os.strerror(code)}. "
            f"{_REMEDIES[code]} and run the same command again, or write elsewhere."
        ) from error


def _write_error_code(error: Exception) -> int | None:
    """Return the errno of a failed write, or None for any other error."""
    if isinstance(error, OSError) and error.errno in _REMEDIES:
        return error.errno
    # safetensors, TensorStore and shutil.copytree pass on only the system's message.
    for code in FULL_DISK:
        if os.strerror(code) in str(error):
            return code
    return None


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    """Yield an unused name beside `path`, after removing what killed writers have left there.

    A writer locks a file beside its scratch name. The lock ends with the process, so a free
    lock marks a leftover. Some clusters' locks don't reach other hosts, so another host's
    scratch is considered only if it was meant for this same path.
    """
    host = hashing.bytes_sha256(socket.gethostname().encode())[:8]
    target = hashing.bytes_sha256(os.fsencode(path.name))[:8]
    path.parent.mkdir(parents=True, exist_ok=True)
    for pattern in f"{PARTIAL}{host}-*.lock", f"{PARTIAL}*-{target}-*.lock":
        for lock in path.parent.glob(pattern):
            _remove_if_abandoned(lock)

    scratch = path.with_name(f"{PARTIAL}{host}-{target}-{uuid.uuid4().hex}")
    lock = scratch.with_suffix(".lock")
    try:
        with lock.open("wb") as file:
            # Without locks, `_remove_if_abandoned` gets none either, and removes nothing.
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield scratch
            finally:
                _remove_scratch(scratch)
    finally:
        # Delete it only once it is closed, or NFS would keep a trace of it in the folder.
        lock.unlink(missing_ok=True)


def _remove_if_abandoned(lock: Path) -> None:
    """Remove the scratch that `lock` guards, unless its writer is alive or it is another user's."""
    with suppress(OSError), lock.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _remove_scratch(lock.with_suffix(""))
        lock.unlink()


def _remove_scratch(scratch: Path) -> None:
    remove(scratch)
    remove(scratch.with_suffix(".replaced"))


def _sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
