"""Coverage (Tu et al. 2016): attention that remembers which source words it has read."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmt.models.attention import Keys, Queries, Scores, Values, Weights
from jaxmt.models.sequences import Positions
from jaxmt.models.single_head import Attention

Coverage = Float[Array, "batch beams source"]


class CoverageAttention(Attention):
    """Attention whose keys also hold V_a c_ij, where c_ij = Σ_{k<i} α_kj is word j's coverage.

    With the additive score, that gives e_ij = v_aᵀ tanh(W_a s_{i-1} + U_a h_j + V_a c_ij).
    """

    def start(self, memory: Values, beams: int) -> Coverage:
        """Return no coverage, for each hypothesis."""
        batch, length, _ = memory.shape
        return jnp.zeros((batch, beams, length))

    def advance(self, state: Coverage, weights: Weights) -> Coverage:
        """Add a step's weights to the coverage."""
        return state + weights

    @nn.compact
    def scores(self, queries: Queries, keys: Keys, positions: Positions, state: Coverage) -> Scores:
        """Score each hypothesis's query against its own keys."""
        v = self.param("coverage", nn.initializers.normal(0.1), (keys.shape[-1],))
        covered = (state[..., None] * v).astype(keys.dtype)
        beam_keys = keys[:, None] + covered  # [batch, beams, source, size]
        # The beams become a batch axis, with one query each.
        beam_queries = queries[:, :, None]
        beam_positions = positions._replace(query_positions=positions.query_positions[..., None])
        return super().scores(beam_queries, beam_keys, beam_positions, None)[:, :, 0]
