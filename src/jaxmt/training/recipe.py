"""What a step does besides running the model, from the `train` section."""

from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import jax
import optax

from jaxmt.config import registry
from jaxmt.config.schema import TrainConfig
from jaxmt.errors import JaxmtError, suggest
from jaxmt.models.base import Params
from jaxmt.part import Part
from jaxmt.training import losses, optimizers, schedules  # noqa: F401 (they register jaxmt's own parts)

OFFERED = {
    "optimizer": ("beta1", "beta2", "rho", "epsilon", "weight_decay"),
    "loss": ("label_smoothing",),
}
"""The keys of `train` that a part gets if it has parameters of their names."""


class Recipe(NamedTuple):
    """Runs that differ only in what the loop does, as a study's often do, have equal recipes and share a step."""

    optimizer: Part
    loss: Part
    clip_norm: float | None
    loss_per: str
    freeze: tuple[str, ...]
    moving_average: float | None
    build: Any
    """As a model's."""

    @classmethod
    def of(cls, train: TrainConfig) -> "Recipe":
        optimizer, loss = (_with_settings(train, key) for key in OFFERED)
        build = object() if registry.custom_parts("train", train) else None
        return cls(
            optimizer,
            loss,
            train.clip_norm,
            train.loss_per,
            train.freeze,
            train.moving_average,
            build,
        )

    @property
    def passes(self) -> int:
        """Of the model over each batch."""
        return 2 if self.loss.takes("second_logits") else 1

    def transformation(self, learning_rate: Any = 1.0) -> optax.GradientTransformation:
        clip = optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity()
        return optax.chain(clip, self.optimizer(learning_rate))

    def update(
        self, learning_rate: Any, gradients: Params, state: Any, params: Params
    ) -> tuple[Params, Any]:
        transformation = self.transformation(learning_rate)
        # `optax.inject_hyperparams` keeps the rate in its state, where it would stay what it first was.
        if any(map(_has_rate, jax.tree.leaves(state, _has_rate))):
            state = jax.tree.map(_with_rate, state, transformation.init(params), is_leaf=_has_rate)
        return transformation.update(gradients, state, params)

    def unless_frozen(self, new: Params, old: Params) -> Params:
        """`old` for the frozen weights, and `new` for the rest."""
        return jax.tree.map_with_path(
            lambda path, a, b: b if _matches(_name(path), self.freeze) else a, new, old
        )

    def require_freezable(self, params: Params) -> None:
        names = [_name(path) for path, _ in jax.tree.leaves_with_path(params)]
        for pattern in self.freeze:
            if not any(_matches(name, [pattern]) for name in names):
                raise JaxmtError(
                    f"train.freeze has '{pattern}', which names no weights. {suggest(pattern, params)}"
                )
        if all(_matches(name, self.freeze) for name in names):
            raise JaxmtError("train.freeze leaves nothing to train. Name fewer weights.")


def own_defaults(train: TrainConfig, key: str) -> dict[str, Any]:
    """Where the config leaves a key at jaxmt's default, a part's other default for it holds."""
    defaults = registry.BY_KEY[f"train.{key}"].find(getattr(train, key)).defaults()
    left = (
        name
        for name in OFFERED[key]
        if getattr(train, name) == TrainConfig.model_fields[name].default is not None
    )
    return {
        name: defaults[name]
        for name in left
        if defaults.get(name, getattr(train, name)) != getattr(train, name)
    }


def _with_settings(train: TrainConfig, key: str) -> Part:
    settings = train.model_dump(
        include={*OFFERED[key]} - {*own_defaults(train, key)}, exclude_none=True
    )
    return registry.BY_KEY[f"train.{key}"].find(getattr(train, key)).bind(**settings)


def _has_rate(state: Any) -> bool:
    return hasattr(state, "hyperparams")


def _with_rate(state: Any, fresh: Any) -> Any:
    return state._replace(hyperparams=fresh.hyperparams) if _has_rate(state) else state


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _matches(name: str, patterns: Any) -> bool:
    return any(fnmatchcase(name, each) or fnmatchcase(name, f"{each}/*") for each in patterns)
