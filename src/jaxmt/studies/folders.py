"""Which folder under `runs/` holds a variant's runs, and what it records of them."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from jaxmt.config import Config
from jaxmt.data.corpus import Corpus
from jaxmt.data.moved import shared_ending
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.runs.run import SEEN
from jaxmt.studies.identity import Identity, identify
from jaxmt.system import storage
from jaxmt.training.computation import Computation, changed
from jaxmt.training.starting import Start, start_of

log = logging.getLogger(__name__)

RECORD = "variant.json"


class Borrowed(BaseModel):
    """What a variant took from other runs, so that the study outlives them."""

    paths: list[str]
    settings: str
    params_sha256: str | None


class Trained(BaseModel):
    training: str
    computation: Computation
    borrowed: Borrowed | None = None


def _records(runs: Path) -> dict[Path, Trained]:
    paths = sorted(runs.glob(f"*/{RECORD}"))
    return {path.parent: Trained(**storage.read_json(path, Trained)) for path in paths}


def unrecorded_folder(runs: Path, name: str, identity: Identity) -> Path:
    """A new one, or the one that format 1 made. The same settings get a further one for each further training."""
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "variant"
    for version in count():
        suffix = storage.json_sha256([identity.whole, version])[:12] if version else identity.whole
        folder = min(runs.glob(f"*-{suffix}"), default=runs / f"{readable}-{suffix}")
        if not (folder / RECORD).exists():
            break
    return folder


def trained_folder(
    runs: Path, name: str, identity: Identity, computation: Callable[[], Computation], serves: Callable[[Path], bool]
) -> Path | None:
    """One whose runs have this training, by this code, and can give this variant's weights."""
    same = {folder: record for folder, record in _records(runs).items() if record.training == identity.training}
    reason = None
    for folder in sorted(same, key=lambda folder: not folder.name.endswith(identity.whole)):
        recorded = same[folder].computation
        if not (what := changed(recorded, computation())):
            if serves(folder):
                return folder
            reason = "the checkpoints that it needs were not kept", folder
        elif (libraries := recorded[what].libraries) == computation()[what].libraries:
            reason = f"its {what} computation has changed", folder
        else:
            reason = f"its source code and its libraries (then {libraries}) have both changed", folder
    if reason:
        log.warning(f"Variant '{name}' is trained anew, because {reason[0]}. The earlier runs are kept in {reason[1]}.")
    return None


def _lenders(config: Config) -> list[str]:
    return [path for path in (config.train.init_from, config.tokenizer.pinned) if path]


def record_training(
    folder: Path, config: Config, corpus: Corpus, start: Start, computation: Callable[[], Computation]
) -> None:
    if (folder / RECORD).exists():
        return
    borrowed = None
    if paths := _lenders(config):
        borrowed = Borrowed(
            paths=paths, settings=identify(config, corpus, None).training, params_sha256=start.params_sha256
        )
        storage.write_bytes(folder / tokenizer_file(config.tokenizer), start.tokenizer.data)
        if start.seen is not None:
            with storage.staged(folder / SEEN) as scratch, scratch.open("wb") as file:
                np.save(file, start.seen)
    record = Trained(training=identify(config, corpus, start).training, computation=computation(), borrowed=borrowed)
    storage.write_json(folder / RECORD, record.model_dump())


def start_in_study(runs: Path, config: Config, corpus: Corpus) -> Start:
    """From the runs that the config names or, if they are gone, from what the study recorded of them."""
    paths = [Path(path) for path in _lenders(config)]
    if not all(map(Path.exists, paths)):
        settings, known = identify(config, corpus, None).training, []
        for folder, record in _records(runs).items():
            if (each := record.borrowed) and each.settings == settings and len(each.paths) == len(paths):
                likeness = list(map(shared_ending, paths, map(Path, each.paths)))
                known += [(likeness, (folder / RECORD).stat().st_mtime, folder, each)] if all(likeness) else []
        if known:
            *_, folder, borrowed = max(known)
            tokenizer, seen = (
                load_tokenizer(config.tokenizer, (folder / tokenizer_file(config.tokenizer)).read_bytes()),
                None,
            )
            with suppress(FileNotFoundError):
                seen = np.load(folder / SEEN)
            return Start(tokenizer, params_sha256=borrowed.params_sha256, seen=seen)
    return start_of(config, corpus)
