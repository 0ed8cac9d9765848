import jax
import numpy as np
import pytest
from support import equations
from support.architectures import CONFIGS, VOCAB, padded, sentence, tiny

from jaxmt.assembly.models import build_model
from jaxmt.config.model import RecurrentConfig, TransformerConfig
from jaxmt.models import attention_weights
from jaxmt.models.base import count_params, init_params, param_shapes

rng = np.random.default_rng(1)
SOURCES = [sentence(rng, n) for n in (7, 2, 4)]
TARGETS = [sentence(rng, n) for n in (3, 8, 1)]


@pytest.mark.parametrize("name", CONFIGS)
def test_a_padded_batch_gives_what_the_equations_give_for_each_sentence_alone(name):
    """Promise 3, and the models' definition."""
    model, params = tiny(name)
    both = jax.jit(
        lambda *ids: (model.apply({"params": params}, *ids), attention_weights(model, params, *ids))
    )
    logits, maps = jax.device_get(both(padded([*SOURCES, []], 9), padded([*TARGETS, []], 10)))
    assert np.isfinite(logits).all()
    assert bool(maps) == (str(getattr(CONFIGS[name], "attention", None)) != "none")
    for row, (source, target) in enumerate(zip(SOURCES, TARGETS, strict=True)):
        expected, weights = equations.forward(CONFIGS[name], params, source, target)
        np.testing.assert_allclose(logits[row, : len(target)], expected, atol=1e-4)
        if maps:
            np.testing.assert_allclose(
                maps["cross"][row, :, :, : len(target), : len(source)], weights, atol=1e-5
            )


@pytest.mark.parametrize(
    "name", [name for name, config in CONFIGS.items() if build_model(config, VOCAB).packs]
)
def test_packing_is_invisible(name):
    """Promise 3."""
    model, params = tiny(name)
    rows = (padded([np.concatenate(side)], 15) for side in (SOURCES, TARGETS))
    alone = [
        equations.forward(CONFIGS[name], params, *pair)[0]
        for pair in zip(SOURCES, TARGETS, strict=True)
    ]
    np.testing.assert_allclose(
        jax.jit(model.apply)({"params": params}, *rows)[0, :12], np.vstack(alone), atol=1e-4
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 44_138_496), ({"width": 1024, "heads": 16}, 176_357_376)],
    ids=["base", "big"],
)
def test_parameter_counts_follow_the_arithmetic(settings, expected):
    config = TransformerConfig(**settings)
    d, inner = config.width, 4 * config.width
    assert 6 * (3 * (4 * d * d + 4 * d) + 2 * (2 * d * inner + inner + d) + 10 * d) == expected
    assert count_params(param_shapes(build_model(config, 37_000))) == expected + 37_000 * d


def test_rnnsearch_starts_as_published():
    model = build_model(RecurrentConfig(width=64, init="bahdanau"), 200)
    params = jax.device_get(jax.jit(lambda key: init_params(model, key))(jax.random.key(0)))
    for path, leaf in jax.tree.leaves_with_path(params):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if name.endswith(("bias", "/v")):
            assert not leaf.any(), name
        elif "_weights" in name:
            for square in np.split(leaf, leaf.shape[1] // 64, axis=1):
                np.testing.assert_allclose(square @ square.T, np.eye(64), atol=1e-5)
        else:
            assert leaf.std() == pytest.approx(0.001 if "attention" in name else 0.01, rel=0.06), (
                name
            )
