"""Linear layers whose matmul follows a model's `Numerics`, and a ReLU that fuses with them."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float

from jaxmt.kernels.numerics import FLOAT32, Numerics


class Linear(nn.Module):
    """The affine map x W + b, like `nn.Dense`.

    Attributes:
        size: The size of the output.
        numerics: The precision of the matmul.
        use_bias: Whether there is a b.
        kernel_init: How W starts.
    """

    size: int
    numerics: Numerics = FLOAT32
    use_bias: bool = True
    kernel_init: Initializer = nn.initializers.glorot_uniform()

    @nn.compact
    def __call__(self, x: Float[Array, "... input"]) -> Float[Array, "... size"]:
        """Apply the map to the last axis.

        Args:
            x: The inputs.

        Returns:
            x W + b.
        """
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.size))
        y = self._matmul(x, kernel)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.size,))
            y += bias.astype(y.dtype)
        return y

    def _matmul(self, x: Array, kernel: Array) -> Array:
        return self.numerics.matmul(x, kernel)


class RecurrentLinear(Linear):
    """A `Linear` that is applied at every step of a recurrence.

    It computes the same. Within `scan.over_time`, its gradient is one large matmul after the scan,
    in place of a small one at each step.
    """


@jax.custom_jvp
def relu(x: Array) -> Array:
    """Return max(x, 0).

    Its slope is read from its result. So the input need not be kept for the backward pass, and a
    GPU applies it within the matmul before it.
    """
    return jnp.maximum(x, 0)


def _relu_tangent(tangent: Array, result: Array, x: Array) -> Array:
    return jnp.where(result != 0, tangent, 0)  # XLA would turn `result > 0` into `x > 0`.


relu.defjvps(_relu_tangent)
