"""Which tokens may come next, so that every translation is text: not blank, valid UTF-8, with no control characters.

A subword model can write any byte, and a half-trained one does. The rules are a small automaton over tokens.
Its state is the bytes of an unfinished character, and whether anything visible has been written.
"""

import codecs
from collections.abc import Sequence
from functools import cache

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxmt.data.text import CONTROL, has_text
from jaxmt.errors import JaxmtError
from jaxmt.tokens import EOS

State = tuple[bytes, bool]

START = 0
LOOKAHEAD = 4
"""No state is more tokens than this from one in which the translation may end."""


class Utf8Constraint:
    """`allowed[rule, kinds[token]]` says whether a token may follow. Tokens of one kind behave alike."""

    def __init__(self, spellings: Sequence[bytes | None]) -> None:
        examples = {None: 0, b"": 1}  # never written, and the end token
        self.kinds = np.array(
            [examples.setdefault(_example(text), len(examples)) for text in spellings], np.int32
        )
        self.kinds[EOS] = examples[b""]

        states, rows = [(b"", False)], []
        for state in states:  # grows until every state is known
            following = [_after(state, text) for text in examples]
            states += [new for new in dict.fromkeys(following) if new and new not in states]
            rows.append([states.index(new) if new else -1 for new in following])
        self.following = np.array(rows, np.int32)

        # With n tokens left before the end token is forced, a token must lead to a state that can end in n - 1.
        ends = (self.following >= 0) & (np.arange(len(examples)) == examples[b""])
        tables = [ends]
        for _ in range(LOOKAHEAD):
            tables.append(ends | ((self.following >= 0) & tables[-1].any(axis=1)[self.following]))
        if not tables[1][START].any():
            raise JaxmtError(
                "This vocabulary has no word to write. Allow unknown words, or use a larger one."
            )
        self.allowed, rules = np.unique(np.concatenate(tables), axis=0, return_inverse=True)
        self._rules = rules.reshape(len(tables), len(states))

    def rule(self, states: Int[Array, "..."], room: Int[Array, "..."]) -> Int[Array, "..."]:
        """`room` is how many tokens may still come before the end token."""
        return jnp.asarray(self._rules)[jnp.clip(room, 0, LOOKAHEAD), states]

    def advance(self, states: Int[Array, "..."], tokens: Int[Array, "..."]) -> Int[Array, "..."]:
        return jnp.maximum(jnp.asarray(self.following)[states, jnp.asarray(self.kinds)[tokens]], 0)


constraint_of = cache(Utf8Constraint)
"""One object for each vocabulary, since compiled programs are kept by it."""


def _example(text: bytes | None) -> bytes | None:
    """A token that behaves as this one does."""
    if text is None or (len(text) == 1 and not text.isascii()):
        return text
    return None if CONTROL.search(text.decode()) else b"a" if has_text(text.decode()) else b" "


def _after(state: State, text: bytes | None) -> State | None:
    """None if `text` may not follow. The empty text is the end token."""
    unfinished, visible = state
    if not text:
        return state if text is not None and visible and not unfinished else None
    try:
        written, used = codecs.utf_8_decode(unfinished + text, "strict", False)
    except UnicodeDecodeError:
        return None
    # The decoder objects to a surrogate only at its last byte.
    if CONTROL.search(written) or b"\xed\xa0" <= (unfinished + text)[used:] <= b"\xed\xbf":
        return None
    return _simplest((unfinished + text)[used:]), visible or has_text(written)


@cache
def _simplest(unfinished: bytes) -> bytes:
    """Most beginnings of a character lead to ordinary ones only, so all that matters is how many bytes are missing."""
    if not unfinished or unfinished in _special_beginnings():
        return unfinished
    missing = 2 + (unfinished[0] >= 0xE0) + (unfinished[0] >= 0xF0) - len(unfinished)
    return {1: b"\xc3", 2: b"\xe4", 3: b"\xf1"}[missing]


@cache
def _special_beginnings() -> set[bytes]:
    characters = map(chr, (*range(0x80, 0xD800), *range(0xE000, 0x10000), *range(0xE0000, 0xE0200)))
    special = [each.encode() for each in characters if CONTROL.match(each) or not has_text(each)]
    restricted = {b"\xe0", b"\xed", b"\xf0", b"\xf4"}  # not every continuation of these is valid
    return {text[:end] for text in special for end in range(1, len(text))} | restricted
