"""The user's part behind the run `own-part` in format-2.tar.xz. An edit here makes that run refuse to continue."""

import flax.linen as nn


class SquaredReLU(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(x)) ** 2)
