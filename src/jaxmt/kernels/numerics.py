"""How matmuls are computed: their precision, and faster gradients for them."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Float


@dataclass(frozen=True)
class Numerics:
    """The settings that change a model's speed and rounding, but not its equations.

    Weights, softmaxes, norms and the sums inside a matmul are always float32.

    Attributes:
        precision: The type of a matmul's operands, "float32" or "bfloat16".
        platform: "cpu", "gpu" or "tpu", for the choice of kernels.
        fused_attention: Whether to use cuDNN's attention where its limits allow.
        rematerialize: Whether the backward pass recomputes each layer, to save memory.
        fast_gradients: Whether to use hand-written gradients, which rule out `jax.jvp`.
    """

    precision: str = "float32"
    platform: str = "cpu"
    fused_attention: bool = False
    rematerialize: bool = False
    fast_gradients: bool = False

    @property
    def activations(self) -> str:
        """Return the type of the arrays between layers."""
        # XLA's CPU matmul is fast with bfloat16 operands only if its result is float32.
        return "float32" if self.platform == "cpu" else self.precision

    def matmul(
        self, x: Float[Array, "... i"], weights: Float[Array, "i o"]
    ) -> Float[Array, "... o"]:
        """Multiply by a weight matrix in this precision.

        Args:
            x: The inputs.
            weights: The matrix.

        Returns:
            `x @ weights`. With `fast_gradients`, its backward pass has this precision too.
        """
        flat = x.reshape(-1, x.shape[-1]).astype(self.activations)
        multiply = _fast_matmul if self.fast_gradients else _plain_matmul
        return multiply(self, flat, weights).reshape(*x.shape[:-1], -1)

    def einsum(
        self, spec: str, left: Array, right: Array, result_type: DTypeLike = jnp.float32
    ) -> Array:
        """Compute `jnp.einsum` from operands that are rounded to this precision.

        Args:
            spec: The subscripts, such as "ni,io->no".
            left: The first operand.
            right: The second operand.
            result_type: The type of the result.

        Returns:
            The result, summed in float32.
        """
        result = self.unfenced_einsum(spec, left, right, result_type)
        if self.platform == "cpu" and self.precision == "bfloat16":
            # JAX 0.10 folds a later transpose into this matmul, and then has no kernel for it.
            return barrier(result)
        return result

    def unfenced_einsum(
        self, spec: str, left: Array, right: Array, result_type: DTypeLike = jnp.float32
    ) -> Array:
        """Compute `einsum` for a result that is never transposed, which saves a copy of it.

        Args:
            spec: The subscripts.
            left: The first operand.
            right: The second operand.
            result_type: The type of the result.

        Returns:
            The result, summed in float32.
        """
        left = left.astype(self.precision)
        right = right.astype(self.precision)
        # GPUs and TPUs round float32 operands unless they are told not to.
        exactness = lax.Precision.HIGHEST if left.dtype == jnp.float32 else None
        return jnp.einsum(
            spec, left, right, precision=exactness, preferred_element_type=result_type
        )


FLOAT32 = Numerics()


def barrier(x: Array) -> Array:
    """Return `x`, and stop XLA from merging the operations before and after."""
    # Without the reshapes, XLA still chooses one memory layout for both sides.
    return lax.optimization_barrier(x.ravel()).reshape(x.shape)


def transposed_once(numerics: Numerics, weights: Array) -> Array:
    """Transpose a matrix for many matmuls. On a CPU, each would otherwise transpose it again."""
    return barrier(weights.T) if numerics.platform == "cpu" else weights.T


def weight_gradient(
    numerics: Numerics, x: Float[Array, "n i"], y: Float[Array, "n o"]
) -> Float[Array, "i o"]:
    """Return xᵀ @ y: a matrix's gradient, from its inputs and the gradient of its outputs."""
    if numerics.platform != "cpu":
        return numerics.einsum("ni,no->io", x, y)
    rows, inputs = x.shape
    outputs = y.shape[1]
    if rows * inputs > (rows + inputs) * outputs:
        # The other way round there are fewer elements to transpose.
        return barrier(weight_gradient(numerics, y, x)).T
    if numerics.precision == "float32":
        return numerics.einsum("ni,no->io", x, y)
    # XLA's fast bfloat16 kernel takes no transposed left operand. The other is three times slower.
    return numerics.einsum("in,no->io", barrier(x.T), y)


def exact_einsum(spec: str, left: Array, right: Array) -> Array:
    """Compute `jnp.einsum` in the type of `right`, without a GPU's rounding of float32."""
    return jnp.einsum(spec, left.astype(right.dtype), right, precision="highest")


def exact_dot(x: Array, vector: Array) -> Array:
    """Compute `jnp.dot` in the type of `x`, without a GPU's rounding of float32."""
    return jnp.dot(x, vector.astype(x.dtype), precision="highest")


def _plain_matmul(numerics: Numerics, x: Array, weights: Array) -> Array:
    return numerics.einsum("ni,io->no", x, weights, x.dtype)


_fast_matmul = jax.custom_vjp(_plain_matmul, nondiff_argnums=(0,))


def _matmul_forward(
    numerics: Numerics, x: Array, weights: Array
) -> tuple[Array, tuple[Array, Array]]:
    return _fast_matmul(numerics, x, weights), (x, weights)


def _matmul_backward(
    numerics: Numerics, saved: tuple[Array, Array], gradient: Array
) -> tuple[Array, Array]:
    x, weights = saved
    x_gradient = numerics.einsum("no,io->ni", gradient, weights, x.dtype)
    return x_gradient, weight_gradient(numerics, x, gradient)


_fast_matmul.defvjp(_matmul_forward, _matmul_backward)
