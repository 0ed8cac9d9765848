from collections import Counter
from itertools import product

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import sentence_chrf
from scipy.stats import chisquare
from support import equations
from support.architectures import CONFIGS, letters, padded, tiny

from jaxmt.decoding.beam import BeamSearch
from jaxmt.decoding.mbr import pairwise_chrf
from jaxmt.decoding.sampling import Sampler, _draw
from jaxmt.decoding.stepper import Stepper
from jaxmt.tokens import EOS

SOURCE, VOCAB = [3, 4, EOS], 6


def next_token(names, prefix):
    """The members' mean distribution, from the equations."""
    logits = [
        equations.forward(CONFIGS[name], tiny(name, VOCAB)[1], SOURCE, [*prefix, EOS])[0][-1]
        for name in names
    ]
    return equations.softmax(np.array(logits)).mean(axis=0)


def token_log_probs(names, tokens, length):
    each = [np.log(next_token(names, tokens[:i])[token]) for i, token in enumerate(tokens)]
    return np.pad(each, (0, length - len(tokens)))


def log_prob(names, tokens):
    return token_log_probs(names, tokens, len(tokens)).sum()


def narrowed(probabilities, sampler):
    tempered = probabilities ** (1 / sampler.temperature)
    best = np.argsort(-tempered)[: sampler.top_k]
    before = np.cumsum(tempered[best]) - tempered[best]
    kept = np.where(
        np.isin(np.arange(len(tempered)), best[before < sampler.top_p * tempered[best].sum()]),
        tempered,
        0,
    )
    kept = np.where((kept / kept.sum() >= sampler.epsilon) | (kept == kept.max()), kept, 0)
    return kept / kept.sum()


def decode(names, search, rows, limit, *identities):
    models, params = zip(*(tiny(name, VOCAB) for name in names), strict=True)
    run = jax.jit(
        lambda p, ids, *rest: search(
            Stepper(models, p),
            ids,
            jax.numpy.full(rows, limit),
            limit,
            letters(VOCAB),
            *rest,
            rows=64,
        )
    )
    return jax.device_get(run(params, padded([SOURCE] * rows, 3), *identities))


@pytest.mark.parametrize(
    ("names", "sampler"),
    [
        (["transformer"], Sampler()),
        (["rnnsearch", "pre-norm-rotary"], Sampler(temperature=1.5, top_k=3, top_p=0.7)),
    ],
)
def test_whole_sentences_are_drawn_as_often_as_the_equations_say(names, sampler):
    rows, limit = 6000, 4
    found = decode(names, sampler, rows, limit, np.arange(rows, dtype=np.uint32)[:, None])
    drawn = [tuple(row[row != 0].tolist()) for row in found.tokens[:, 0]]
    chances = {}
    for words in (words for n in range(1, limit) for words in product(range(3, VOCAB), repeat=n)):
        steps = [*words, EOS][: limit - 1]  # the last place is the end token's whatever its chance
        allowed = [
            np.arange(VOCAB) >= EOS + (i == 0) for i in range(limit)
        ]  # no translation is empty
        odds = [
            narrowed(next_token(names, steps[:i]) * allowed[i], sampler)[token]
            for i, token in enumerate(steps)
        ]
        if all(odds):
            chances[*words, EOS] = np.prod(odds)
    counts = Counter(drawn)
    assert len(counts) > 3 and counts.keys() <= chances.keys()
    assert (
        chisquare([counts[each] for each in chances], rows * np.array([*chances.values()])).pvalue
        > 0.001
    )
    for tokens in counts:  # the model's own probability, not the narrowed one
        assert found.log_probs[drawn.index(tokens), 0] == pytest.approx(
            log_prob(names, tokens), abs=1e-4
        )
        assert found.token_log_probs[drawn.index(tokens), 0] == pytest.approx(
            token_log_probs(names, tokens, limit), abs=1e-4
        )


def test_a_draw_from_many_blocks_of_a_vocabulary_follows_the_distribution():
    rng = np.random.default_rng(0)
    logits = np.where(rng.random(331) < 0.3, -np.inf, rng.normal(size=331))
    logits[40:140] = -np.inf  # whole blocks
    identities = np.arange(40_000, dtype=np.uint32)[:, None]
    drawn = jax.vmap(_draw, (None, 0, None))(
        0, identities, jax.numpy.asarray(logits - logits.max())
    )
    counts = np.bincount(drawn, minlength=331)
    possible = np.isfinite(logits)
    assert counts[possible].sum() == 40_000
    assert chisquare(counts[possible], 40_000 * equations.softmax(logits)[possible]).pvalue > 0.001


SAMPLERS = [
    Sampler(top_k=1),
    Sampler(0.5, top_p=0.9),
    Sampler(2.0, 40, 0.5),
    Sampler(top_k=999, top_p=1e-9),
]
SAMPLERS += [Sampler(epsilon=0.02), Sampler(0.7, top_k=9, epsilon=0.6)]
narrow = jax.jit(lambda logits: [jax.nn.softmax(sampler.narrow(logits))[0] for sampler in SAMPLERS])


@given(st.integers(0, 1000))
def test_narrowing_equals_sorting(seed):
    logits = np.random.default_rng(seed).normal(0, 1 + seed % 9, (1, 200))
    for sampler, ours in zip(SAMPLERS, narrow(logits), strict=True):
        np.testing.assert_allclose(ours, narrowed(equations.softmax(logits[0]), sampler), atol=1e-5)


def test_an_ensembles_wide_beam_finds_the_exhaustive_best_of_the_mean_distribution():
    names = "rnnsearch", "pre-norm-rotary"
    found = decode(names, BeamSearch(9, 0.0, n_best=5), 1, 3)
    everything = [
        [*words, EOS] for n in range(1, 3) for words in product(range(3, VOCAB), repeat=n)
    ]
    best = sorted(everything, key=lambda tokens: -log_prob(names, tokens))[:5]
    assert [row[row != 0].tolist() for row in found.tokens[0]] == best
    assert found.log_probs[0] == pytest.approx(
        [log_prob(names, tokens) for tokens in best], abs=1e-4
    )
    expected = [token_log_probs(names, tokens, 3) for tokens in best]
    np.testing.assert_allclose(found.token_log_probs[0], expected, atol=1e-4)


@given(st.lists(st.text("abé \u00a0.", max_size=14), min_size=1, max_size=5))
def test_pairwise_chrf_is_sacrebleus(texts):
    expected = [[sentence_chrf(ours, [theirs]).score for theirs in texts] for ours in texts]
    np.testing.assert_allclose(pairwise_chrf(texts), expected, atol=1e-9)
