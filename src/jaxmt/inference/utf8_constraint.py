"""The constraint that makes every translation text: not blank, valid UTF-8, no control characters.

A subword model can write any byte, and a half-trained one does. The automaton's state is the bytes
of an unfinished character, and whether anything visible has been written.
"""

import codecs
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from jaxmt.data.text import CONTROL, has_text
from jaxmt.decoding.constraint import FORBIDDEN, START, Constraint
from jaxmt.errors import JaxmtError
from jaxmt.tokens import EOS

END = b""
"""The bytes that stand for the end token. None stands for a token that is never written."""


class TextState(NamedTuple):
    """All that matters about the text so far."""

    unfinished: bytes = b""
    is_visible: bool = False


class Utf8Constraint(Constraint):
    """Allows only those token sequences that are text.

    Args:
        token_bytes: What each token writes, or None if it may not be written.
    """

    def __init__(self, token_bytes: Sequence[bytes | None]) -> None:
        kind_of: dict[bytes | None, int] = {None: 0, END: 1}
        kinds = np.empty(len(token_bytes), np.int32)
        for token, text in enumerate(token_bytes):
            kinds[token] = kind_of.setdefault(_representative(text), len(kind_of))
        kinds[EOS] = kind_of[END]
        super().__init__(kinds, _transitions(list(kind_of)))

        rule_for_one_word = self.rules[1, START]
        if not self.allowed[rule_for_one_word].any():
            raise JaxmtError(
                "This vocabulary has no word to write. Allow unknown words, or use a larger one."
            )


constraint_of = cache(Utf8Constraint)
"""Returns one object for each vocabulary, since compiled programs are cached by it."""


def _representative(text: bytes | None) -> bytes | None:
    """Return the simplest token that the constraint treats as it does this one."""
    if text is None:
        return None
    if len(text) == 1 and not text.isascii():  # It is a piece of a character.
        return text
    if CONTROL.search(text.decode()):
        return None
    return b"a" if has_text(text.decode()) else b" "


def _transitions(kinds: list[bytes | None]) -> np.ndarray:
    """Return the next state's number for each state and kind."""
    states = [TextState()]
    rows = []
    for state in states:  # The list grows until every state that can be reached is in it.
        row = []
        for text in kinds:
            following = _after(state, text)
            if following is not None and following not in states:
                states.append(following)
            row.append(FORBIDDEN if following is None else states.index(following))
        rows.append(row)
    return np.array(rows, np.int32)


def _after(state: TextState, text: bytes | None) -> TextState | None:
    """Return the state after a token, or None if the token may not follow."""
    if text is None:
        return None
    if text == END:
        return state if state.is_visible and not state.unfinished else None
    pending = state.unfinished + text
    try:
        written, used = codecs.utf_8_decode(pending, "strict", False)
    except UnicodeDecodeError:
        return None
    unfinished = pending[used:]
    # The decoder would object to a surrogate only at its last byte.
    begins_surrogate = b"\xed\xa0" <= unfinished <= b"\xed\xbf"
    if CONTROL.search(written) or begins_surrogate:
        return None
    return TextState(_simplest(unfinished), state.is_visible or has_text(written))


@cache
def _simplest(unfinished: bytes) -> bytes:
    """Merge the beginnings of ordinary characters, of which only the missing length matters."""
    if not unfinished or unfinished in _special_beginnings():
        return unfinished
    first = unfinished[0]
    length = 2 + (first >= 0xE0) + (first >= 0xF0)
    by_missing_bytes = {1: b"\xc3", 2: b"\xe4", 3: b"\xf1"}
    return by_missing_bytes[length - len(unfinished)]


@cache
def _special_beginnings() -> set[bytes]:
    """Return the beginnings that can lead to an invalid, control or invisible character."""
    beginnings = {b"\xe0", b"\xed", b"\xf0", b"\xf4"}  # Not every continuation of these is valid.
    for code in chain(range(0x80, 0xD800), range(0xE000, 0x10000), range(0xE0000, 0xE0200)):
        character = chr(code)
        if CONTROL.match(character) or not has_text(character):
            encoded = character.encode()
            beginnings.update(encoded[:end] for end in range(1, len(encoded)))
    return beginnings
