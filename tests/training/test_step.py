import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import equations, layouts
from support.architectures import CONFIGS, tiny, with_weights

from jaxmt.assembly.training import build_schedule, resolve_rates, step_settings
from jaxmt.config.schema import TrainConfig
from jaxmt.kernels.checksum import checksum_in_place
from jaxmt.kernels.loss import summed_loss
from jaxmt.kernels.numerics import Numerics
from jaxmt.models import OutputLayer
from jaxmt.models.base import count_params
from jaxmt.runs.checkpoints import Checkpoints, Progress, named_leaves
from jaxmt.training import losses
from jaxmt.training.step import checksum, first_state


@pytest.mark.parametrize("with_bias", [False, True])
def test_chunked_loss_and_gradients_equal_those_of_the_full_logits(with_bias):
    rng = np.random.default_rng(0)
    hidden, weights, bias = (
        rng.normal(size=size).astype(np.float32) for size in [(7, 83, 5), (11, 5), 11]
    )
    layer, targets = OutputLayer(weights, bias if with_bias else None), rng.integers(0, 11, (7, 83))

    def plain(hidden, layer):
        logits = hidden @ layer.weights.T + (layer.bias if with_bias else 0)
        return 3 * jnp.sum(losses.cross_entropy(logits, targets, 0.1) * (targets != 0))

    def chunked(hidden, layer):
        return 3 * summed_loss(Numerics(), 0.1, hidden, layer, targets)

    ours, theirs = (
        jax.jit(jax.value_and_grad(loss, (0, 1)))(hidden, layer) for loss in (chunked, plain)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4), ours, theirs)


@pytest.mark.parametrize(
    "name", ["transformer", "rnnsearch", "grouped-sparsemax", "decoder-only-entmax", "gnmt"]
)
def test_an_update_follows_the_numerical_gradient_of_the_equations(name):
    config, (model, params) = CONFIGS[name], tiny(name)
    calm = model.clone(dropout=0.0)
    _, gradient = layouts.loss_and_gradient(calm, params)
    rng = np.random.default_rng(0)
    direction = jax.tree.map(lambda p: rng.normal(size=p.shape), params)

    def loss(distance):
        moved = jax.tree.map(lambda p, d: p + distance * d, params, direction)
        total = sum(equations.log_prob(config, moved, *pair) for pair in layouts.PAIRS)
        return -total / sum(len(target) for _, target in layouts.PAIRS)

    along = gradient @ np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(direction)])
    assert along == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=2e-3)


@pytest.fixture(scope="module")
def on_several_devices(shared):
    def build(path):
        env = {**os.environ, "JAX_NUM_CPU_DEVICES": "2", "PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run([sys.executable, "-m", "support.layouts", path], env=env, check=True)

    return json.loads(shared("layouts.json", build).read_text())


@pytest.mark.parametrize("case", layouts.CASES)
@pytest.mark.slow
def test_devices_and_accumulation_change_neither_loss_nor_gradient(case, on_several_devices):
    """Promises 1 and 2, with dropout on."""
    name, train = layouts.CASES[case]
    loss, gradient = layouts.loss_and_gradient(*tiny(name), **train)
    assert on_several_devices[case][0] == pytest.approx(loss, rel=1e-5)
    rounding = (
        2e-4 if case == "muon" else 2e-5
    )  # orthogonalising stretches the weakest directions, and their errors
    np.testing.assert_allclose(
        on_several_devices[case][1], gradient, atol=rounding * max(1, np.abs(gradient).max())
    )
    again = layouts.loss_and_gradient(*tiny(name), **train)
    assert again[0] == loss and (again[1] == gradient).all()
    assert layouts.loss_and_gradient(*tiny(name), step=2, **train)[0] != loss  # other dropout masks


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("name", ["transformer", "rnnsearch"])
def test_bfloat16_is_close_to_float32(name, platform):
    model, params = tiny(name)
    loss, gradient = layouts.loss_and_gradient(model, params)
    rounded = layouts.loss_and_gradient(
        model.clone(numerics=Numerics("bfloat16", platform)), params
    )
    assert rounded[0] == pytest.approx(loss, rel=0.02) and rounded[0] != loss
    assert np.corrcoef(rounded[1], gradient)[0, 1] > 0.99


def test_label_smoothing_and_loss_per_reach_the_step():
    config, (model, params) = CONFIGS["transformer"], tiny("transformer")
    calm = model.clone(dropout=0.0)
    plain = layouts.loss_and_gradient(calm, params)
    loss, gradient = layouts.loss_and_gradient(calm, params, label_smoothing=0.3)
    log_probs = np.vstack(
        [np.log(equations.softmax(equations.forward(config, params, *x)[0])) for x in layouts.PAIRS]
    )
    targets = np.concatenate([target for _, target in layouts.PAIRS])
    assert loss == pytest.approx(
        -(0.7 * log_probs[range(len(targets)), targets] + 0.3 * log_probs.mean(axis=1)).mean()
    )
    assert not np.allclose(gradient, plain[1], atol=1e-3)
    summed = layouts.loss_and_gradient(calm, params, loss_per="batch")
    np.testing.assert_allclose(summed[1], len(targets) * plain[1], atol=1e-4)


@pytest.mark.parametrize("parts", [1, 2])
def test_frozen_weights_have_no_optimizer_state_and_the_rest_train_as_ever(parts):
    model, params = tiny("gelu-unnormalised")
    frozen = {"freeze": ["embeddings", "encoder_*"]}
    _, whole = layouts.loss_and_gradient(model, params, parts)
    _, changes = layouts.loss_and_gradient(model, params, parts, **frozen)
    trained = count_params(params["decoder_0"])  # These come first among the leaves.
    np.testing.assert_allclose(changes[:trained], whole[:trained], atol=1e-6)
    assert whole[trained:].any() and not changes[trained:].any()

    state = first_state(layouts.settings(optimizer="adam", **frozen), params)
    assert count_params(state.optimizer) == 2 * trained + 1  # Adam's moments, and its count


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_released_checkpoint_with_state_for_frozen_weights_loads(tmp_path, optimizer):
    _, params = tiny("gelu-unnormalised")
    whole = first_state(layouts.settings(optimizer=optimizer), params).optimizer
    rng = np.random.default_rng(0)
    whole = jax.tree.map(lambda leaf: rng.integers(99, size=leaf.shape, dtype="i4"), whole)
    Checkpoints(tmp_path).save(Progress(), params, jax.tree.map(np.asarray, whole))

    like = first_state(layouts.settings(optimizer=optimizer, freeze="encoder_*"), params).optimizer
    loaded = named_leaves(Checkpoints(tmp_path).optimizer(0, like), "/")
    kept = {name: x for name, x in named_leaves(whole, "/").items() if "encoder_0" not in name}
    np.testing.assert_equal(loaded, kept)


def test_the_checksum_is_the_sum_of_all_bits_and_copies_no_weights():
    rng = np.random.default_rng(0)
    shapes = [(1001, 512), (512, 6), (3, 5, 7), (1,), ()]
    params = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    expected = sum(int(word) for array in params for word in array.ravel().view(np.uint32))
    program = jax.jit(checksum_in_place).lower(params).compile()
    assert int(program(params)) == int(checksum(params)) == expected % 2**32
    assert program.memory_analysis().temp_size_in_bytes < params[0].nbytes / 10


def rates(**train):
    config = TrainConfig(**train)
    return build_schedule(config, resolve_rates(config, config.steps, width=512))


def test_the_transformer_papers_schedule():
    rate = rates(schedule="inverse_sqrt", warmup=4000, steps=100_000)
    for step in 1, 3999, 4000, 4001, 100_000:
        assert rate(step) == pytest.approx(512**-0.5 * min(step**-0.5, step * 4000**-1.5))


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("linear", [1, 0.75, 0.5, 0.25]),
        ("cosine", [1, 0.853553, 0.5, 0.146447]),
        ("constant", [1, 1, 1, 1]),
    ],
)
def test_warm_up_and_decay(schedule, expected):
    rate = rates(schedule=schedule, warmup=2, steps=6, learning_rate=1.0)
    assert [rate(step) for step in range(1, 7)] == pytest.approx([0.5, 1, *expected], abs=1e-6)


def test_first_update_of_adadelta_with_clipping_and_of_adamw():
    params = {"matrix": jnp.full((1, 1), 2.0), "bias": jnp.full(1, 2.0)}
    gradient = {"matrix": jnp.full((1, 1), 3.0), "bias": jnp.full(1, -4.0)}

    def direction(**settings):
        optimizer = step_settings(TrainConfig(**settings)).transformation(learning_rate=-1.0)
        update, _ = optimizer.update(gradient, optimizer.init(params), params)
        return [update["matrix"].item(), update["bias"].item()]

    assert direction(optimizer="sgd") == pytest.approx([0.6, -0.8])
    expected = [g * np.sqrt(1e-6 / (0.05 * g * g + 1e-6)) for g in (0.6, -0.8)]
    assert direction(optimizer="adadelta") == pytest.approx(expected, rel=1e-5)
    assert direction(optimizer="lion", weight_decay=0.1) == pytest.approx([1.2, -1])
    assert direction(weight_decay=0.1) == pytest.approx([1.2, -1], rel=1e-4)


def test_muon_orthogonalises_the_layers_matrices_and_leaves_the_rest_to_adam():
    gradient = np.random.default_rng(0).normal(size=(16, 4)).astype(np.float32) * [0.3, 1, 2, 4]
    tree = {"layer": {"kernel": gradient}, "embeddings": {"target": gradient}}
    optimizer = step_settings(TrainConfig(optimizer="muon")).transformation(learning_rate=-1.0)
    update, _ = jax.jit(lambda tree: optimizer.update(tree, optimizer.init(tree), tree))(tree)
    sizes = np.linalg.svd(update["layer"]["kernel"], compute_uv=False) / (0.2 * 16**0.5)
    assert 0.6 < sizes.min() < sizes.max() < 1.25
    np.testing.assert_allclose(update["embeddings"]["target"], np.sign(gradient), atol=1e-4)


def test_r_drop_is_the_papers_loss_for_each_pass():
    rng = np.random.default_rng(0)
    logits, targets = rng.normal(size=(2, 1, 3, 7)), np.array([[4, 5, 2]])
    p, q = equations.softmax(logits)
    fit = -sum(np.log(each[0, range(3), targets[0]]) for each in (p, q))
    expected = fit + 3 / 2 * (stats.entropy(p, q, axis=-1) + stats.entropy(q, p, axis=-1))
    np.testing.assert_allclose(
        losses.r_drop(logits[0], targets, logits[1], 0.0, alpha=3), expected / 2, rtol=1e-5
    )


def test_r_drops_passes_differ_only_by_dropout():
    model, params = tiny("gelu-unnormalised")
    no_dropout = {"dropout": 0.0, "activation_dropout": 0.0}
    calm, _ = with_weights(CONFIGS["gelu-unnormalised"].model_copy(update=no_dropout))
    steep = {"loss": {"name": "r_drop", "alpha": 100}}
    assert layouts.loss_and_gradient(calm, params, **steep)[0] == pytest.approx(
        layouts.loss_and_gradient(calm, params)[0]
    )
    assert (
        layouts.loss_and_gradient(model, params, **steep)[0]
        > 2 * layouts.loss_and_gradient(model, params)[0]
    )
