"""Packs several pairs into each row, so that few positions are padding."""

from dataclasses import dataclass

import numpy as np

from jaxmt.data.batches import NO_PAIR

OPEN_ROWS = 64
"""At most this many rows can still take a pair. More would pack tighter, but take longer."""


@dataclass(slots=True, eq=False)
class _OpenRow:
    """Tracks a row that is being filled: its number, its free positions and its pairs so far."""

    number: int
    source_room: int
    target_room: int
    pairs: int = 0


def pack(
    source_lengths: np.ndarray, target_lengths: np.ndarray, source_room: int, target_room: int
) -> np.ndarray:
    """Pack pairs of these lengths into rows with this much room, and return them as [row, slot].

    This is first-fit packing. Pairs come in a fixed random order, and each goes to the oldest open
    row that has room on both sides. An empty slot holds `NO_PAIR`.
    """
    order = np.random.default_rng(0).permutation(len(source_lengths)).astype(np.int32)
    row_numbers = np.empty_like(order)
    slots = np.empty_like(order)
    open_rows: list[_OpenRow] = []
    row_count = 0
    # A memoryview yields Python ints, which are faster here than NumPy's, and needs no list.
    lengths = zip(source_lengths[order].data, target_lengths[order].data, strict=True)
    for place, (source_length, target_length) in enumerate(lengths):
        for row in open_rows:
            if target_length <= row.target_room and source_length <= row.source_room:
                break
        else:
            if len(open_rows) == OPEN_ROWS:
                _close_fullest(open_rows)
            row = _OpenRow(row_count, source_room, target_room)
            open_rows.append(row)
            row_count += 1
        row_numbers[place] = row.number
        slots[place] = row.pairs
        row.source_room -= source_length
        row.target_room -= target_length
        row.pairs += 1
    packed = np.full((row_count, slots.max() + 1), NO_PAIR, np.int32)
    packed[row_numbers, slots] = order
    return packed


def _close_fullest(open_rows: list[_OpenRow]) -> None:
    """Remove the row with the least target room. Ties go by source room, and then by age."""
    # This loop is faster than `min` with a key, and it runs once for every row.
    fullest = open_rows[0]
    for row in open_rows:
        if row.target_room > fullest.target_room:
            continue
        if row.target_room < fullest.target_room or row.source_room < fullest.source_room:
            fullest = row
    open_rows.remove(fullest)


def pack_by_rate(
    source_lengths: np.ndarray,
    target_lengths: np.ndarray,
    rates: np.ndarray,
    source_room: int,
    target_room: int,
) -> np.ndarray:
    """Pack as `pack` does, but so that all pairs of a row have the same sampling rate."""
    groups = []
    for rate in np.unique(rates):
        members = np.flatnonzero(rates == rate).astype(np.int32)
        rows = pack(source_lengths[members], target_lengths[members], source_room, target_room)
        groups.append(np.where(rows == NO_PAIR, NO_PAIR, members[rows]))

    slots = max(rows.shape[1] for rows in groups)
    widened = []
    for rows in groups:
        missing_slots = slots - rows.shape[1]
        widened.append(np.pad(rows, ((0, 0), (0, missing_slots)), constant_values=NO_PAIR))
    return np.concatenate(widened)
