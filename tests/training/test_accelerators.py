"""As much of the accelerator path as a CPU can check."""

import json
from functools import partial

import jax
import numpy as np
import pytest
from support import layouts
from support.architectures import tiny, transformer
from support.project import cli, losses

import jaxmt
from jaxmt.assembly.flops import matmul_flops
from jaxmt.assembly.models import build_model
from jaxmt.kernels.numerics import Numerics
from jaxmt.models import attention_weights
from jaxmt.models.base import param_shapes
from jaxmt.system import parallel
from jaxmt.training.step import train_step


@pytest.mark.parametrize("name", ["transformer", "rnnsearch"])
def test_rematerialisation_changes_nothing(name):
    model, params = tiny(name)
    recomputing = model.clone(numerics=Numerics(rematerialize=True))
    (loss, gradient), expected = (
        layouts.loss_and_gradient(m, params) for m in (recomputing, model)
    )
    assert loss == pytest.approx(expected[0], rel=1e-6)
    np.testing.assert_allclose(gradient, expected[1], atol=1e-5)
    arguments = layouts.step_arguments(params)
    steps = (
        parallel.map_update(partial(train_step, m, layouts.settings()))
        for m in (recomputing, model)
    )
    more, fewer = (matmul_flops(jax.make_jaxpr(step)(*arguments).jaxpr) for step in steps)
    assert more > fewer


@pytest.mark.parametrize("name", ["rnnsearch", "luong-local-p", "dot-residual", "gnmt"])
def test_a_recurrences_fast_gradient_is_that_of_plain_differentiation(name):
    model, params = tiny(name)
    ids = np.array([[5, 6, 7, 2, 0], [8, 3, 9, 4, 2]])

    def gradient(fast):
        chosen = model.clone(numerics=Numerics(fast_gradients=fast))
        return jax.jit(
            jax.grad(lambda params: jax.numpy.sin(chosen.apply({"params": params}, ids, ids)).sum())
        )(params)

    jax.tree.map(
        partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4), gradient(True), gradient(False)
    )


@pytest.mark.parametrize(
    ("settings", "calls"), [({}, 3), ({"value_size": 4}, 0), ({"scoring": "dot"}, 0)]
)
def test_the_fused_call_is_taken_within_its_limits_and_equals_the_plain_path(
    settings, calls, monkeypatch
):
    seen, fused_call = [], jax.nn.dot_product_attention
    monkeypatch.setattr(
        jax.nn, "dot_product_attention", lambda *a, **k: (seen.append(1), fused_call(*a, **k))[1]
    )
    plain, rng = build_model(transformer(width=16, **settings), 13), np.random.default_rng(0)
    params = jax.tree.map(
        lambda p: rng.normal(0, 0.5, p.shape).astype(np.float32), param_shapes(plain)
    )
    fused, ids = (
        plain.clone(numerics=Numerics(fused_attention=True)),
        np.array([[5, 6, 2, 7, 2, 0]]),
    )
    ours, expected = (
        jax.jit(model.apply)({"params": params}, ids, ids) for model in (fused, plain)
    )
    np.testing.assert_allclose(ours[:, :5], expected[:, :5], atol=1e-4)
    assert "cross" in jax.eval_shape(partial(attention_weights, fused), params, ids, ids)
    assert len(seen) == calls


def test_no_row_that_sees_nothing_reaches_the_fused_call(monkeypatch):
    masks, fused_call = [], jax.nn.dot_product_attention
    monkeypatch.setattr(
        jax.nn,
        "dot_product_attention",
        lambda *a, **k: (masks.append(k["mask"]), fused_call(*a, **k))[1],
    )
    model = build_model(transformer(width=16), 13, Numerics(fused_attention=True))
    params = jax.tree.map(lambda p: np.zeros(p.shape, np.float32), param_shapes(model))
    full_source, padded_target = np.array([[5, 6, 7, 2]]), np.array([[5, 2, 0, 0]])
    seen = jax.jit(
        lambda: (model.apply({"params": params}, full_source, padded_target), masks)[1]
    )()
    assert len(seen) == 3 and all(mask.any(axis=-1).all() for mask in seen)


@pytest.mark.parametrize(("platform", "target"), [("gpu", "cuda"), ("tpu", "tpu")])
@pytest.mark.parametrize("name", ["transformer", "rnnsearch"])
def test_the_step_lowers_for_accelerators_with_no_call_to_the_host(name, platform, target):
    model, params = tiny(name)
    model = layouts.for_training(model, precision="bfloat16", platform=platform)
    step = jax.jit(parallel.map_update(partial(train_step, model, layouts.settings())))
    program = (
        step.trace(*layouts.step_arguments(params)).lower(lowering_platforms=(target,)).as_text()
    )
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products and all(line.split("->")[0].count("xbf16>") == 2 for line in products)
    assert "callback" not in program


def test_bench_needs_no_corpus(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXMT_DATA", str(tmp_path))
    small = "model={layers: 1, width: 16}", "--set", "train.batch_tokens=128", "--steps", 3
    result = cli("bench", "multi30k-en-fr-transformer", "--set", *small, "--json")
    figures = json.loads(result.stdout)
    # Nearly all of so small a model's work is the output layer: three matmuls of 2 × width × vocab.
    per_token = figures["flops_per_second"] / figures["tokens_per_second"]
    assert (
        1
        < per_token
        / (6 * 16 * jaxmt.load_config("multi30k-en-fr-transformer").tokenizer.vocab_size)
        < 1.6
    )
    assert figures["peak_memory_bytes"] > 1e8 and not list(tmp_path.iterdir())


def test_profiling_writes_a_trace_and_changes_nothing(files, trained, tmp_path):
    jaxmt.train(files / "transformer.yaml", tmp_path, profile=True)
    assert list(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
    assert losses(tmp_path) == losses(trained())
