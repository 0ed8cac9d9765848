"""Dropout of features, and of whole layers.

An explicit `deterministic` is obeyed. Without one, dropout is on exactly when `apply` was given a
"dropout" key in `rngs`.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxmt.kernels.flax_dropout import is_on


class Dropout(nn.Dropout):
    """Flax's dropout, with no need for a `deterministic`: a "dropout" key turns it on."""

    def __call__(
        self,
        inputs: Array,
        deterministic: bool | None = None,
        rng: Array | None = None,
        step: Array | None = None,
    ) -> Array:
        """Drop features at random, and scale up the others.

        Args:
            inputs: The features.
            deterministic: True turns dropout off, and False requires it to be on.
            rng: A key to use in place of the pass's "dropout" key.
            step: Within a recurrence, the step's number. Training derives the mask from it.

        Returns:
            The features after dropout.

        Raises:
            JaxmtError: If `deterministic` is False and there is no key.
        """
        if not is_on(self, deterministic, rng):
            return inputs
        # Flax wants the flag from the field or from the call, and never from both.
        flag = False if self.deterministic is None else None
        return super().__call__(inputs, deterministic=flag, rng=rng)


def layer_drop(model: nn.Module, rate: float, before: Array, after: Array) -> Array:
    """Return a layer's output, or in training, with the probability `rate`, its input.

    This is LayerDrop (Fan et al. 2020). There is one draw for the whole batch.
    """
    if not rate or not model.has_rng("dropout"):
        return after
    is_skipped = jax.random.bernoulli(model.make_rng("dropout"), rate)
    return jnp.where(is_skipped, before, after)
