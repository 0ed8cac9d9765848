"""The optimizers. Each is a function from a learning rate to an Optax transformation, as a user's own is."""

import math

import jax
import optax
from optax import GradientTransformation as Optimizer

from jaxmt.config import registry
from jaxmt.models.base import Params


def _descend(direction: Optimizer, learning_rate: float, weight_decay: float) -> Optimizer:
    def matrices(params: Params) -> Params:
        return jax.tree.map(lambda weights: weights.ndim > 1, params)

    decay = optax.add_decayed_weights(weight_decay, matrices)
    return optax.chain(direction, decay, optax.scale_by_learning_rate(learning_rate))


def adam(
    learning_rate: float, beta1: float, beta2: float, weight_decay: float, epsilon: float = 1e-9
) -> Optimizer:
    """Vaswani §5.3."""
    return _descend(optax.scale_by_adam(beta1, beta2, epsilon), learning_rate, weight_decay)


def adadelta(
    learning_rate: float, rho: float, weight_decay: float, epsilon: float = 1e-6
) -> Optimizer:
    """Bahdanau §B.2."""
    return _descend(optax.scale_by_adadelta(rho, epsilon), learning_rate, weight_decay)


def sgd(learning_rate: float, weight_decay: float) -> Optimizer:
    return _descend(optax.identity(), learning_rate, weight_decay)


def lion(learning_rate: float, beta1: float, beta2: float, weight_decay: float) -> Optimizer:
    return _descend(optax.scale_by_lion(beta1, beta2), learning_rate, weight_decay)


def muon(
    learning_rate: float,
    beta1: float,
    beta2: float,
    weight_decay: float,
    epsilon: float = 1e-9,
    momentum: float = 0.95,
) -> Optimizer:
    """Muon on the layers' matrices and Adam on the rest. Its updates are scaled to Adam's size, to share one rate."""

    def labels(params: Params) -> Params:
        return jax.tree.map_with_path(
            lambda path, x: "muon" if path[-1].key == "kernel" and x.ndim == 2 else "adam", params
        )

    def axes(matrices: Params) -> Params:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), matrices)

    as_large = optax.stateless(
        lambda updates, _: jax.tree.map(lambda x: x * 0.2 * math.sqrt(max(x.shape)), updates)
    )
    directions = {
        "muon": optax.chain(
            optax.contrib.scale_by_muon(beta=momentum, weight_dimension_numbers=axes), as_large
        ),
        "adam": optax.scale_by_adam(beta1, beta2, epsilon),
    }
    return _descend(optax.partition(directions, labels), learning_rate, weight_decay)


registry.OPTIMIZER.built_in |= {
    "adam": adam,
    "adadelta": adadelta,
    "sgd": sgd,
    "lion": lion,
    "muon": muon,
}
