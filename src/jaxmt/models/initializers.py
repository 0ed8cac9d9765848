"""How a recurrent model's weights start."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer, glorot_uniform, normal, orthogonal, zeros
from jaxtyping import Array


class Initializers(NamedTuple):
    embedding: Initializer
    kernel: Initializer
    recurrent: Initializer
    alignment: Initializer
    alignment_vector: Initializer


def _uniform(key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.1, 0.1)


BAHDANAU = Initializers(normal(0.01), normal(0.01), orthogonal(), normal(0.001), zeros)  # §B.1
GLOROT = Initializers(normal(0.1), glorot_uniform(), orthogonal(), glorot_uniform(), normal(0.1))
LUONG = Initializers(*[_uniform] * 5)
