"""Keeps a run at an fsspec URL in step with a working copy on this machine.

A folder's seal (see `contents.py`) is written last and deleted first, so a kill never leaves half
a folder that looks complete.

A bucket has no locks. So a copy records the hashes of what it last saw in the bucket, and never
uploads over anything else, whichever program put that there.
"""

import logging
import re
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath

from jaxmt.errors import JaxmtError
from jaxmt.runs.contents import Contents, Hashes, is_checkpoint, seal_of
from jaxmt.runs.outputs import CONFIG, MANIFEST, MARK
from jaxmt.runs.remote import RemoteFolder
from jaxmt.system import hashing, storage
from jaxmt.system.locks import locked
from jaxmt.system.paths import FilePath, cache_folder, state_folder

log = logging.getLogger(__name__)

_WRITTEN_BY_JAXMT = re.compile(
    r"(config|manifest|tokenizer)\..*|metrics\.jsonl|steps\.bin|seen\.npy|tensorboard/.*"
)


class TakenOver(JaxmtError):
    """Another process has written to the bucket."""


@dataclass(frozen=True)
class _SyncRecord:
    """What a working copy knows of the bucket.

    After an upload that was cut short, each file there is as it was `seen`, or as in `sending`.
    """

    seen: Hashes = field(default_factory=dict)
    sending: Hashes = field(default_factory=dict)

    def outside_change(self, remote: Contents, local: Contents) -> str | None:
        """Return a file that someone else has changed, and that uploading `local` would undo."""
        if MANIFEST in self.seen and MANIFEST not in remote.hashes:
            return MANIFEST
        for name, digest in remote.hashes.items():
            known_digests = (self.seen.get(name), self.sending.get(name), local.hashes.get(name))
            is_left_alone = name in remote.loose and name not in local.loose
            if digest not in known_digests and not is_left_alone:
                return name
        return None

    def has_unsent_work(self, remote: Contents, local: Contents) -> bool:
        """Return whether `local` has a checkpoint or scores that were never in the bucket."""
        uploaded = self.seen.items() | remote.hashes.items()
        return any(local.hashes_of(folder).items() - uploaded for folder in local.sealed)


class Bucket:
    """A run at a URL, with a working copy on this machine.

    Args:
        url: Where the run is kept.
        copy: The name of this process's working copy, among those of the same run.
        uploads: Whether the copy may hold work that the bucket lacks. Such a copy is kept in the
            state folder, because users may delete the cache.

    Attributes:
        name: The URL, without any password.
        remote: The files in the bucket.
        folder: The working copy.
        lock: The lock file of the working copy.
    """

    def __init__(self, url: FilePath, copy: str = "read", uploads: bool = False) -> None:
        self.remote = RemoteFolder(url)
        self.name = self.remote.name
        base = state_folder() if uploads else cache_folder()
        home = base / "buckets" / hashing.json_sha256(self.name)[:16] / copy
        with storage.writing(home):
            home.mkdir(parents=True, exist_ok=True)
        run_name = PurePosixPath(self.remote.root).name.lstrip(".") or "run"
        self.folder = home / run_name
        self.lock = home / ".lock"
        self._record_file = home / ".record.json"

    def holds_run(self) -> bool:
        """Return whether the bucket has a run's manifest."""
        with self.remote.explained("read"), suppress(FileNotFoundError):
            return MARK in self.remote.read(MANIFEST)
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
        with self.remote.explained("read"):
            has_files = any(not name.startswith(storage.PARTIAL) for name in self.remote.listing())
        if has_files and not self.holds_run():
            raise JaxmtError(
                f"{self.name} exists and is not a jaxmt run. Give `out` (--out) a new place."
            )
        for parent in PurePosixPath(self.remote.root).parents[:-1]:
            manifest = b""
            with suppress(Exception):  # such as having no right to look there
                manifest = self.remote.store.cat_file(f"{parent}/{MANIFEST}")
            if MARK in manifest:
                raise JaxmtError(
                    f"{self.name} is inside the run {parent}. Choose a place outside it."
                )

    def download(self) -> None:
        """Make the working copy the same as the bucket."""
        with self.remote.explained("download"):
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
        local = Contents.of_folder(self.folder)
        record = self._read_record()
        with self.remote.explained("download"):
            remote = self.remote.contents()
            self._drop_outdated_user_files(remote, local)
            has_unsent_work = record.has_unsent_work(remote, local)
            change = record.outside_change(remote, local)
            if (has_unsent_work or record.sending) and not change:
                self._repair(remote, local)
                return
        if has_unsent_work:
            kept = self.folder.parent.with_name(f"not-uploaded-{uuid.uuid4().hex[:8]}")
            self.folder.rename(kept)
            log.warning(
                f"{change} has changed in {self.name}, so training goes on from what is there. "
                f"This machine's work that was never uploaded is kept in {kept}."
            )
        self.download()

    def upload(self, snapshot: Path) -> None:
        """Make the bucket the same as `snapshot`.

        The order is such that the bucket holds a run that can resume, wherever a kill comes.
        """
        with self.remote.explained("upload to"):
            local = Contents.of_folder(snapshot)
            remote = self.remote.contents()
            self._drop_outdated_user_files(remote, local)
            self._require_no_outside_change(remote, local)

            # Training goes on appending to the logs, so the very bytes to be sent are hashed again.
            changed: dict[str, bytes] = {}
            for name in local.loose:
                if local.hashes[name] != remote.hashes.get(name):
                    changed[name] = (snapshot / name).read_bytes()
                    local.hashes[name] = hashing.bytes_sha256(changed[name])
            self._write_record(_SyncRecord(seen=remote.hashes, sending=local.hashes))

            for name, data in changed.items():
                if name != CONFIG:
                    self.remote.write(name, data)
            for folder in local.sealed:
                if local.hashes_of(folder) != remote.hashes_of(folder):
                    self._delete_folder(folder, remote)
                    self._upload_folder(snapshot, folder, local)
            if CONFIG in changed:  # it marks a new run as complete
                self.remote.write(CONFIG, changed[CONFIG])
            self._delete_pruned_folders(remote, local)
            self._write_record(_SyncRecord(seen=local.hashes))

    def _require_no_outside_change(self, remote: Contents, local: Contents) -> None:
        change = self._read_record().outside_change(remote, local)
        if change:
            raise TakenOver(
                f"Another process has written to {self.name} since this one started, or "
                f"deleted the run: {change} has changed. This one stops and uploads no more. "
                f"Its work is in {self.folder}. Train a run from one place at a time."
            )

    def _drop_outdated_user_files(self, remote: Contents, local: Contents) -> None:
        """Delete this copy of a user's file, such as notes, that has changed only in the bucket."""
        seen = self._read_record().seen
        user_files = [name for name in local.loose if not _WRITTEN_BY_JAXMT.fullmatch(name)]
        for name in user_files:
            is_unchanged_here = local.hashes[name] == seen.get(name)
            is_changed_there = remote.hashes.get(name) != seen.get(name)
            if is_unchanged_here and is_changed_there:
                local.loose.remove(name)
                del local.hashes[name]
                storage.remove(self.folder / name)

    def _download(self) -> None:
        remote = self.remote.contents()
        local = Contents.of_folder(self.folder)
        for folder in local.folders:
            is_current = local.hashes_of(folder) == remote.hashes_of(folder)
            if not is_current or not self._is_intact(folder, local):
                storage.remove(self.folder / folder)
        for name in set(local.loose) - set(remote.loose):
            storage.remove(self.folder / name)
        # All that is left is in the bucket too, so a later kill leaves nothing that looks unsent.
        self._write_record(_SyncRecord(seen=remote.hashes))
        for folder in remote.sealed:
            if not (self.folder / seal_of(folder)).exists():
                self._download_folder(folder, remote)
        # These come after the checkpoints, so that the logs are no older than those.
        for name in remote.loose:
            if local.hashes.get(name) != remote.hashes[name]:
                storage.write_bytes(self.folder / name, self.remote.read(name))

    def _repair(self, remote: Contents, local: Contents) -> None:
        """Fetch what a copy that is ahead of the bucket lacks, or holds in a damaged state."""
        for folder in remote.sealed:
            if not self._is_intact(folder, local):
                self._download_folder(folder, remote)
        for name in remote.loose:
            if name not in local.loose:
                storage.write_bytes(self.folder / name, self.remote.read(name))

    def _is_intact(self, folder: str, local: Contents) -> bool:
        if folder not in local.sealed:
            return False
        return not is_checkpoint(folder) or hashing.find_damage(self.folder / folder) is None

    def _download_folder(self, folder: str, remote: Contents) -> None:
        with storage.staged(self.folder / folder) as scratch:
            for name in remote.folders[folder]:
                self.remote.download_file(name, scratch / PurePosixPath(name).relative_to(folder))

    def _upload_folder(self, snapshot: Path, folder: str, local: Contents) -> None:
        seal = seal_of(folder)
        for name in local.folders[folder]:
            if name != seal:
                self.remote.upload_file(snapshot / name, name)
        self.remote.write(seal, (snapshot / seal).read_bytes())

    def _delete_folder(self, folder: str, remote: Contents) -> None:
        files = remote.folders.get(folder, [])
        seal_first = sorted(files, key=lambda name: name != seal_of(folder))
        self.remote.delete_folder(folder, seal_first)

    def _delete_pruned_folders(self, remote: Contents, local: Contents) -> None:
        """Delete from the bucket the checkpoints and scores that the run no longer has."""
        for folder in remote.folders:
            # A killed upload leaves an unsealed checkpoint. Other unsealed folders may be a user's.
            is_ours = folder in remote.sealed or is_checkpoint(folder)
            if is_ours and folder not in local.sealed:
                self._delete_folder(folder, remote)

    def _read_record(self) -> _SyncRecord:
        if not self._record_file.exists():
            return _SyncRecord()
        return _SyncRecord(**storage.read_json(self._record_file, _SyncRecord, "Delete it."))

    def _write_record(self, record: _SyncRecord) -> None:
        storage.write_json(self._record_file, asdict(record))
