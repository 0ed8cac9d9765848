"""The custom part of the run `own-part` in format-2.tar.xz, which an edit to this code stops."""

import flax.linen as nn


class SquaredReLU(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(x)) ** 2)
