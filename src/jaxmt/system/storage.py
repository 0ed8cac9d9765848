"""Where shared files live, and writes that are whole or absent."""

import errno
import fcntl
import hashlib
import json
import os
import re
import shutil
import socket
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TextIO

import platformdirs
from xopen import xopen

from jaxmt.errors import JaxmtError, brief

FilePath = str | os.PathLike[str]

PARTIAL = ".partial-"
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_URL = re.compile(
    r"(\w+::)*[A-Za-z][A-Za-z0-9+.-]+:/"
)  # one slash, because Path("gs://a") keeps only one

FULL_DISK = {
    errno.ENOSPC: "Free some space there",
    errno.EDQUOT: "Free some of your quota there",
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f)",
}
"""The remedy for each way of running out of room."""
_UNWRITABLE = {
    errno.EACCES: "Fix the permissions there",
    errno.EPERM: "Fix the permissions there",
    errno.EROFS: "Make that disk writable",
    errno.ENOTDIR: "Move the file that is in a folder's place",
    errno.EEXIST: "Move the file that is in a folder's place",
}


def is_url(path: FilePath) -> bool:
    return bool(_URL.match(os.fspath(path)))


def local_path(path: FilePath, folder: Path | None = None) -> Path:
    """A path that a user gave, made absolute from `folder` or the current one. Every such path comes through here."""
    name = os.fspath(path)
    if is_url(name):
        raise JaxmtError(
            f"{name} is a URL, which works only as train's --out, or for a command that reads that run. "
            "Give a local path, and copy to or from it."
        )
    try:
        located = (folder or Path.cwd()) / Path(name).expanduser()
        located.stat()
    except RuntimeError:
        raise JaxmtError(
            f"{name} starts with the home folder of an unknown user. Write the path in full."
        ) from None
    except ValueError:
        raise JaxmtError(
            f"{brief(name)} is not a path: it holds a character that no file's name can."
        ) from None
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise JaxmtError(
                f"Cannot use the path {brief(name)}: {error.strerror}. Check it."
            ) from None
    return located


def cache_folder() -> Path:
    """Return the folder for what can be rebuilt, such as token ids and compiled programs."""
    return local_path(os.environ.get("JAXMT_CACHE") or platformdirs.user_cache_dir("jaxmt"))


def state_folder() -> Path:
    """Return the folder for work that exists nowhere else until it has been uploaded."""
    return local_path(os.environ.get("JAXMT_STATE") or platformdirs.user_state_dir("jaxmt"))


def corpora_folder() -> Path:
    return local_path(
        os.environ.get("JAXMT_DATA") or platformdirs.user_cache_path("jaxmt") / "corpora"
    )


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open(
        "rb"
    ) as file:  # it may be a TFDS shard in a bucket, whose file `hashlib.file_digest` refuses
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def bytes_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def json_sha256(value: Any) -> str:
    return bytes_sha256(json.dumps(value, sort_keys=True).encode())


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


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
        remedy = (FULL_DISK | _UNWRITABLE)[code]
        raise JaxmtError(
            f"Could not write to disk at {path}: {os.strerror(code)}. "
            f"{remedy} and run the same command again, or write elsewhere."
        ) from error


def _write_error_code(error: Exception) -> int | None:
    """Return the errno of a failed write, or None for any other error."""
    if isinstance(error, OSError) and error.errno in FULL_DISK | _UNWRITABLE:
        return error.errno
    # safetensors, TensorStore and shutil.copytree pass on only the system's words.
    return next((code for code in FULL_DISK if os.strerror(code) in str(error)), None)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a scratch name for a file or folder, which becomes `path` if the block succeeds."""
    require_unprotected(path)
    with writing(path), _scratch_for(path) as scratch:
        if path.is_file():  # a private file's new content is private from its first byte
            scratch.touch(stat.S_IMODE(path.stat().st_mode))
        yield scratch
        if path.exists():
            shutil.copymode(path, scratch)
        for written in [*scratch.rglob("*"), scratch]:
            _sync(written)
        if path.is_dir() and scratch.is_dir():
            path.rename(scratch.with_suffix(".replaced"))
        scratch.replace(path)
        _sync(path.parent)


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    """Yield an unused name beside `path`, after removing what killed writers have left there.

    A writer locks a file beside its scratch name. The lock ends with the process, so a free
    lock marks a leftover. Some clusters' locks don't reach other hosts, so another host's
    scratch is considered only if it was meant for this same path.
    """
    host = bytes_sha256(socket.gethostname().encode())[:8]
    target = bytes_sha256(os.fsencode(path.name))[:8]
    path.parent.mkdir(parents=True, exist_ok=True)
    for pattern in f"{PARTIAL}{host}-*.lock", f"{PARTIAL}*-{target}-*.lock":
        for lock in path.parent.glob(pattern):
            _remove_if_abandoned(lock)

    scratch = path.with_name(f"{PARTIAL}{host}-{target}-{uuid.uuid4().hex}")
    lock = scratch.with_suffix(".lock")
    try:
        with lock.open("wb") as file:
            # Where there are no locks, `_remove_if_abandoned` gets none either, and removes nothing.
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield scratch
            finally:
                _remove_scratch(scratch)
    finally:  # after it is closed: until then NFS would keep a trace of it in the folder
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


def require_unprotected(path: Path) -> None:
    """A rename would replace a write-protected file without a word. The mode is read too, for root's sake."""
    if path.is_file() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise JaxmtError(
            f"{path} is write-protected. Write elsewhere, or make it writable with chmod u+w."
        )


def require_space(folder: Path, size: int) -> None:
    """Raises OSError if this many bytes don't fit. Unlike the disk's free space, this respects quotas."""
    if hasattr(os, "posix_fallocate"):
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, size)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_stream(path: Path) -> bool:
    """A pipe is never replaced, and neither is a file that /dev/stdout has been redirected to."""
    return path.exists() and (
        not path.is_file() or str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd")
    )


@contextmanager
def text_writer(path: Path) -> Iterator[TextIO]:
    """UTF-8, compressed if the name says so."""
    compression = path.suffix.lower()[1:] if path.suffix.lower() in COMPRESSIONS else None
    with (
        writing(path),
        nullcontext(path) if is_stream(path) else staged(path.resolve()) as destination,
        xopen(
            destination, "at", threads=0, encoding="utf-8", newline="\n", format=compression
        ) as file,
    ):
        yield file


def write_text(path: Path, text: str) -> None:
    with text_writer(path) as file:
        file.write(text)


def write_bytes(path: Path, data: bytes) -> None:
    with staged(path.resolve()) as scratch:
        scratch.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path, shape: Any = Any, remedy: str = "Restore it from a copy.") -> Any:
    """One of jaxmt's own files, as plain values. `shape` is a type that they must fit."""
    from pydantic import TypeAdapter

    try:
        content = json.loads(path.read_bytes())
        TypeAdapter(shape).validate_python(content)
    except (ValueError, RecursionError):
        raise JaxmtError(f"{path} is damaged. {remedy}") from None
    return content


def _folder_hashes(folder: Path) -> dict[str, str]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "SHA256SUMS")
    return {path.relative_to(folder).as_posix(): file_sha256(path) for path in sorted(files)}


def seal(folder: Path) -> None:
    """Lists every file's hash in SHA256SUMS, in the form that `sha256sum -c` reads."""
    lines = (f"{digest}  {name}\n" for name, digest in _folder_hashes(folder).items())
    (folder / "SHA256SUMS").write_text("".join(lines), encoding="utf-8")


def damage(folder: Path) -> str | None:
    """What has changed in a sealed folder, or None if it is intact."""
    if not (folder / "SHA256SUMS").is_file():
        return "SHA256SUMS is missing"
    lines = (folder / "SHA256SUMS").read_text(encoding="utf-8", errors="replace").splitlines()
    sealed = {line[66:]: line[:64] for line in lines}
    found = _folder_hashes(folder)
    for name, digest in sealed.items():
        if found.get(name) != digest:
            return f"{name} " + ("does not match its checksum" if name in found else "is missing")
    # The list is sorted, so one that was cut off lacks the last files. File browsers leave others behind.
    last = max(map(Path, sealed), default=Path())
    unlisted = [name for name in found if Path(name) > last and not Path(name).name.startswith(".")]
    return f"{unlisted[0]} has no checksum" if unlisted else None
