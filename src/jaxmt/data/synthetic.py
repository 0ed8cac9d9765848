"""Reads the training sources of which one side is `translated_by` a model, the teacher."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np

from jaxmt.config.data import DataConfig, Encodings, Source
from jaxmt.config.teachers import TranslatedBy
from jaxmt.data.files import decode_lines, open_bytes
from jaxmt.data.text import Pair
from jaxmt.errors import JaxmtError

SEEN_FILE = "seen.npy"
"""Beside the translations, this holds the hashes of the sentences that their teacher has seen."""


def with_teachers_seen(seen: np.ndarray | None, config: DataConfig) -> np.ndarray | None:
    """Add the hashes of all that a config's teachers have seen, or return None if unknown."""
    for teacher in config.teachers:
        assert teacher.file
        path = Path(teacher.file).with_name(SEEN_FILE)
        if seen is None or not path.is_file():
            return None
        seen = np.union1d(seen, np.load(path))
    return seen


def given_side(origin: Source) -> Source:
    """Return a source that has the text for the teacher on both its sides."""
    side = "target" if isinstance(origin.source, TranslatedBy) else "source"
    given = getattr(origin, side)
    encoding = getattr(origin.encoding, side)
    encodings = Encodings(source=encoding, target=encoding)
    return origin.model_copy(update={"source": given, "target": given, "encoding": encodings})


def pairs(origin: Source, given_lines: Iterable[str]) -> Iterator[Pair]:
    """Yield each given line with its translation, in the order of the source's sides.

    Raises:
        JaxmtError: The translations have not been written, or are of another number of lines.
    """
    assert origin.translated
    file = origin.translated.file
    if file is None:
        raise JaxmtError(
            "A source of data.train is translated_by a model, and that text has not been written "
            "yet. `jaxmt train` and `jaxmt study` write it."
        )
    is_back_translation = isinstance(origin.source, TranslatedBy)
    with open_bytes(file) as binary:
        for given, translation in zip_longest(given_lines, decode_lines(binary, file, "utf-8")):
            if given is None or translation is None:
                raise JaxmtError(
                    f"{file} does not have one line for each line that its teacher was to "
                    "translate. Restore the text that was translated, or train into a new folder."
                )
            yield (translation, given) if is_back_translation else (given, translation)
