"""Turns registered parts into the plain factories that the models call.

A model passes each factory a fixed set of keyword arguments. A user's part has fields for any of
those, or for none. Only this file looks at signatures to match the two.
"""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from jaxmt.kernels.linear import Linear
from jaxmt.models.attention import Keys, Queries, Scores
from jaxmt.models.sequences import Positions
from jaxmt.part import Part, parameters

MODEL_KEYWORDS = frozenset(
    {"width", "heads", "hidden_size", "query_size", "features"}
    | {"make", "score", "causal", "rotary", "use_bias", "numerics"}
    | {"kernel_init", "recurrent_init", "vector_init"}
)
"""The keyword arguments that models pass. Any other, such as Flax's `name`, is the caller's own."""


@dataclass(frozen=True)
class Factory:
    """Makes a part's module, with those of the model's values that it has a field for."""

    part: Part

    def __call__(self, **keywords: Any) -> Any:
        """Make a new module."""
        from_model = {name: keywords.pop(name) for name in MODEL_KEYWORDS & keywords.keys()}
        return self.part.bind(**self._defaults(from_model))(**keywords)

    def _defaults(self, from_model: dict[str, Any]) -> dict[str, Any]:
        return from_model


@dataclass(frozen=True)
class TransformerFactory(Factory):
    """A factory whose part may also have fields for any of a Transformer's sizes and its precision.

    The precision comes with each call, because a model is cloned to run in another one.
    """

    width: int
    heads: int
    hidden_size: int
    use_bias: bool

    def _defaults(self, from_model: dict[str, Any]) -> dict[str, Any]:
        is_layer = "make" in from_model
        numerics = from_model["make"].numerics if is_layer else from_model["numerics"]
        return {
            "width": self.width,
            "heads": self.heads,
            "hidden_size": self.hidden_size,
            "use_bias": self.use_bias,
            "numerics": numerics,
            "dtype": jnp.dtype(numerics.activations),
            "dense": Part(Linear, numerics=numerics, use_bias=self.use_bias),
            **from_model,
        }


def call_with_positions(
    score: nn.Module, positions: Positions, queries: Queries, keys: Keys
) -> Scores:
    """Call a score, with `query_positions` and `key_positions` if it has such parameters."""
    wanted = parameters(type(score).__call__)
    keywords = {name: value for name, value in positions._asdict().items() if name in wanted}
    return score(queries, keys, **keywords)
