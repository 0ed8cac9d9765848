"""Keeps what a variant takes from other runs, so that the study outlives those runs."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxmt.config import Config
from jaxmt.data.corpus import Corpus
from jaxmt.data.tags import Tags
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.lifecycle.warm_start import Start
from jaxmt.migration.study_folders import formerly_borrowed
from jaxmt.runs.run import SEEN
from jaxmt.studies.identity import short_hash, training_key
from jaxmt.studies.results import Stored
from jaxmt.studies.variants import Variant
from jaxmt.system import storage

PARENTS = "parents"


class Borrowed(Stored):
    """This record lies beside copies of a parent's tokenizer and of its sentences' hashes."""

    params_sha256: str | None
    tags: Tags


def borrowed_paths(config: Config) -> list[str]:
    """Return the paths in `train.init_from` and `tokenizer.pinned`."""
    return [path for path in (config.train.parent_path, config.tokenizer.pinned) if path]


def keep_start(study: Path, variant: Variant) -> None:
    """Copy what a variant starts from into the study, in place of what those paths held before."""
    config = variant.config
    if not borrowed_paths(config):
        return
    start = variant.start
    record = Borrowed(params_sha256=start.params_sha256, tags=start.tokenizer.tags)
    for folder in _folders(study, config, variant.corpus, variant.needs):
        storage.write_bytes(folder / tokenizer_file(config.tokenizer), start.tokenizer.data)
        if start.seen is None:
            storage.remove(folder / SEEN)
        else:
            with storage.staged(folder / SEEN) as scratch, scratch.open("wb") as file:
                np.save(file, start.seen)
        storage.write_json(folder / "start.json", record.model_dump(mode="json"))


def kept_start(study: Path, config: Config, corpus: Corpus, needs: Sequence[str]) -> Start | None:
    """Return the start that `keep_start` has kept for these settings and paths, if any."""
    for folder in _folders(study, config, corpus, needs):
        if (folder / "start.json").exists():
            record = Borrowed(**storage.read_json(folder / "start.json", Borrowed))
            return _load_start(folder, config, record)
    former = formerly_borrowed(study / "runs", config, corpus, borrowed_paths(config))
    if former is None:
        return None
    folder, params_sha256 = former
    record = Borrowed(params_sha256=params_sha256, tags=Tags.of(config.data))
    return _load_start(folder, config, record)


def _folders(study: Path, config: Config, corpus: Corpus, needs: Sequence[str]) -> list[Path]:
    """Return where a start is kept: by its absolute paths, and by those from the study's folder.

    It is then found whether the study is moved alone, or with its parents. A parent that is one of
    the study's own jobs is known by its hash among `needs`, and not by a path.
    """
    settings = training_key(config, corpus, None, needs)
    absolute = [x for x in borrowed_paths(config) if not (needs and Path(x).is_relative_to(study))]
    relative = [os.path.relpath(path, study) for path in absolute]
    keys = dict.fromkeys(short_hash([settings, paths]) for paths in (absolute, relative))
    return [study / PARENTS / key for key in keys]


def _load_start(folder: Path, config: Config, record: Borrowed) -> Start:
    content = (folder / tokenizer_file(config.tokenizer)).read_bytes()
    tokenizer = load_tokenizer(config.tokenizer, content).with_tags(record.tags)
    seen = np.load(folder / SEEN) if (folder / SEEN).exists() else None
    return Start(tokenizer, params_sha256=record.params_sha256, seen=seen)
