"""Finds the folder under `runs/` that holds the runs of a training."""

import logging
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path

from jaxmt.migration.study_records import read_folder_records, upgraded_records
from jaxmt.studies.identity import short_hash
from jaxmt.studies.stored import RECORD, FolderRecord
from jaxmt.studies.variants import Variant
from jaxmt.system import storage
from jaxmt.system.fingerprint import Fingerprints, first_changed

log = logging.getLogger(__name__)


class Folders:
    """Holds a study's folders of runs, each with the record of what it is trained with.

    Code can't be part of a folder's hash, because another version of JAX traces the same code to
    other operations. So it is recorded, and the same settings get a further folder for other code.
    """

    def __init__(self, runs: Path) -> None:
        self.runs = runs
        self.stored = read_folder_records(runs)
        self.records = {path: FolderRecord(**x) for path, x in self.stored.items() if x}
        self._planned: dict[str, Path] = {}

    def find(self, name: str, variant: Variant, results_in: Callable[[Path], int | None]) -> Path:
        """Return the folder that has most results of this training by this code, or a new one.

        `results_in` counts them, and gives None if the folder has pruned weights that are needed.
        """
        for folder, upgraded in upgraded_records(self.stored, name, variant).items():
            # Of the variants that share a folder, any one may know its `first_key`.
            known = self.records.get(folder)
            if not (known and known.is_migrated and known.first_key):
                self.records[folder] = upgraded
        usable = {}
        refusal = None
        for folder, record in self.records.items():
            if record.training != variant.key:
                continue
            reason = _change_of_code(record.computation, variant.computation)
            results = None if reason else results_in(folder)
            if results is None:
                reason = reason or "the checkpoints that it needs were not kept"
                refusal = f"{reason}. The earlier runs are kept in {folder}."
            else:
                usable[folder] = results
        if usable:
            return max(usable, key=usable.__getitem__)
        if refusal:
            log.warning(f"Variant '{name}' is trained anew, because {refusal}")
        return self._planned.setdefault(variant.key, self.new(name, variant.key))

    def new(self, name: str, key: str) -> Path:
        """Return a folder without a record. It keeps its name if its variant is renamed."""
        readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "variant"
        for version in count():
            suffix = short_hash([key, version]) if version else key
            folder = min(self.runs.glob(f"*-{suffix}"), default=self.runs / f"{readable}-{suffix}")
            if folder not in self.records:
                break
        return folder

    def write_record(self, folder: Path, variant: Variant) -> None:
        """Write what a folder is trained with, so that a later edit shows."""
        if folder not in self.records:
            record = FolderRecord(training=variant.key, computation=variant.computation)
            self.records[folder] = record
        content = self.records[folder].model_dump()
        if self.stored.get(folder) != content:
            storage.write_json(folder / RECORD, content)
            self.stored[folder] = content


def _change_of_code(recorded: Fingerprints, now: Fingerprints) -> str | None:
    what = first_changed(recorded, now)
    if not what:
        return None
    if what == "batches":
        return "its tokenizer or its batch plan gives other batches"
    if recorded[what].libraries == now[what].libraries:
        return f"its {what} computation has changed"
    return f"its source code and its libraries (then {recorded[what].libraries}) have both changed"
