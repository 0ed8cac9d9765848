"""A run at an fsspec URL, and a working copy of it on this machine.

A bucket can't rename a folder, so checkpoints and test folders are made whole by one file, their seal: it is written
last and deleted first, and a folder without it counts as absent.
"""

import re
import uuid
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path, PurePosixPath

from jaxmt.errors import JaxmtError, explained
from jaxmt.runs.outputs import CONFIG, MANIFEST, MARK
from jaxmt.system import storage
from jaxmt.system.locks import locked

WRITER = ".writer"
"""A random name that changes with each upload, by which a copy knows whether anyone else has written."""
NOBODY = b"-"
_SEALED = re.compile(r"(checkpoints/[^/]+|earlier/[^/]+|tests/[^/]+|test)/")


class TakenOver(JaxmtError):
    """Another process has written to the bucket."""


def _seal(folder: str) -> str:
    return f"{folder}/{'SHA256SUMS' if folder.startswith('checkpoints/') else 'scores.json'}"


def _sorted_out(names: Iterable[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The loose files, and each folder that takes a seal: checkpoints by step, then earlier scores, then new."""
    loose, folders = list[str](), dict[str, list[str]]()
    for name in sorted(
        names, key=lambda name: [part.zfill(12) if part.isdecimal() else part for part in name.split("/")]
    ):
        if not any(part.startswith(".") or not part for part in name.split("/")):  # `..` is among them
            (folders.setdefault(found[1], []) if (found := _SEALED.match(name)) else loose).append(name)
    return loose, folders


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _last_step(folders: Iterable[str]) -> int:
    return max((int(found[1]) for name in folders if (found := re.fullmatch(r"checkpoints/(\d+)", name))), default=-1)


def _stamp(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns


class Bucket:
    def __init__(self, url: storage.FilePath, copy: str = "read") -> None:
        from fsspec import url_to_fs

        url = re.sub(r"^(?!file)(\w+):/(?!/)", r"\1://", str(url))  # Path("gs://a") keeps only one slash
        self.name = re.sub(r"//[^/]*@", "//", url).rstrip("/")
        """Without any password."""
        if "::" in self.name.partition("/")[0]:
            raise JaxmtError(
                f"{self.name} is a chain of URLs, whose cache could hide changes. Give its last URL alone."
            )
        with self._explained("open"):
            self.store, root = url_to_fs(url, skip_instance_cache=True)
        self.store.dircache.use_listings_cache = False
        self.root, home = root.rstrip("/"), storage.cache_folder() / "buckets" / storage.json_sha256(self.name)[:16]
        self.folder = home / copy / (PurePosixPath(self.root).name.lstrip(".") or "run")
        self.lock, self._known = self.folder.with_name(".lock"), self.folder.with_name(WRITER)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self._sent: dict[str, tuple[int, int]] = {}

    def _explained(self, action: str) -> AbstractContextManager[None]:
        return explained(f"Could not {action} {self.name}")

    def _read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self.store.cat_file(f"{self.root}/{name}")
        return None

    def _names(self) -> list[str]:
        return [path[len(self.root) + 1 :] for path in self.store.find(self.root)]

    def holds_run(self) -> bool:
        with self._explained("read"):
            return MARK in (self._read(MANIFEST) or b"")

    def opened(self) -> Path:
        """The working copy, brought up to date for reading."""
        with locked(self.lock):
            if not self.holds_run():
                raise JaxmtError(f"{self.name} is not a run. Give a URL that `jaxmt train --out` wrote.")
            self.download()
        return self.folder

    def require_usable(self) -> None:
        with self._explained("read"):
            if not self.holds_run() and any(not name.startswith((WRITER, storage.PARTIAL)) for name in self._names()):
                raise JaxmtError(f"{self.name} exists and is not a jaxmt run. Give `out` (--out) a new place.")
        for parent in list(PurePosixPath(self.root).parents)[:-1]:
            found = b""
            with suppress(Exception):  # such as having no right to look there
                found = self.store.cat_file(f"{parent}/{MANIFEST}")
            if MARK in found:
                raise JaxmtError(f"{self.name} is inside the run {parent}. Choose a place outside it.")

    def download(self, keep_unsent: bool = False) -> None:
        """With `keep_unsent`, a copy that is ahead of the bucket, as after a failed upload, is only added to."""
        with self._explained("download"):
            try:
                self._download(keep_unsent)
            except FileNotFoundError:  # training has pruned a checkpoint since it was listed
                self._download(keep_unsent)

    def _download(self, keep_unsent: bool) -> None:
        writer, (loose, folders) = self._writer(), _sorted_out(self._names())
        seals = {name: seal for name in folders if (seal := self._read(_seal(name))) is not None}
        here, folders_here = _sorted_out(_files_in(self.folder))
        is_unchanged = writer != NOBODY and writer in self._known_writers()
        if not (ahead := keep_unsent and is_unchanged and _last_step(folders_here) >= _last_step(seals)):
            self._known.unlink(missing_ok=True)
            for name in {*here, *folders_here} - {*loose, *seals}:
                storage.remove(self.folder / name)
        for name, seal in seals.items():
            path, own_seal = self.folder / name, self.folder / _seal(name)
            is_whole = own_seal.exists() and not (name.startswith("checkpoints/") and storage.damage(path))
            if not (is_whole and (ahead or own_seal.read_bytes() == seal)):
                with storage.staged(path) as scratch:
                    for file in folders[name]:
                        (place := scratch / PurePosixPath(file).relative_to(name)).parent.mkdir(
                            parents=True, exist_ok=True
                        )
                        self.store.get_file(f"{self.root}/{file}", str(place))
        # After the checkpoints, so that the logs are no older than those.
        for name in sorted(loose, key=lambda name: name != MANIFEST):
            if not (ahead and (self.folder / name).exists()):
                storage.write_bytes(self.folder / name, self.store.cat_file(f"{self.root}/{name}"))
                self._sent[name] = _stamp(self.folder / name)
        storage.write_bytes(self._known, writer)

    def upload(self, snapshot: Path) -> None:
        """In such an order that the bucket holds a run that can go on, wherever a kill cuts this short."""
        with self._explained("upload to"):
            (loose, folders), there = _sorted_out(_files_in(snapshot)), _sorted_out(self._names())[1]
            folders = {name: files for name, files in folders.items() if _seal(name) in files}
            stamps = {name: _stamp(snapshot / name) for name in sorted(loose, key=lambda name: name != MANIFEST)}
            changed = [name for name, stamp in stamps.items() if self._sent.get(name) != stamp]
            new = [name for name in folders if self._read(_seal(name)) != (snapshot / _seal(name)).read_bytes()]
            if not (changed or new or there.keys() - folders.keys() or self._writer() == NOBODY):
                return
            self._become_writer()
            for name in (name for name in changed if name != CONFIG):
                self._write(name, (snapshot / name).read_bytes())
            for name in new:
                self._delete(name, there.get(name, []))
                for file in (file for file in folders[name] if file != _seal(name)):
                    self.store.put_file(str(snapshot / file), self._place_for(file))
                self._write(_seal(name), (snapshot / _seal(name)).read_bytes())
            if CONFIG in changed:  # it marks a new run as complete
                self._write(CONFIG, (snapshot / CONFIG).read_bytes())
            self._sent |= stamps
            for name in there.keys() - folders.keys():
                self._delete(name, there[name])

    def _writer(self) -> bytes:
        return self._read(WRITER) or NOBODY

    def _known_writers(self) -> list[bytes]:
        return self._known.read_bytes().split() if self._known.exists() else []

    def _become_writer(self) -> None:
        if (last := self._writer()) not in self._known_writers():
            raise TakenOver(
                f"Another process has written to {self.name} since this one started, or the run was deleted there. "
                "This one stops and uploads no more. Train a run from one place at a time."
            )
        storage.write_bytes(self._known, last + b" " + (writer := uuid.uuid4().hex.encode()))  # the next may fail
        self._write(WRITER, writer)
        storage.write_bytes(self._known, writer)

    def _place_for(self, name: str) -> str:
        # These have no folders, and asked for one they would create a mistyped bucket.
        if not self.name.startswith(("s3", "gs", "gcs", "abfs", "az")):
            self.store.makedirs(f"{self.root}/{name}".rpartition("/")[0], exist_ok=True)
        return f"{self.root}/{name}"

    def _write(self, name: str, data: bytes) -> None:
        """Whole or not at all, also where the store is a file system."""
        self.store.pipe_file(scratch := self._place_for(f"{storage.PARTIAL}upload"), data)
        self.store.mv(scratch, self._place_for(name))

    def _delete(self, folder: str, files: list[str]) -> None:
        for name in sorted(files, key=lambda name: name != _seal(folder)):
            self.store.rm_file(f"{self.root}/{name}")
        if files:
            with suppress(OSError):  # on a file system, its empty folders are left
                self.store.rm(f"{self.root}/{folder}", recursive=True)
