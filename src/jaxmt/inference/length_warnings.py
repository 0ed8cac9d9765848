"""Warns of lines that are too long for the model, which may lose or repeat parts of them."""

import logging
from collections.abc import Sequence

from jaxmt.errors import listed
from jaxmt.inference.results import Translation
from jaxmt.models.base import Seq2Seq
from jaxmt.models.decoder_only import DecoderOnly

log = logging.getLogger(__name__)

MAX_LENGTH_FACTOR = 1.5
"""A source gets a warning if it is over this many times as long as the longest in training."""


def warn_of_long_lines(
    lines: dict[int, list[int]],
    sentences: dict[int, list[list[int]]],
    n_best_lists: dict[int, list[Translation]],
    models: Sequence[Seq2Seq],
    longest_source: int,
) -> None:
    """Name the lines that are far longer than those of training, or past the learned positions.

    Args:
        lines: The ids of each whole line, by its number.
        sentences: The ids of each sentence, for the lines that have several.
        n_best_lists: The translations of each line.
        models: The models that translated them.
        longest_source: The number of tokens in the longest training source.
    """
    learned = [model for model in models if getattr(model, "positions", None) == "learned"]
    table_size = min((model.learned_positions for model in learned), default=None)
    shares_positions = any(isinstance(model, DecoderOnly) for model in learned)
    longer_than_training = []
    longer_than_table = []
    for number, ids in lines.items():
        best = n_best_lists[number][0]
        source_length = len(ids)
        target_length = len(best.ids)
        if best.parts:  # The model saw only one sentence at a time.
            source_length = max(map(len, sentences[number]))
            target_length //= len(best.parts)

        if source_length > MAX_LENGTH_FACTOR * longest_source:
            longer_than_training.append(number)
        positions = max(source_length, target_length)
        if shares_positions:  # The target's positions go on from the source's.
            positions = source_length + target_length
        if table_size is not None and positions > table_size:
            longer_than_table.append(number)

    _warn(
        longer_than_training,
        f"far longer than the {longest_source} tokens that the model was trained on",
    )
    _warn(longer_than_table, f"longer than the model's {table_size} learned positions")


def _warn(line_numbers: list[int], problem: str) -> None:
    if not line_numbers:
        return
    numbers = listed([str(number) for number in line_numbers])
    subject = f"Lines {numbers} are" if len(line_numbers) > 1 else f"Line {numbers} is"
    log.warning(
        f"{subject} {problem}, so parts may be lost or repeated. Give one sentence on each line."
    )
