"""A run at an fsspec URL, and a working copy of it on this machine.

A bucket can't rename a folder, so checkpoints and test folders are made whole by one file, their
seal. It is written last and deleted first, and a folder without it counts as absent.

A bucket has no locks either. So a copy records the hashes of what it last saw in the bucket, and
never uploads over anything else, whichever program put that there.
"""

import logging
import re
import uuid
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from jaxmt.errors import JaxmtError, explained
from jaxmt.runs.outputs import CONFIG, MANIFEST, MARK
from jaxmt.system import storage
from jaxmt.system.locks import locked

log = logging.getLogger(__name__)

OBJECT_STORES = "s3", "gs", "gcs", "abfs", "az"
"""How the URLs start of stores that have no folders, and where a PUT is whole or absent."""
_SEALED = re.compile(r"(checkpoints/[^/]+|earlier/[^/]+|tests/[^/]+|test)/")
_RUNS_OWN = re.compile(
    r"(config|manifest|tokenizer)\..*|metrics\.jsonl|steps\.bin|seen\.npy|tensorboard/.*"
)

Hashes = dict[str, str]
"""The SHA-256 of files, by their names within the run."""


class TakenOver(JaxmtError):
    """Another process has written to the bucket."""


def _is_checkpoint(folder: str) -> bool:
    return folder.startswith("checkpoints/")


def _seal(folder: str) -> str:
    return f"{folder}/SHA256SUMS" if _is_checkpoint(folder) else f"{folder}/scores.json"


def _writing_order(name: str) -> tuple[bool, list[str]]:
    """Sort the manifest first, as it marks the place as a run's, and checkpoints by their steps."""
    parts = [part.zfill(12) if part.isdecimal() else part for part in name.split("/")]
    return name != MANIFEST, parts


class _Contents:
    """The files of a run, in the bucket or in a copy, in the order in which they are written."""

    def __init__(self, names: Iterable[str]) -> None:
        self.loose: list[str] = []
        self.folders: dict[str, list[str]] = {}
        """The files of each folder that takes a seal: checkpoints, earlier scores, then new ones."""
        for name in sorted(names, key=_writing_order):
            if any(
                part.startswith(".") or not part for part in name.split("/")
            ):  # `..` is among them
                continue
            in_folder = _SEALED.match(name)
            if in_folder:
                self.folders.setdefault(in_folder[1], []).append(name)
            else:
                self.loose.append(name)
        self.sealed = [folder for folder, files in self.folders.items() if _seal(folder) in files]
        self.hashes: Hashes = {}
        """The hashes of the `identifying_files`."""

    def identifying_files(self) -> list[str]:
        """Return the files whose hashes identify the whole run."""
        return self.loose + [name for folder in self.sealed for name in self._identifying(folder)]

    def hashes_of(self, folder: str) -> Hashes:
        """Return the hashes that identify a sealed folder, or none if it is absent or unsealed."""
        names = self._identifying(folder) if folder in self.sealed else []
        return {name: self.hashes[name] for name in names}

    def _identifying(self, folder: str) -> list[str]:
        # A checkpoint's seal lists the hashes of its other files, which are large.
        return [_seal(folder)] if _is_checkpoint(folder) else self.folders[folder]


def _local_contents(folder: Path) -> _Contents:
    files = (path for path in folder.rglob("*") if path.is_file())
    contents = _Contents(path.relative_to(folder).as_posix() for path in files)
    for name in contents.identifying_files():
        contents.hashes[name] = storage.file_sha256(folder / name)
    return contents


@dataclass(frozen=True)
class _Record:
    """What a working copy knows of the bucket.

    After an upload that was cut short, each file there is as it was `seen` or as in `sending`.
    """

    seen: Hashes = field(default_factory=dict)
    sending: Hashes = field(default_factory=dict)

    def outside_change(self, there: _Contents, here: _Contents) -> str | None:
        """Return a file that someone else has changed, and that an upload of `here` would undo."""
        if MANIFEST in self.seen and MANIFEST not in there.hashes:
            return MANIFEST
        for name, digest in there.hashes.items():
            is_known = digest in (
                self.seen.get(name),
                self.sending.get(name),
                here.hashes.get(name),
            )
            is_left_alone = name in there.loose and name not in here.loose
            if not (is_known or is_left_alone):
                return name
        return None


class Bucket:
    """A run at a URL, with a working copy in `folder`.

    Args:
        url: Where the run is kept.
        copy: The name of this process's working copy, among those of the same run.
        uploads: Whether the copy may hold work that the bucket lacks, which no cache should.
    """

    def __init__(self, url: storage.FilePath, copy: str = "read", uploads: bool = False) -> None:
        from fsspec import url_to_fs

        url = re.sub(
            r"^(?!file)(\w+):/(?!/)", r"\1://", str(url)
        )  # Path("gs://a") keeps only one slash
        self.name = re.sub(r"//[^/]*@", "//", url).rstrip("/")
        """The URL, without any password."""
        if "::" in self.name.partition("/")[0]:
            raise JaxmtError(
                f"{self.name} is a chain of URLs, whose cache could hide changes. Give its last URL alone."
            )
        if url.startswith("memory:"):
            raise JaxmtError(f"{url} is gone when this process ends. Give a folder or a bucket.")
        with self._explained("open"):
            self.store, root = url_to_fs(url, skip_instance_cache=True)
        self.store.dircache.use_listings_cache = False
        self.root = root.rstrip("/")

        base = storage.state_folder() if uploads else storage.cache_folder()
        home = base / "buckets" / storage.json_sha256(self.name)[:16] / copy
        with storage.writing(home):
            home.mkdir(parents=True, exist_ok=True)
        self.folder = home / (PurePosixPath(self.root).name.lstrip(".") or "run")
        self.lock = home / ".lock"
        self._record_file = home / ".record.json"
        self._hashed: dict[str, tuple[Any, str]] = {}
        """Each remote file's listing and hash, so that it is read again only when it changes."""

    def holds_run(self) -> bool:
        """Return whether the bucket has a run's manifest."""
        with self._explained("read"), suppress(FileNotFoundError):
            return MARK in self.store.cat_file(self._path(MANIFEST))
        return False

    def opened(self) -> Path:
        """Bring the working copy up to date for reading, and return it."""
        with locked(self.lock):
            if not self.holds_run():
                raise JaxmtError(
                    f"{self.name} is not a run. Give a URL that `jaxmt train --out` wrote."
                )
            self.download()
        return self.folder

    def require_usable(self) -> None:
        """Refuse to train among other files, or inside another run."""
        with self._explained("read"):
            names = [name for name in self._listing() if not name.startswith(storage.PARTIAL)]
        if names and not self.holds_run():
            raise JaxmtError(
                f"{self.name} exists and is not a jaxmt run. Give `out` (--out) a new place."
            )
        for parent in list(PurePosixPath(self.root).parents)[:-1]:
            found = b""
            with suppress(Exception):  # such as having no right to look there
                found = self.store.cat_file(f"{parent}/{MANIFEST}")
            if MARK in found:
                raise JaxmtError(
                    f"{self.name} is inside the run {parent}. Choose a place outside it."
                )

    def download(self) -> None:
        """Make the working copy the same as the bucket."""
        with self._explained("download"):
            try:
                self._download()
            except FileNotFoundError:  # training has pruned a checkpoint since it was listed
                self._download()

    def resume(self) -> None:
        """Ready the working copy for training, without losing its work or the bucket's.

        A copy that is ahead of the bucket, as after a failed upload, is trained on. If the bucket
        has changed too, the bucket counts, and a copy with unsent checkpoints or scores is moved
        aside.
        """
        here = _local_contents(self.folder)
        record = self._record()
        with self._explained("download"):
            there = self._remote_contents()
            self._let_go_of_users_files(there, here)
            uploaded = record.seen.items() | there.hashes.items()
            has_unsent = any(here.hashes_of(folder).items() - uploaded for folder in here.sealed)
            change = record.outside_change(there, here)
            if (has_unsent or record.sending) and not change:
                self._repair(there, here)
                return
        if has_unsent:
            kept = self.folder.parent.with_name(f"not-uploaded-{uuid.uuid4().hex[:8]}")
            self.folder.rename(kept)
            log.warning(
                f"{change} has changed in {self.name}, so training goes on from what is there. "
                f"This machine's work that was never uploaded is kept in {kept}."
            )
        self.download()

    def upload(self, snapshot: Path) -> None:
        """Make the bucket the same as `snapshot`.

        The order is such that the bucket holds a run that can go on, wherever a kill comes.
        """
        with self._explained("upload to"):
            here = _local_contents(snapshot)
            there = self._remote_contents()
            self._let_go_of_users_files(there, here)
            change = self._record().outside_change(there, here)
            if change:
                raise TakenOver(
                    f"Another process has written to {self.name} since this one started, or "
                    f"deleted the run: {change} has changed. This one stops and uploads no more. "
                    f"Its work is in {self.folder}. Train a run from one place at a time."
                )
            # Training goes on appending to the logs, so the very bytes to be sent are hashed again.
            changed: dict[str, bytes] = {}
            for name in here.loose:
                if here.hashes[name] != there.hashes.get(name):
                    changed[name] = (snapshot / name).read_bytes()
                    here.hashes[name] = storage.bytes_sha256(changed[name])
            self._keep_record(_Record(seen=there.hashes, sending=here.hashes))

            for name, data in changed.items():
                if name != CONFIG:
                    self._write(name, data)
            for folder in here.sealed:
                if here.hashes_of(folder) != there.hashes_of(folder):
                    self._delete(folder, there)
                    self._put_folder(snapshot, folder, here.folders[folder])
            if CONFIG in changed:  # it marks a new run as complete
                self._write(CONFIG, changed[CONFIG])
            for folder in there.folders:
                # An unsealed checkpoint is from a killed upload. Other unsealed folders may be a user's.
                is_ours = folder in there.sealed or _is_checkpoint(folder)
                if is_ours and folder not in here.sealed:
                    self._delete(folder, there)
            self._keep_record(_Record(seen=here.hashes))

    def _let_go_of_users_files(self, there: _Contents, here: _Contents) -> None:
        """Drop this copy of any file that is not the run's own, and that only its owner has changed."""
        seen = self._record().seen
        for name in list(here.loose):
            if not _RUNS_OWN.fullmatch(name) and here.hashes[name] == seen.get(
                name
            ) != there.hashes.get(name):
                here.loose.remove(name)
                del here.hashes[name]
                storage.remove(self.folder / name)

    def _download(self) -> None:
        there = self._remote_contents()
        here = _local_contents(self.folder)
        for folder in here.folders:
            if not self._is_intact(folder, here) or here.hashes_of(folder) != there.hashes_of(
                folder
            ):
                storage.remove(self.folder / folder)
        for name in set(here.loose) - set(there.loose):
            storage.remove(self.folder / name)
        # All that is left is in the bucket too, so a kill from here on leaves nothing that looks new.
        self._keep_record(_Record(seen=there.hashes))
        for folder in there.sealed:
            if not (self.folder / _seal(folder)).exists():
                self._get_folder(folder, there)
        # These come after the checkpoints, so that the logs are no older than those.
        for name in there.loose:
            if here.hashes.get(name) != there.hashes[name]:
                self._get_file(name)

    def _repair(self, there: _Contents, here: _Contents) -> None:
        """Fetch what a copy that is ahead of the bucket lacks, or holds in a damaged state."""
        for folder in there.sealed:
            if not self._is_intact(folder, here):
                self._get_folder(folder, there)
        for name in there.loose:
            if name not in here.loose:
                self._get_file(name)

    def _is_intact(self, folder: str, here: _Contents) -> bool:
        if folder not in here.sealed:
            return False
        return not (_is_checkpoint(folder) and storage.damage(self.folder / folder))

    def _record(self) -> _Record:
        if not self._record_file.exists():
            return _Record()
        return _Record(**storage.read_json(self._record_file, _Record, "Delete it."))

    def _keep_record(self, record: _Record) -> None:
        storage.write_json(self._record_file, asdict(record))

    # What follows talks to the store. It avoids fsspec's `rm`, `copy`, `get`, `put` and `cat`,
    # which take a name such as `lr[0.1]` for a pattern.

    def _explained(self, action: str) -> AbstractContextManager[None]:
        return explained(f"Could not {action} {self.name}")

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def _listing(self) -> dict[str, Any]:
        """Return the store's details of each file, by its name within the run."""
        listing = {}
        for path, details in self.store.find(self.root, detail=True).items():
            # A cloud's console makes a folder by storing an empty object whose name ends in a slash.
            is_folder = path.endswith("/") or details.get("type") == "directory"
            if not is_folder:
                listing[path[len(self.root) + 1 :]] = details
        return listing

    def _remote_contents(self) -> _Contents:
        listing = self._listing()
        contents = _Contents(listing)
        for name in contents.identifying_files():
            details, digest = self._hashed.get(name, (None, ""))
            if details != listing[name]:
                digest = storage.bytes_sha256(self.store.cat_file(self._path(name)))
                self._hashed[name] = listing[name], digest
            contents.hashes[name] = digest
        return contents

    def _get_file(self, name: str) -> None:
        storage.write_bytes(self.folder / name, self.store.cat_file(self._path(name)))

    def _get_folder(self, folder: str, there: _Contents) -> None:
        with storage.staged(self.folder / folder) as scratch:
            for name in there.folders[folder]:
                place = scratch / PurePosixPath(name).relative_to(folder)
                place.parent.mkdir(parents=True, exist_ok=True)
                self.store.get_file(self._path(name), str(place))

    def _put_folder(self, snapshot: Path, folder: str, files: list[str]) -> None:
        seal = _seal(folder)
        for name in files:
            if name != seal:
                self._make_parent(name)
                self.store.put_file(str(snapshot / name), self._path(name))
        self._write(seal, (snapshot / seal).read_bytes())

    def _make_parent(self, name: str) -> None:
        # Asked for a folder, an object store would create a mistyped bucket.
        if not self.name.startswith(OBJECT_STORES):
            self.store.makedirs(self._path(name).rpartition("/")[0], exist_ok=True)

    def _write(self, name: str, data: bytes) -> None:
        """Write a file whole or not at all: by one PUT, or on a file system by a rename."""
        from fsspec import AbstractFileSystem

        self._make_parent(name)
        # The `mv` that a store inherits is no rename: it copies by pattern, and then deletes.
        can_rename = type(self.store).mv is not AbstractFileSystem.mv
        if self.name.startswith(OBJECT_STORES) or not can_rename:
            self.store.pipe_file(self._path(name), data)
        else:
            scratch = self._path(f"{storage.PARTIAL}upload")
            self.store.pipe_file(scratch, data)
            self.store.mv(scratch, self._path(name))

    def _delete(self, folder: str, there: _Contents) -> None:
        files = there.folders.get(folder, [])
        for name in sorted(files, key=lambda name: name != _seal(folder)):
            self.store.rm_file(self._path(name))
        if files and not self.name.startswith(OBJECT_STORES):
            self._remove_emptied(self._path(folder))

    def _remove_emptied(self, path: str) -> None:
        """Remove a file system's folder, with the empty folders and hidden files that are left."""
        leftovers = self.store.find(path, withdirs=True, detail=True)
        for leftover in sorted({path, *leftovers}, reverse=True):
            is_folder = leftover == path or leftovers[leftover]["type"] == "directory"
            remove = self.store.rmdir if is_folder else self.store.rm_file
            with suppress(OSError):  # some stores drop a folder with its last file
                remove(leftover)
