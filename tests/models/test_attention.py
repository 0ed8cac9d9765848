from functools import partial
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import equations, layouts
from support.architectures import tiny, transformer

from jaxmt import models
from jaxmt.models import attention
from jaxmt.training.losses import objective

rng = np.random.default_rng(0)
QUERIES, KEYS, VALUES = (
    rng.normal(size=shape).astype(np.float32) for shape in [(3, 4), (5, 4), (5, 6)]
)
MASK = np.array([True, True, False, True, False])


def test_scaled_dot_product_attention():
    context, weights = models.scaled_dot_product_attention(QUERIES, KEYS, VALUES, MASK)
    expected = equations.softmax(np.float64(QUERIES) @ KEYS[MASK].T / 2)
    np.testing.assert_allclose(weights[:, MASK], expected, atol=1e-6)
    np.testing.assert_allclose(context, expected @ VALUES[MASK], atol=1e-5)


def test_additive_attention():
    v = rng.normal(size=4)
    context, _ = models.additive_attention(QUERIES, KEYS, VALUES, v, MASK)
    expected = equations.softmax(
        np.array([[v @ np.tanh(q + k) for k in KEYS[MASK]] for q in np.float64(QUERIES)])
    )
    np.testing.assert_allclose(context, expected @ VALUES[MASK], atol=1e-5)


def test_multi_head_attention_alone():
    module = models.MultiHeadAttention(width=4, heads=2)
    output, variables = module.init_with_output(jax.random.key(0), QUERIES[None], VALUES[None])
    weights = equations.float64(variables["params"])
    expected, _ = equations.multi_head(transformer(), weights, QUERIES, VALUES)
    np.testing.assert_allclose(output[0], expected, atol=1e-5)


def test_additive_module_alone():
    module = models.Attention(models.AdditiveScore(query_size=4, hidden_size=7))
    (context, _), variables = module.init_with_output(jax.random.key(0), QUERIES, VALUES)
    p = equations.float64(variables["params"]["score"])
    scores = np.array(
        [[equations.score("additive", p, query, key) for key in VALUES] for query in QUERIES]
    )
    np.testing.assert_allclose(context, equations.softmax(scores) @ VALUES, atol=1e-5)


@pytest.mark.parametrize(
    ("module", "pick"),
    [
        (models.MultiHeadAttention(width=4, heads=2, rotary=True), lambda output: output),
        (
            models.MultiHeadAttention(width=4, heads=2, make_score=models.AdditiveScore),
            lambda output: output,
        ),
        (
            models.Attention(models.AdditiveScore(query_size=4, hidden_size=7)),
            lambda output: output[0],
        ),
    ],
    ids=["dot heads", "additive heads", "one head"],
)
def test_the_modules_take_any_leading_axes_and_every_transformation(module, pick):
    x, direction = rng.normal(size=(2, 2, 3, 5, 4)).astype(np.float32)

    @jax.jit
    def results(x):
        variables = module.init(jax.random.key(0), x, x)

        def attend(x):
            return pick(module.apply(variables, x, x))

        def slope(x):
            return jax.grad(lambda x: jnp.sum(attend(x) ** 2))(x)

        pairs = [(attend(x), jax.vmap(jax.vmap(attend))(x)), (attend(x)[1, 2], attend(x[1, 2]))]
        for f in attend, slope:  # the second is a Hessian product
            pairs.append(
                (
                    jax.jvp(f, (x,), (direction,))[1],
                    (f(x + 3e-3 * direction) - f(x - 3e-3 * direction)) / 6e-3,
                )
            )
        return pairs

    for ours, expected in results(x):
        np.testing.assert_allclose(ours, expected, atol=0.01 * np.abs(expected).max())


def test_attention_dropout_follows_rngs():
    module = models.MultiHeadAttention(width=4, heads=2, dropout=0.5)
    variables = module.init(jax.random.key(0), KEYS, KEYS)
    calm, *dropped = (
        module.apply(variables, KEYS, KEYS, rngs=rngs)
        for rngs in ({}, *({"dropout": jax.random.key(n)} for n in (1, 1, 2)))
    )
    assert [np.array_equal(each, dropped[0]) for each in (calm, *dropped)] == [
        False,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("name", "functions"),
    [
        ("transformer", ["attend", "dot_scores"]),
        ("rnnsearch", ["additive_scores", "attend"]),
    ],
)
def test_the_functions_labelled_with_the_papers_equations_are_those_that_train(name, functions):
    model, params = tiny(name)
    step = partial(
        objective, layouts.for_training(model), layouts.settings().loss, jax.random.key(0)
    )
    for function in functions:
        with patch.object(attention, function, wraps=getattr(attention, function)) as watched:
            jax.eval_shape(partial(step), params, *np.full((2, 1, 3), 2), np.zeros(1, np.int32))
        assert watched.called


def test_the_default_attention_function_is_eq_1_and_any_other_can_stand_in():
    assert models.MultiHeadAttention(4, 2).attention_fn is models.scaled_dot_product_attention

    def first_value(queries, keys, values, mask, bias):
        return jnp.broadcast_to(values[..., :1, :], queries.shape), None

    module = models.MultiHeadAttention(width=4, heads=2, attention_fn=first_value)
    output, _ = module.init_with_output(jax.random.key(0), KEYS, KEYS)
    np.testing.assert_allclose(output, output[:1].repeat(5, axis=0), atol=1e-6)


@pytest.mark.parametrize("name", ["sparsemax", "entmax15"])
@given(seed=st.integers(0, 999), scale=st.sampled_from([0, 0.01, 1, 30, 1e4]), ties=st.booleans())
def test_sparse_weights_equal_those_found_by_bisection(name, seed, scale, ties):
    rng = np.random.default_rng(seed)
    scores = (scale * rng.normal(size=(4, 9)).round(0 if ties else 7)).astype(np.float32)
    mask = rng.random((4, 9)) < 0.7
    mask[:3, 0] = True
    mask[3] = False
    weights = np.asarray(jax.jit(getattr(models, name))(scores, mask))
    assert np.isfinite(weights).all() and (weights >= 0).all() and not weights[:3][~mask[:3]].any()
    for row in range(3):
        expected = equations.WEIGHTS[name](np.float64(scores[row, mask[row]]))
        np.testing.assert_allclose(weights[row, mask[row]], expected, atol=1e-5)
