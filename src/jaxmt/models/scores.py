"""Attention scores as Flax modules, so that they can have weights of their own."""

from collections.abc import Callable

import flax.linen as nn
from jax.nn.initializers import Initializer

from jaxmt.kernels.linear import Linear, RecurrentLinear
from jaxmt.kernels.numerics import FLOAT32, Numerics
from jaxmt.models import attention
from jaxmt.models.attention import Keys, Queries, Scores
from jaxmt.models.sequences import Positions


class Score(nn.Module):
    """A measure of how well each key matches each query. A new score may subclass this.

    Attributes:
        query_size: The size of a query.
        hidden_size: The size of the score's hidden layer, if it has one.
        numerics: The precision of its matmuls.
        kernel_init: How its matrices start.
        vector_init: How its vectors start.
    """

    query_size: int
    hidden_size: int
    numerics: Numerics = FLOAT32
    kernel_init: Initializer = nn.initializers.glorot_uniform()
    vector_init: Initializer = nn.initializers.normal(0.1)

    def prepare(self, keys: Keys) -> Keys:
        """Do the work that needs no query, once for a sentence and not at every step.

        Args:
            keys: The keys as attention has them.

        Returns:
            The keys as `__call__` wants them.
        """
        return keys

    def __call__(self, queries: Queries, keys: Keys) -> Scores:
        """Score every key against every query.

        Args:
            queries: Vectors [..., queries, query_size].
            keys: The result of `prepare`.

        Returns:
            The scores [..., queries, keys].
        """
        raise NotImplementedError


class AdditiveScore(Score):
    """Bahdanau's alignment model, v_aᵀ tanh(W_a s + U_a h). It is Luong's `concat` too."""

    def setup(self) -> None:
        """Make W_a, U_a and v_a."""
        self.query = RecurrentLinear(self.hidden_size, self.numerics, False, self.kernel_init)
        self.key = Linear(self.hidden_size, self.numerics, False, self.kernel_init)
        self.v = self.param("v", self.vector_init, (self.hidden_size,))

    def prepare(self, keys: Keys) -> Keys:  # noqa: D102 (as in `Score`)
        return self.key(keys)

    def __call__(self, queries: Queries, keys: Keys) -> Scores:  # noqa: D102
        return attention.additive_scores(self.query(queries), keys, self.v)


def prepare_keys(score: nn.Module, keys: Keys) -> Keys:
    """Return the keys after the score's `prepare`. A score that is a plain module may have none."""
    if not hasattr(score, "prepare"):
        return keys
    return score.prepare(keys)


ScoreCaller = Callable[[nn.Module, Positions, Queries, Keys], Scores]
"""Calls a score module. `assembly/` has one that also hands a user's score the positions."""


def call_without_positions(
    score: nn.Module, positions: Positions, queries: Queries, keys: Keys
) -> Scores:
    """Call a score that depends on the queries and keys alone."""
    return score(queries, keys)
