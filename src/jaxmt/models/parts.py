"""Parts from later papers. Each is what a user would write and register."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxmt.errors import JaxmtError
from jaxmt.models.dropout import Dropout
from jaxmt.models.layers import Linear
from jaxmt.models.sequences import Vectors

Bias = Float[Array, "batch heads queries keys"]


class GatedFeedForward(nn.Module):
    """Shazeer 2020: (activation(x W) ⊙ x V) W_2. With SiLU it is SwiGLU, and with GELU it is GeGLU."""

    width: int
    hidden_size: int
    activation: Callable[[Array], Array] = nn.silu
    activation_dropout: float = 0.0
    dense: Callable[..., nn.Module] = Linear

    @nn.compact
    def __call__(self, x: Vectors) -> Vectors:
        gate = self.activation(self.dense(self.hidden_size, name="gate")(x))
        hidden = gate * self.dense(self.hidden_size, name="expand")(x)
        return self.dense(self.width, name="contract")(Dropout(self.activation_dropout)(hidden))


class NoNorm(nn.Module):
    def __call__(self, x: Vectors) -> Vectors:
        return x


class RelativeBias(nn.Module):
    """Raffel et al. 2020 (T5): a learnt number for each head and distance. Far distances share buckets."""

    heads: int
    causal: bool
    buckets: int = 32
    max_distance: int = 128

    @nn.compact
    def __call__(
        self, query_positions: Int[Array, "batch 1 q 1"], key_positions: Int[Array, "batch 1 1 k"]
    ) -> Bias:
        ahead = (key_positions - query_positions)[:, 0]
        each_way = self.buckets if self.causal else self.buckets // 2
        exact, distances = each_way // 2, np.arange(self.max_distance + 1)
        if not 0 < exact < self.max_distance:
            raise JaxmtError(
                "T5's positions need at least 4 `buckets`, and a `max_distance` above half of them."
            )
        spread = (
            np.log(np.maximum(distances, exact) / exact)
            / np.log(self.max_distance / exact)
            * (each_way - exact)
        )
        bucket_of = np.where(
            distances < exact, distances, np.minimum(exact + spread + 1e-9, each_way - 1)
        ).astype(int)
        bucket = jnp.asarray(bucket_of)[jnp.minimum(jnp.abs(ahead), self.max_distance)]
        bucket += 0 if self.causal else each_way * (ahead > 0)
        table = self.param("table", nn.initializers.normal(0.02), (self.buckets, self.heads))
        return jnp.moveaxis(jnp.asarray(table)[bucket], -1, 1)


class LinearBias(nn.Module):
    """Press et al. 2022 (ALiBi): head h of H loses 2^(-8h/H) for each position of distance, in either direction."""

    heads: int

    def __call__(
        self, query_positions: Int[Array, "batch 1 q 1"], key_positions: Int[Array, "batch 1 1 k"]
    ) -> Bias:
        slopes = 2.0 ** (-8 * jnp.arange(1, self.heads + 1) / self.heads)
        return -slopes[:, None, None] * jnp.abs(key_positions - query_positions)
