"""`jaxmt.decoding.beam_search` and `sample`, which need no run, config or tokenizer."""

from collections import Counter
from itertools import product

import jax
import numpy as np
import pytest
from support import equations
from support.architectures import CONFIGS, letters, padded, tiny

import jaxmt
from jaxmt.decoding.sampling import Sampler
from jaxmt.decoding.stepper import Stepper
from jaxmt.tokens import EOS

SOURCES = [[3, 1, 3, EOS], [3, EOS]]
EVERYTHING = [[*words, EOS] for n in range(4) for words in product([1, 3], repeat=n)]


def unpadded(row):
    return row[row != 0].tolist()


@pytest.mark.parametrize(
    ("name", "beam", "beta"),
    [
        ("transformer", 8, 0),
        ("transformer", 8, 0.7),
        ("grouped-sparsemax", 17, 0.7),
        ("decoder-only", 8, 0.7),
        ("gnmt", 8, 0.7),
    ],
)
def test_a_wide_beam_finds_the_exhaustive_best_under_both_penalties(name, beam, beta):
    model, params = tiny(name, 4)
    found = jaxmt.decoding.beam_search(
        model, params, padded(SOURCES, 5), beam, max_length=4, n_best=3, coverage_penalty=beta
    )
    assert found.tokens.shape == (2, 3, 4) and found.log_probs.shape == (2, 3)
    for row, source in enumerate(SOURCES):
        pairs = [(CONFIGS[name], params, source, target) for target in EVERYTHING]
        log_probs = np.array([equations.log_prob(*pair) for pair in pairs])
        scores = log_probs / [((5 + len(target)) / 6) ** 0.6 for target in EVERYTHING]
        scores += beta * np.array([equations.coverage_term(*pair) for pair in pairs])
        best = np.argsort(-scores)[:3]
        assert [unpadded(ids) for ids in found.tokens[row]] == [EVERYTHING[i] for i in best]
        np.testing.assert_allclose(found.log_probs[row], log_probs[best], atol=1e-4)
        np.testing.assert_allclose(found.scores[row], scores[best], atol=1e-3)


def test_a_samples_score_has_its_own_coverage():
    model, params = tiny("rnnsearch", 4)
    rows = padded(SOURCES * 8, 5)
    identities = np.arange(16, dtype=np.uint32)[:, None]
    sampler = Sampler(alpha=0, coverage_penalty=0.5)

    @jax.jit
    def draw(rows, limits, identities):
        return sampler(Stepper([model], [params]), rows, limits, 9, letters(4), identities, rows=5)

    drawn = jax.device_get(draw(rows, np.full(16, 9), identities))
    assert len({len(unpadded(ids)) for ids in drawn.tokens}) > 1
    for source, ids, log_prob, score in zip(SOURCES * 8, *drawn[:3], strict=True):
        term = equations.coverage_term(CONFIGS["rnnsearch"], params, source, unpadded(ids))
        assert score == pytest.approx(log_prob + 0.5 * term, abs=1e-3)


def test_samples_come_with_their_probabilities_and_follow_the_key():
    model, params = tiny("rnnsearch", 4)

    def draw(seed):
        key = jax.random.key(seed)
        return jaxmt.decoding.sample(model, params, padded(SOURCES, 4), key, 2000, max_length=2)

    drawn = jax.device_get(draw(0))
    assert np.array_equal(drawn.tokens, draw(0).tokens)
    assert not np.array_equal(drawn.tokens, draw(1).tokens)
    for row, source in enumerate(SOURCES):
        logits, _ = equations.forward(CONFIGS["rnnsearch"], params, source, [EOS])
        counts = Counter(drawn.tokens[row, :, 0].tolist())
        shares = [counts[token] / 2000 for token in range(1, 4)]
        assert shares == pytest.approx(equations.softmax(logits[0, 1:]), abs=0.04)
        first = unpadded(drawn.tokens[row, 0])
        expected = equations.log_prob(CONFIGS["rnnsearch"], params, source, first)
        assert drawn.log_probs[row, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source_ids": [3, EOS]}, r"integers \[batch, length\]"),
        ({"source_ids": [[3.0, 2.0]]}, r"integers \[batch, length\]"),
        ({"params": {"params": {}}}, "not all the variables"),
        ({"n_best": 5}, "from 1 to beam"),
        ({"max_length": 0}, "at least 1"),
        ({"coverage_penalty": 0.2}, "needs attention to the source"),
    ],
)
def test_a_careless_call_gets_a_clear_error(change, message):
    model, params = tiny("rnnencdec")
    arguments = {"params": params, "source_ids": [[3, EOS]], **change}
    with pytest.raises(jaxmt.JaxmtError, match=message):
        jaxmt.decoding.beam_search(model, **arguments)
