"""Which sentences a run has been trained on, through the runs that it started from too."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from jaxmt.data.corpus import open_corpus, sentence_hashes
from jaxmt.errors import JaxmtError
from jaxmt.runs.outputs import is_run
from jaxmt.runs.run import SEEN, Run


def parent_of(init_from: str) -> tuple[Run, str]:
    """The run, and which of its weights are meant: the final ones, or one checkpoint's."""
    path = Path(init_from)
    is_checkpoint = path.parent.name == "checkpoints" and is_run(path.parent.parent)
    return (Run(path.parent.parent), path.name) if is_checkpoint else (Run(path), "final")


def trained_sentences(run: Run) -> np.ndarray | None:
    """Their hashes, or None if they can't be known: it is imported, or of format 1 with its data gone."""
    if run.manifest.imported:
        return None
    with suppress(OSError, ValueError, EOFError):
        return np.load(run.folder / SEEN)
    with suppress(JaxmtError):
        corpus, init_from = open_corpus(run.config.data), run.config.train.init_from
        inherited = trained_sentences(parent_of(init_from)[0]) if init_from else np.empty(0, np.uint64)
        if corpus.sha256["train"] == run.manifest.data_sha256["train"] and inherited is not None:
            return np.union1d(inherited, sentence_hashes(corpus.examples()))
    return None
