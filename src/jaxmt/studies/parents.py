"""What a variant takes from other runs, also after those have been deleted."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from jaxmt.config import Config
from jaxmt.data.corpus import Corpus
from jaxmt.data.locate_data import shared_ending
from jaxmt.data.tags import Tags
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.lifecycle.warm_start import Start, start_of
from jaxmt.migration.study_folders import former_identity
from jaxmt.runs.run import SEEN
from jaxmt.studies.identity import identify
from jaxmt.studies.stored import RECORD, Borrowed, Trained, read_records
from jaxmt.system import storage


def _parent_paths(config: Config) -> list[str]:
    return [path for path in (config.train.parent_path, config.tokenizer.pinned) if path]


def keep_borrowed(folder: Path, config: Config, corpus: Corpus, start: Start) -> Borrowed | None:
    """Copy what the variant takes from other runs into its folder, and return a record of it."""
    paths = _parent_paths(config)
    if not paths:
        return None
    storage.write_bytes(folder / tokenizer_file(config.tokenizer), start.tokenizer.data)
    if start.seen is not None:
        with storage.staged(folder / SEEN) as scratch, scratch.open("wb") as file:
            np.save(file, start.seen)
    return Borrowed(
        paths=paths,
        settings=identify(config, corpus, None).training,
        params_sha256=start.params_sha256,
    )


def start_in_study(runs: Path, config: Config, corpus: Corpus) -> Start:
    """Start from the runs that the config names or, if they are gone, from what the study recorded
    of them."""
    paths = [Path(path) for path in _parent_paths(config)]
    if all(map(Path.exists, paths)):
        return start_of(config, corpus)
    settings = identify(config, corpus, None).training, former_identity(config, corpus)[1]
    known = []
    for folder, record in read_records(runs).items():
        borrowed = Trained(**record).borrowed if record else None
        if borrowed and borrowed.settings in settings and len(borrowed.paths) == len(paths):
            likeness = list(map(shared_ending, paths, map(Path, borrowed.paths)))
            if all(likeness):
                known.append((likeness, (folder / RECORD).stat().st_mtime, folder, borrowed))
    if not known:
        return start_of(config, corpus)
    *_, folder, borrowed = max(known)
    tokenizer = load_tokenizer(
        config.tokenizer, (folder / tokenizer_file(config.tokenizer)).read_bytes()
    )
    seen = None
    with suppress(FileNotFoundError):
        seen = np.load(folder / SEEN)
    return Start(
        tokenizer.with_tags(Tags.of(config.data)), params_sha256=borrowed.params_sha256, seen=seen
    )
