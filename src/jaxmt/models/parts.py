"""Transformer parts from later papers. Each is what a user would write and register."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxmt.errors import JaxmtError
from jaxmt.kernels.linear import Linear
from jaxmt.models.dropout import Dropout
from jaxmt.models.sequences import Vectors

QueryPositions = Int[Array, "batch 1 queries 1"]
KeyPositions = Int[Array, "batch 1 1 keys"]
Bias = Float[Array, "batch heads queries keys"]


class GatedFeedForward(nn.Module):
    """The gated network of Shazeer 2020. With SiLU it is SwiGLU, and with GELU it is GeGLU."""

    width: int
    hidden_size: int
    activation: Callable[[Array], Array] = nn.silu
    activation_dropout: float = 0.0
    dense: Callable[..., nn.Module] = Linear

    @nn.compact
    def __call__(self, x: Vectors) -> Vectors:
        """Return (activation(x W) ⊙ x V) W_2."""
        gate = self.activation(self.dense(self.hidden_size, name="gate")(x))
        hidden = gate * self.dense(self.hidden_size, name="expand")(x)
        hidden = Dropout(self.activation_dropout)(hidden)
        return self.dense(self.width, name="contract")(hidden)


class NoNorm(nn.Module):
    """What stands in a norm's place with `normalization: none`."""

    def __call__(self, x: Vectors) -> Vectors:
        """Return `x`."""
        return x


class RelativeBias(nn.Module):
    """T5's positions (Raffel et al. 2020): a learnt number for each head and distance.

    Near distances have a bucket each. Far ones share buckets, which widen logarithmically.
    """

    heads: int
    causal: bool
    """If False, keys ahead of the query get half of the buckets, and keys behind it the rest."""
    buckets: int = 32
    max_distance: int = 128

    @nn.compact
    def __call__(self, query_positions: QueryPositions, key_positions: KeyPositions) -> Bias:
        """Look up each head's number for the distance from each query to each key."""
        ahead = (key_positions - query_positions)[:, 0]
        each_way = self.buckets if self.causal else self.buckets // 2
        bucket_of = jnp.asarray(_distance_buckets(each_way, self.max_distance))
        bucket = bucket_of[jnp.minimum(jnp.abs(ahead), self.max_distance)]
        bucket += 0 if self.causal else each_way * (ahead > 0)
        table = self.param("table", nn.initializers.normal(0.02), (self.buckets, self.heads))
        return jnp.moveaxis(jnp.asarray(table)[bucket], -1, 1)


def _distance_buckets(buckets: int, max_distance: int) -> np.ndarray:
    """Return T5's bucket for each distance from 0 to `max_distance`."""
    exact = buckets // 2
    if not 0 < exact < max_distance:
        raise JaxmtError(
            "T5's positions need at least 4 `buckets`, and a `max_distance` above half of them."
        )
    distances = np.arange(max_distance + 1)
    share = np.log(np.maximum(distances, exact) / exact) / np.log(max_distance / exact)
    # The small term keeps a whole number from being rounded down to the one below.
    far = np.minimum(exact + share * (buckets - exact) + 1e-9, buckets - 1)
    return np.where(distances < exact, distances, far).astype(int)


class LinearBias(nn.Module):
    """ALiBi (Press et al. 2022): a penalty that grows with distance, in either direction."""

    heads: int

    def __call__(self, query_positions: QueryPositions, key_positions: KeyPositions) -> Bias:
        """Return -2^(-8h/H) times the distance, for head h of H."""
        slopes = 2.0 ** (-8 * jnp.arange(1, self.heads + 1) / self.heads)
        return -slopes[:, None, None] * jnp.abs(key_positions - query_positions)
