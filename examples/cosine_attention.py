"""A new score against the paper's: python examples/cosine_attention.py OUT [KEY=VALUE]..."""

import sys

import flax.linen as nn
import jax.numpy as jnp

import jaxmt
from jaxmt.models import Score


@jaxmt.register_attention("cosine")
class CosineScore(Score):
    """The cosine of the angle between query and key, times a learnt sharpness."""

    @nn.compact
    def __call__(self, queries, keys):
        sharpness = self.param("sharpness", nn.initializers.constant(8.0), ())
        queries, keys = (
            x / jnp.sqrt(jnp.sum(x**2, axis=-1, keepdims=True) + 1e-6) for x in (queries, keys)
        )
        return sharpness * queries @ keys.swapaxes(-1, -2)


if __name__ == "__main__":
    study = {
        "base": "demo",
        "variants": {"scaled dot": {}, "cosine": {"model.scoring": "cosine"}},
        "seeds": [1, 2, 3],
    }
    for row in jaxmt.study(study, sys.argv[1], overrides=sys.argv[2:]).variants:
        print(row["variant"], row["bleu"], row.get("bleu_p_value", ""))
