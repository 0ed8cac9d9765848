"""A decoder layer whose sub-layers run side by side: python parallel_layer.py CONFIG OUT."""

import sys

import flax.linen as nn

import jaxmt
from jaxmt.models import Sublayers


@jaxmt.register_decoder_layer("parallel")
class ParallelLayer(nn.Module):
    make: Sublayers
    scale: float = 1.0

    @nn.compact
    def __call__(self, x, within, encoded, across):
        own = self.make.self_attention(name="self_attention")
        source = self.make.cross_attention(name="cross_attention")
        feed_forward = self.make.feed_forward()

        def all_three(x):
            return self.scale * (own(x, x, *within) + source(x, encoded, *across) + feed_forward(x))

        return self.make.residual()(x, all_three)


if __name__ == "__main__":
    variants = {
        "in turn": {},
        "side by side": {"model.decoder_block": {"name": "parallel", "scale": 0.6}},
    }
    for row in jaxmt.study(
        {"base": sys.argv[1], "variants": variants, "seeds": [1, 2]}, sys.argv[2]
    ).variants:
        print(row["variant"], row["bleu"], row.get("bleu_p_value", ""))
