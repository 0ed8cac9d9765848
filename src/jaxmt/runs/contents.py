"""Lists a run's files and their hashes, so that a bucket and a working copy can be compared.

A bucket can't rename a folder. So one file in each checkpoint and test folder, its seal, shows
that the folder is complete. A folder without its seal counts as absent.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from jaxmt.runs.outputs import MANIFEST
from jaxmt.system import hashing

Hashes = dict[str, str]
"""Maps the names of files within the run to their SHA-256."""

_FOLDER_WITH_SEAL = re.compile(r"(checkpoints/[^/]+|earlier/[^/]+|tests/[^/]+|test)/")


def is_checkpoint(folder: str) -> bool:
    """Return whether a folder within the run is a checkpoint, and not a test set's results."""
    return folder.startswith("checkpoints/")


def seal_of(folder: str) -> str:
    """Return the name of the file that shows a folder to be complete."""
    return f"{folder}/{hashing.CHECKSUMS}" if is_checkpoint(folder) else f"{folder}/scores.json"


class Contents:
    """The files of a run, in the order in which they are written. Hidden files are left out.

    Args:
        names: The name of each file within the run.
        hash_file: Returns the hash of the file with a given name.

    Attributes:
        folders: The files of each folder that takes a seal. Checkpoints come first, then
            replaced scores, and then current ones.
        sealed: Those of the folders that have their seal.
        loose: The files outside those folders.
        hashes: The hashes that identify the whole run: of the loose files and the sealed folders.
    """

    def __init__(self, names: Iterable[str], hash_file: Callable[[str], str]) -> None:
        self.folders: dict[str, list[str]] = {}
        self.loose: list[str] = []
        for name in sorted(names, key=_writing_order):
            if _is_hidden(name):
                continue
            in_folder = _FOLDER_WITH_SEAL.match(name)
            if in_folder:
                self.folders.setdefault(in_folder[1], []).append(name)
            else:
                self.loose.append(name)
        self.sealed = [folder for folder, files in self.folders.items() if seal_of(folder) in files]

        identifying = list(self.loose)
        for folder in self.sealed:
            identifying += self._identifying_files(folder)
        self.hashes: Hashes = {name: hash_file(name) for name in identifying}

    @classmethod
    def of_folder(cls, folder: Path) -> "Contents":
        """List a run on this machine."""
        files = [path for path in folder.rglob("*") if path.is_file()]
        names = [path.relative_to(folder).as_posix() for path in files]
        return cls(names, lambda name: hashing.file_sha256(folder / name))

    def hashes_of(self, folder: str) -> Hashes:
        """Return the hashes that identify a sealed folder, or none if it is absent or unsealed."""
        names = self._identifying_files(folder) if folder in self.sealed else []
        return {name: self.hashes[name] for name in names}

    def _identifying_files(self, folder: str) -> list[str]:
        # A checkpoint's seal lists the hashes of its other files, which are large.
        return [seal_of(folder)] if is_checkpoint(folder) else self.folders[folder]


def _is_hidden(name: str) -> bool:
    """Return whether a part of the name starts with a dot, as `..` does too, or is empty."""
    return any(part.startswith(".") or not part for part in name.split("/"))


def _writing_order(name: str) -> tuple[bool, list[str]]:
    """Sort the manifest first, as it marks the place as a run's, and checkpoints by their steps."""
    parts = [part.zfill(12) if part.isdecimal() else part for part in name.split("/")]
    return name != MANIFEST, parts
