"""Parts as Flax's and Optax's users are used to writing them."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from support.architectures import transformer, with_weights

import jaxmt
from jaxmt import JaxmtError
from jaxmt.assembly.model_checks import require_promises
from jaxmt.assembly.models import build_model
from jaxmt.assembly.training import rates_used, step_settings
from jaxmt.assembly.training_fingerprints import computation_of
from jaxmt.config.choice import Choice
from jaxmt.config.schema import TrainConfig
from jaxmt.models.base import param_shapes
from jaxmt.system.fingerprint import first_changed
from jaxmt.training.losses import forward

pytestmark = pytest.mark.usefixtures("custom_parts")
IDS = np.array([[3, 4, 5, 2]] * 4)


def model_with(block):
    jaxmt.register_feed_forward("mine")(block)
    return with_weights(transformer(feed_forward_block="mine", dropout=0, layers=1))


def in_training(model, params, rows=range(4)):
    ids = IDS[: len(rows)]
    return jax.jit(
        lambda: forward(model, params, ids, ids, jax.random.key(0), jnp.array(rows))[0]
    )()


class Unflagged(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dropout(0.5)(x)


class Stock(nn.Module):
    @nn.compact
    def __call__(self, x):
        attention = nn.MultiHeadDotProductAttention(1, dropout_rate=0.5)
        return attention(x, deterministic=not self.has_rng("dropout"))


class Flagged(nn.Module):
    deterministic: bool = True

    @nn.compact
    def __call__(self, x):
        return nn.Dropout(0.5)(x, deterministic=self.deterministic)


def outside_training(model, params):
    return jax.jit(partial(model.apply, method="hidden"))({"params": params}, IDS, IDS)


@pytest.mark.parametrize("block", [Unflagged, Stock])
def test_flaxs_dropout_is_on_exactly_when_there_is_a_key(block):
    model, params = model_with(block)
    plain = outside_training(model, params)
    np.testing.assert_allclose(plain[0], plain[1], atol=1e-6)
    assert not np.allclose(in_training(model, params), plain, atol=1e-2)


def test_deterministic_true_is_obeyed_in_training_with_a_warning(caplog):
    model, params = model_with(Flagged)
    np.testing.assert_allclose(
        in_training(model, params), outside_training(model, params), atol=1e-6
    )
    require_promises(model)
    assert "encoder_0/feed_forward/Dropout_0 gets deterministic=True" in caplog.text


def test_deterministic_false_is_refused_where_it_cannot_be_obeyed():
    model, _ = model_with(partial(Flagged, deterministic=False))
    with pytest.raises(JaxmtError, match="has deterministic=False"):
        require_promises(model)


def test_dropout_on_weights_is_the_same_when_the_batch_has_as_many_rows():
    class OnWeights(nn.Module):
        @nn.compact
        def __call__(self, x):
            return x[..., :4] @ nn.Dropout(0.5)(
                self.param("w", nn.initializers.ones, (4, x.shape[-1]))
            )

    model, params = model_with(OnWeights)
    whole = in_training(model, params)
    for rows in range(2), range(2, 4):
        np.testing.assert_allclose(
            whole[np.array(rows)], in_training(model, params, rows), atol=1e-5
        )


def first_update(optimizer, rate, **train):
    jaxmt.register_optimizer("mine")(optimizer)
    recipe, params = (
        step_settings(TrainConfig(optimizer="mine", clip_norm=None, **train)),
        {"w": jnp.full(1, 3.0)},
    )
    return recipe.update(rate, {"w": jnp.ones(1)}, recipe.transformation().init(params), params)[0][
        "w"
    ].item()


def test_injected_hyperparameters_follow_the_schedule():
    def injected(learning_rate):
        return optax.inject_hyperparams(optax.scale)(step_size=-learning_rate)

    assert first_update(injected, 0.25) == -0.25


def test_a_parts_own_default_holds_until_the_config_says_otherwise():
    adamw = partial(optax.adamw, weight_decay=0.5)
    assert first_update(adamw, 0.1) == pytest.approx(-0.1 * (1 + 0.5 * 3), rel=1e-4)
    assert first_update(adamw, 0.1, weight_decay=0.2) == pytest.approx(
        -0.1 * (1 + 0.2 * 3), rel=1e-4
    )
    with pytest.raises(JaxmtError, match=r"its own 0\.5; train\.optimizer\.weight_decay would"):
        jaxmt.load_config("demo", {"train.optimizer": "mine", "train.weight_decay": 0})


@pytest.mark.parametrize(
    "with_boundary",
    [
        lambda step: (
            lambda learning_rate: optax.piecewise_constant_schedule(learning_rate, {step: 0.01})
        ),
        lambda step: lambda learning_rate: lambda count: learning_rate if count < step else 0,
    ],
    ids=["optax", "python"],
)
def test_moving_a_schedules_boundary_by_one_step_is_another_computation(
    files, trained, with_boundary
):
    config, found = jaxmt.load_config(files / "transformer.yaml", {"train.steps": 9000}), []
    config = config.model_copy(
        update={"train": config.train.model_copy(update={"schedule": Choice("mine")})}
    )
    for step in 6000, 6001:
        jaxmt.register_schedule("mine")(with_boundary(step))
        found.append(computation_of(config, jaxmt.Run(trained()).tokenizer))
    assert first_changed(*found) == "training"


def test_a_schedule_of_its_own_rates_needs_none_and_records_none():
    jaxmt.register_schedule("fixed")(lambda: optax.constant_schedule(1e-4))
    assert rates_used(TrainConfig(schedule="fixed", steps=5), width=None) == {"steps": 5}


def test_a_function_can_make_a_norm():
    jaxmt.register_norm("mine")(lambda: nn.LayerNorm(epsilon=1e-5))
    assert (
        "LayerNorm_0"
        in param_shapes(build_model(transformer(normalization="mine"), 13))["encoder_0"][
            "residual_0"
        ]
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"position_bias": {"name": "t5", "max_distance": 8}}, "`max_distance` above half"),
        ({"position_bias": {"name": "t5", "buckets": 2}}, "at least 4 `buckets`"),
        ({"feed_forward_block": {"name": "swiglu", "activation": "relu"}}, "is a function"),
    ],
)
def test_options_that_cannot_work_are_refused(settings, message):
    with pytest.raises(JaxmtError, match=message):
        param_shapes(build_model(transformer(**settings), 13))


def test_r_drop_needs_dropout():
    with pytest.raises(JaxmtError, match=r"train\.loss has no effect without dropout"):
        jaxmt.load_config("demo", {"train.loss": "r_drop"})
