"""The attention of the recurrent models: one head, whose keys and values are the annotations."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jaxmt.models import attention
from jaxmt.models.attention import Context, Keys, Mask, Queries, Scores, Values, Weights, WeightsFn
from jaxmt.models.scores import ScoreCaller, call_without_positions, prepare_keys
from jaxmt.models.sequences import Positions


class Attention(nn.Module):
    """Bahdanau's attention: score the memory against a query, and return its weighted average.

    A subclass may carry a state from one target word to the next. It then overrides `start` and
    `advance`, and reads the state in `scores`. coverage.py is an example.

    Attributes:
        score: The module that scores a query against the keys.
        weights_fn: The step from scores to weights.
        call_score: Maps `(score, positions, queries, keys)` to the scores. It exists because some
            scores take the positions, and others don't.
    """

    score: nn.Module
    weights_fn: WeightsFn = attention.masked_softmax
    call_score: ScoreCaller = call_without_positions

    def __call__(
        self,
        queries: Queries,
        memory: Values,
        mask: Mask | None = None,
        keys: Keys | None = None,
        position: Array | int = 0,
        state: PyTree = None,
    ) -> tuple[Context, Weights]:
        """Attend from the queries to the memory.

        Args:
            queries: The decoder's states, one for each hypothesis of a sentence.
            memory: The annotations h_j.
            mask: True at the source words that are not padding.
            keys: `prepare(memory)`, from a caller that attends many times.
            position: The number of the target word, from 0. It broadcasts to the scores.
            state: What `start` or `advance` returned last.

        Returns:
            The context c_i and the weights α_i of each query.
        """
        shape = jnp.broadcast_shapes((1, 1), jnp.shape(position))
        positions = Positions(jnp.full(shape, position), jnp.arange(memory.shape[-2])[None])
        if keys is None:
            keys = self.prepare(memory)
        scores = self.scores(queries, keys, positions, state)
        return self.weigh(scores, queries, memory, mask, position)

    def prepare(self, memory: Values) -> Keys:
        """Compute the keys, which are the same at every step.

        Args:
            memory: The annotations h_j.

        Returns:
            The keys, such as U_a h_j.
        """
        return prepare_keys(self.score, memory)

    def scores(self, queries: Queries, keys: Keys, positions: Positions, state: PyTree) -> Scores:
        """Score the keys against each query.

        Args:
            queries: As in `__call__`.
            keys: The result of `prepare`.
            positions: Where the target word and the source words stand.
            state: As in `__call__`.

        Returns:
            The scores e_ij.
        """
        return self.call_score(self.score, positions, queries, keys)

    def weigh(
        self,
        scores: Scores,
        queries: Queries,
        memory: Values,
        mask: Mask | None,
        position: Array | int,
    ) -> tuple[Context, Weights]:
        """Turn the scores into weights, and average the memory. Local attention overrides this.

        Args:
            scores: The result of `scores`.
            queries: As in `__call__`.
            memory: As in `__call__`.
            mask: As in `__call__`.
            position: As in `__call__`.

        Returns:
            The context and the weights.
        """
        return attention.attend(scores, memory, mask, self.weights_fn)

    def start(self, memory: Float[Array, "batch source size"], beams: int) -> PyTree:
        """Make the state before the first target word.

        Args:
            memory: The annotations h_j.
            beams: The number of hypotheses for each sentence.

        Returns:
            Arrays [batch, beams, ...], or None for attention without a state.
        """
        return None

    def advance(self, state: PyTree, weights: Weights) -> PyTree:
        """Update the state after a target word.

        Args:
            state: The state before that word.
            weights: That word's weights α_i.

        Returns:
            The next state, in the same shapes.
        """
        return state
