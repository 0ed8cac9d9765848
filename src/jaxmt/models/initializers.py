"""How a recurrent model's weights start."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer, glorot_uniform, normal, orthogonal, zeros
from jaxtyping import Array


class Initializers(NamedTuple):
    """An initializer for each kind of weight."""

    embedding: Initializer
    kernel: Initializer
    """For every matrix that has no other entry here."""
    recurrent: Initializer
    """For each square matrix that multiplies a unit's previous state."""
    alignment: Initializer
    """For W_a and U_a."""
    alignment_vector: Initializer
    """For v_a."""


def _uniform(
    key: Array, shape: Sequence[int], dtype: Any = jnp.float32, out_sharding: object = None
) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.1, 0.1)


BAHDANAU = Initializers(
    embedding=normal(0.01),
    kernel=normal(0.01),
    recurrent=orthogonal(),
    alignment=normal(0.001),
    alignment_vector=zeros,
)
"""Those of Bahdanau's §B.1."""

GLOROT = Initializers(
    embedding=normal(0.1),
    kernel=glorot_uniform(),
    recurrent=orthogonal(),
    alignment=glorot_uniform(),
    alignment_vector=normal(0.1),
)
"""Larger weights, which learn far faster with Adam."""

LUONG = Initializers(_uniform, _uniform, _uniform, _uniform, _uniform)
"""All weights uniform between -0.1 and 0.1."""
