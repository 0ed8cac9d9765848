"""A rule for which tokens may come next, as a small automaton that search can run in JAX."""

from functools import cache

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxmt.tokens import EOS, PAD

START = 0
"""The automaton's state before the first token."""
FORBIDDEN = -1
LOOKAHEAD = 4
"""No state may be more tokens than this away from one in which the translation can end."""


class Constraint:
    """An automaton over tokens, which also makes every hypothesis end within its length limit.

    Tokens that behave alike have one *kind*. A *rule* is a set of allowed kinds, so that
    `allowed[rule, kinds[token]]` says whether a token may come next.

    Args:
        kinds: The kind of each token id. The end token has a kind to itself.
        transitions: For each state and kind, the next state, or `FORBIDDEN`.
    """

    def __init__(self, kinds: np.ndarray, transitions: np.ndarray) -> None:
        self.kinds = kinds
        self.transitions = transitions

        # tables[n] has the kinds that each state allows when n more tokens may precede the end.
        is_possible = transitions != FORBIDDEN
        ends = is_possible & (np.arange(transitions.shape[1]) == kinds[EOS])
        tables = [ends]
        for _ in range(LOOKAHEAD):
            can_end_in_time = tables[-1].any(axis=1)
            tables.append(ends | (is_possible & can_end_in_time[transitions]))
        self.allowed, rules = np.unique(np.concatenate(tables), axis=0, return_inverse=True)
        self.rules = rules.reshape(len(tables), len(transitions))

    def rule(self, states: Int[Array, "..."], room: Int[Array, "..."]) -> Int[Array, "..."]:
        """Return each hypothesis's rule, when `room` more tokens may precede the end token."""
        return jnp.asarray(self.rules)[jnp.clip(room, 0, LOOKAHEAD), states]

    def advance(self, states: Int[Array, "..."], tokens: Int[Array, "..."]) -> Int[Array, "..."]:
        """Return the states after these tokens. A hypothesis that is dead gets any valid state."""
        kinds = jnp.asarray(self.kinds)[tokens]
        return jnp.maximum(jnp.asarray(self.transitions)[states, kinds], 0)


@cache
def anything_but_padding(vocab_size: int) -> Constraint:
    """Return the constraint for a vocabulary of which nothing is known but the reserved ids."""
    word, end, padding = range(3)
    kinds = np.full(vocab_size, word, np.int32)
    kinds[EOS] = end
    kinds[PAD] = padding
    return Constraint(kinds, np.array([[START, START, FORBIDDEN]], np.int32))
