import jax
import numpy as np
from support import equations

from jaxmt import models

rng = np.random.default_rng(0)
QUERIES, KEYS, VALUES = (rng.normal(size=shape).astype(np.float32) for shape in [(3, 4), (5, 4), (5, 6)])
MASK = np.array([True, True, False, True, False])


def test_scaled_dot_product_attention():
    context, weights = models.scaled_dot_product_attention(QUERIES, KEYS, VALUES, MASK)
    expected = equations.softmax(np.float64(QUERIES) @ KEYS[MASK].T / 2)
    np.testing.assert_allclose(weights[:, MASK], expected, atol=1e-6)
    np.testing.assert_allclose(context, expected @ VALUES[MASK], atol=1e-5)


def test_additive_attention():
    v = rng.normal(size=4)
    context, _ = models.additive_attention(QUERIES, KEYS, VALUES, v, MASK)
    expected = equations.softmax(np.array([[v @ np.tanh(q + k) for k in KEYS[MASK]] for q in np.float64(QUERIES)]))
    np.testing.assert_allclose(context, expected @ VALUES[MASK], atol=1e-5)


def test_multi_head_attention_alone():
    module = models.MultiHeadAttention(width=4, heads=2)
    output, variables = module.init_with_output(jax.random.key(0), QUERIES[None], VALUES[None])
    expected, _ = equations.multi_head(equations.float64(variables["params"]), QUERIES, VALUES, heads=2)
    np.testing.assert_allclose(output[0], expected, atol=1e-5)


def test_additive_module_alone():
    module = models.Attention(models.AdditiveScore(query_size=4, hidden_size=7))
    (context, _), variables = module.init_with_output(jax.random.key(0), QUERIES, VALUES)
    p = equations.float64(variables["params"]["score"])
    scores = np.array([[equations.score("additive", p, query, key) for key in VALUES] for query in QUERIES])
    np.testing.assert_allclose(context, equations.softmax(scores) @ VALUES, atol=1e-5)
