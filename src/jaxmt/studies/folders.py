"""Which folder under `runs/` holds a variant's runs, and what it records of them."""

import logging
import re
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from jaxmt.migration.study_records import upgraded_records
from jaxmt.studies.parents import keep_borrowed
from jaxmt.studies.stored import RECORD, Trained, read_records
from jaxmt.studies.variants import Variant
from jaxmt.system import hashing, storage
from jaxmt.system.fingerprint import Fingerprints, first_changed

log = logging.getLogger(__name__)


class Folders:
    """The folders of a study's variants, each with the record of what it was trained with."""

    def __init__(self, runs: Path, variants: Sequence[Variant]) -> None:
        self.runs = runs
        records = upgraded_records(read_records(runs), variants)
        self.records = {folder: Trained(**record) for folder, record in records.items()}

    def new(self, variant: Variant) -> Path:
        """Return a folder with no record.

        The same settings get a further one for each further training.
        """
        readable = re.sub(r"[^a-z0-9]+", "-", variant.name.lower()).strip("-")[:40] or "variant"
        whole = variant.identity.whole
        for version in count():
            suffix = hashing.json_sha256([whole, version])[:12] if version else whole
            folder = min(self.runs.glob(f"*-{suffix}"), default=self.runs / f"{readable}-{suffix}")
            if folder not in self.records:
                break
        return folder

    def trained(
        self, variant: Variant, serves: Callable[[Path], bool], results_in: Callable[[Path], int]
    ) -> Path | None:
        """Return a folder whose runs have this training, by this code, and can give this variant's
        weights."""
        same = [
            folder
            for folder, record in self.records.items()
            if record.training == variant.identity.training
        ]
        same.sort(
            key=lambda folder: (
                -results_in(folder),
                not folder.name.endswith(variant.identity.whole),
            )
        )
        refusal = None
        for folder in same:
            reason = _change_of_code(self.records[folder].computation, variant.computation())
            if not reason and serves(folder):
                return folder
            refusal = (
                f"{reason or 'the checkpoints that it needs were not kept'}. "
                f"The earlier runs are kept in {folder}."
            )
        if refusal:
            log.warning(f"Variant '{variant.name}' is trained anew, because {refusal}")
        return None

    def record(self, folder: Path, variant: Variant) -> None:
        """Write what the folder is trained with, so that a later edit shows."""
        if folder not in self.records:
            borrowed = keep_borrowed(folder, variant.config, variant.corpus, variant.start)
            training = variant.identity.training
            self.records[folder] = Trained(
                training=training, computation=variant.computation(), borrowed=borrowed
            )
        path = folder / RECORD
        if (
            not path.exists()
            or Trained(**storage.read_json(path, Trained)).training != self.records[folder].training
        ):
            storage.write_json(path, self.records[folder].model_dump())


def _change_of_code(recorded: Fingerprints, now: Fingerprints) -> str | None:
    what = first_changed(recorded, now)
    if not what:
        return None
    if what == "batches":
        return "its tokenizer or its batch plan gives other batches"
    if recorded[what].libraries == now[what].libraries:
        return f"its {what} computation has changed"
    return f"its source code and its libraries (then {recorded[what].libraries}) have both changed"
