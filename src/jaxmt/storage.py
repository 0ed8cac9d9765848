"""Where shared files live, and writes that are whole or absent."""

import gzip
import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO

import platformdirs

PARTIAL = ".partial-"


def cache_folder() -> Path:
    """Holds only what can be rebuilt: tokenizers, token ids and compiled programs."""
    return Path(os.environ.get("JAXMT_CACHE") or platformdirs.user_cache_dir("jaxmt")).absolute()


def corpora_folder() -> Path:
    return Path(os.environ.get("JAXMT_DATA") or platformdirs.user_cache_path("jaxmt") / "corpora").absolute()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
def staged(path: Path) -> Iterator[Path]:
    """Yields a scratch name for a file or folder, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch, replaced = (path.with_name(PARTIAL + uuid.uuid4().hex) for _ in range(2))
    try:
        yield scratch
        for written in [*scratch.rglob("*"), scratch]:
            _sync(written)
        if path.is_dir() and scratch.is_dir():
            path.rename(replaced)
        scratch.replace(path)
        _sync(path.parent)
    finally:
        remove(scratch)
        remove(replaced)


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


@contextmanager
def text_writer(path: Path) -> Iterator[TextIO]:
    # A pipe is never replaced, and neither is a file that /dev/stdout has been redirected to.
    is_stream = path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd"))
    with (
        nullcontext(path) if is_stream else staged(path.resolve()) as destination,
        (gzip.open if path.suffix == ".gz" else open)(destination, "at", encoding="utf-8", newline="\n") as file,
    ):
        yield file


def write_text(path: Path, text: str) -> None:
    with text_writer(path) as file:
        file.write(text)


def write_bytes(path: Path, data: bytes) -> None:
    with staged(path) as scratch:
        scratch.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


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
    # File browsers leave hidden files behind; any other unlisted file means a cut-off list.
    unlisted = [name for name in found if name not in sealed and not Path(name).name.startswith(".")]
    return f"{unlisted[0]} has no checksum" if unlisted else None
