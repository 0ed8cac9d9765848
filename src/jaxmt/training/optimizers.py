"""The built-in optimizers. Like a custom one, each maps a learning rate to an Optax optimizer."""

import math

import jax
import optax
from jax.tree_util import KeyPath
from jaxtyping import Array
from optax import GradientTransformation as Optimizer

from jaxmt.models.base import Params


def adam(
    learning_rate: float, beta1: float, beta2: float, weight_decay: float, epsilon: float = 1e-9
) -> Optimizer:
    """Return Adam as in Vaswani §5.3. With weight decay, this is AdamW."""
    return _descend(optax.scale_by_adam(beta1, beta2, epsilon), learning_rate, weight_decay)


def adadelta(
    learning_rate: float, rho: float, weight_decay: float, epsilon: float = 1e-6
) -> Optimizer:
    """Return Adadelta as in Bahdanau §B.2."""
    return _descend(optax.scale_by_adadelta(rho, epsilon), learning_rate, weight_decay)


def sgd(learning_rate: float, weight_decay: float) -> Optimizer:
    """Return stochastic gradient descent, without momentum."""
    return _descend(optax.identity(), learning_rate, weight_decay)


def lion(learning_rate: float, beta1: float, beta2: float, weight_decay: float) -> Optimizer:
    """Return Lion, which moves each weight by the sign of its momentum."""
    return _descend(optax.scale_by_lion(beta1, beta2), learning_rate, weight_decay)


def muon(
    learning_rate: float,
    beta1: float,
    beta2: float,
    weight_decay: float,
    epsilon: float = 1e-9,
    momentum: float = 0.95,
) -> Optimizer:
    """Return Muon for the layers' matrices, and Adam for all other weights.

    Muon's updates are scaled to the size of Adam's, so that both can use one learning rate.
    """

    def optimizer_name(path: KeyPath, weights: Array) -> str:
        is_layer_matrix = path[-1].key == "kernel" and weights.ndim == 2
        return "muon" if is_layer_matrix else "adam"

    def optimizer_names(params: Params) -> Params:
        return jax.tree.map_with_path(optimizer_name, params)

    def matrix_axes(matrices: Params) -> Params:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), matrices)

    def scale_to_adam(update: Array, _weights: Array | None) -> Array:
        return update * 0.2 * math.sqrt(max(update.shape))

    orthogonalize = optax.contrib.scale_by_muon(beta=momentum, weight_dimension_numbers=matrix_axes)
    directions = {
        "muon": optax.chain(orthogonalize, optax.stateless_with_tree_map(scale_to_adam)),
        "adam": optax.scale_by_adam(beta1, beta2, epsilon),
    }
    return _descend(optax.partition(directions, optimizer_names), learning_rate, weight_decay)


def _descend(direction: Optimizer, learning_rate: float, weight_decay: float) -> Optimizer:
    """Add decoupled weight decay to an update direction, and scale it by the learning rate."""

    def is_matrix(params: Params) -> Params:
        return jax.tree.map(lambda weights: weights.ndim > 1, params)

    decay = optax.add_decayed_weights(weight_decay, mask=is_matrix)
    return optax.chain(direction, decay, optax.scale_by_learning_rate(learning_rate))


def refresh_hyperparams(
    optimizer: Optimizer, state: optax.OptState, params: Params
) -> optax.OptState:
    """Copy the optimizer's current hyperparameters into a state that stores them.

    `optax.inject_hyperparams` keeps the learning rate in its state. Without this copy, a custom
    optimizer that uses it would ignore the schedule.
    """

    def has_hyperparams(node: optax.OptState) -> bool:
        return hasattr(node, "hyperparams")

    def refresh(node: optax.OptState, fresh: optax.OptState) -> optax.OptState:
        if has_hyperparams(node):
            return node._replace(hyperparams=fresh.hyperparams)
        return node

    nodes = jax.tree.leaves(state, is_leaf=has_hyperparams)
    if not any(has_hyperparams(node) for node in nodes):
        return state
    return jax.tree.map(refresh, state, optimizer.init(params), is_leaf=has_hyperparams)
