"""How matrix products are computed. The models' equations don't depend on anything here."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Float


@dataclass(frozen=True)
class Numerics:
    """Weights, softmaxes, norms and the sums inside a product are always float32; this says what else is."""

    precision: str = "float32"
    platform: str = "cpu"
    fused_attention: bool = False
    rematerialize: bool = False
    fast_gradients: bool = False
    """Hand-written gradients for the training step. They rule out forward-mode derivatives."""

    @property
    def activations(self) -> str:
        # XLA's CPU products are fast with bfloat16 operands only if their result is float32.
        return "float32" if self.platform == "cpu" else self.precision

    def matmul(
        self, x: Float[Array, "... i"], weights: Float[Array, "i o"]
    ) -> Float[Array, "... o"]:
        """x @ weights, with `fast_gradients` with operands of this precision in the backward pass too."""
        flat = x.reshape(-1, x.shape[-1]).astype(self.activations)
        return (_matmul if self.fast_gradients else _plain_matmul)(self, flat, weights).reshape(
            *x.shape[:-1], -1
        )

    def product(
        self, spec: str, left: Array, right: Array, result_type: DTypeLike = jnp.float32
    ) -> Array:
        """From operands of this precision, for hand-written gradients."""
        left, right = left.astype(self.precision), right.astype(self.precision)
        result = jnp.einsum(
            spec, left, right, precision=_exactness(left), preferred_element_type=result_type
        )
        # jax 0.10 folds a later transpose into a bfloat16 product, and then has no CPU kernel for it.
        return barrier(result) if (self.platform, self.precision) == ("cpu", "bfloat16") else result

    def transposed(self, weights: Array) -> Array:
        """Once, for many products. On a CPU, each would otherwise do it again."""
        return barrier(weights.T) if self.platform == "cpu" else weights.T

    def weight_gradient(
        self, x: Float[Array, "n i"], y: Float[Array, "n o"]
    ) -> Float[Array, "i o"]:
        """xᵀ @ y, the gradient of a weight matrix."""
        if self.platform != "cpu":
            return self.product("ni,no->io", x, y)
        (n, i), o = x.shape, y.shape[1]
        if n * i > (n + i) * o:  # fewer elements to transpose this way round
            return barrier(self.weight_gradient(y, x)).T
        if self.precision == "float32":
            return self.product("ni,no->io", x, y)
        # XLA's fast bfloat16 kernel takes no transposed left operand, and the other runs at a third of the rate.
        return self.product("in,no->io", barrier(x.T), y)


FLOAT32 = Numerics()


def barrier(x: Array) -> Array:
    """Stops XLA from merging the operations before and after. A barrier alone is not enough."""
    return lax.optimization_barrier(x.ravel()).reshape(x.shape)


def _exactness(operand: Array) -> lax.Precision | None:
    """GPUs and TPUs round float32 operands unless they are told not to."""
    return lax.Precision.HIGHEST if operand.dtype == jnp.float32 else None


def _plain_matmul(numerics: Numerics, x: Array, weights: Array) -> Array:
    return numerics.product("ni,io->no", x, weights, x.dtype)


_matmul = jax.custom_vjp(_plain_matmul, nondiff_argnums=(0,))


def _matmul_forward(
    numerics: Numerics, x: Array, weights: Array
) -> tuple[Array, tuple[Array, Array]]:
    return _matmul(numerics, x, weights), (x, weights)


def _matmul_backward(
    numerics: Numerics, saved: tuple[Array, Array], gradient: Array
) -> tuple[Array, Array]:
    x, weights = saved
    return numerics.product("no,io->ni", gradient, weights, x.dtype), numerics.weight_gradient(
        x, gradient
    )


_matmul.defvjp(_matmul_forward, _matmul_backward)
