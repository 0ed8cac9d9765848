"""A block with a loss, an optimizer, a callback: python own_block_and_optimizer.py CONFIG OUT."""

import sys

import flax.linen as nn
import jax.numpy as jnp
import optax

import jaxmt


@jaxmt.register_feed_forward("mine")
class Mine(nn.Module):
    width: int
    hidden_size: int

    @nn.compact
    def __call__(self, x):
        hidden = nn.gelu(nn.Dense(self.hidden_size)(x))
        # This has one value for each token, and is added to the loss.
        self.sow("losses", "activity", 1e-3 * jnp.mean(hidden**2, axis=-1))
        return nn.Dense(self.width)(hidden)


@jaxmt.register_optimizer("my-lion")
def my_lion(learning_rate):
    return optax.lion(learning_rate)


def watch(event):
    return {"weight_norm": float(optax.tree.norm(event.params)), "seen_at": event.step}


if __name__ == "__main__":
    settings = {"model.feed_forward_block": "mine", "train.optimizer": "my-lion"}
    settings["train.learning_rate"] = 2e-3
    run = jaxmt.train(sys.argv[1], sys.argv[2], settings, callbacks=[watch])
    print(run.test_scores()["bleu"], run.metrics()[0]["weight_norm"])
