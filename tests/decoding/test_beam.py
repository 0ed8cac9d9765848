"""Promise 4: search and training agree."""

from itertools import product

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.extend.core import jaxprs_in_params
from support import equations
from support.architectures import CONFIGS, VOCAB, letters, padded, sentence, tiny

from jaxmt.decoding.beam import BeamSearch
from jaxmt.decoding.candidates import best_candidates
from jaxmt.decoding.constraint import START
from jaxmt.decoding.stepper import Stepper
from jaxmt.inference.utf8_constraint import Utf8Constraint
from jaxmt.tokens import EOS


def search(name, beam, sources, limits, vocab=VOCAB, rows=16):
    model, params = tiny(name, vocab)
    run = jax.jit(
        lambda p, source, limits_: beam(
            Stepper([model], [p]), source, limits_, max(limits), letters(vocab), rows=rows
        )
    )
    found = jax.device_get(run(params, padded(sources, 4), np.array(limits)))
    return [
        [
            (row[row != 0].tolist(), log_prob, score)
            for row, log_prob, score in zip(*hypotheses, strict=True)
        ]
        for hypotheses in zip(*found[:3], strict=True)
    ]


@pytest.mark.parametrize("name", CONFIGS)
def test_steps_give_the_teacher_forced_logits(name):
    (model, params), rng = tiny(name), np.random.default_rng(2)
    sources = [sentence(rng, 5), sentence(rng, 3)]
    targets = np.array([[sentence(rng, 7) for _ in range(2)] for _ in sources])

    @jax.jit
    def stepwise(params, source, previous):
        stepper = Stepper([model], [params])
        state = stepper.start(stepper.encode(source), 2, 7)
        return jax.lax.scan(
            lambda state, x: stepper.step(state, *x)[::-1], state, (previous, np.arange(7))
        )[1]

    logits = np.asarray(
        stepwise(params, padded(sources, 6), np.roll(targets, 1, axis=2).transpose(2, 0, 1))
    )
    for row, beam in product(range(2), range(2)):
        expected, _ = equations.forward(CONFIGS[name], params, sources[row], targets[row, beam])
        np.testing.assert_allclose(logits[:, row, beam], expected, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_wide_beam_finds_the_exhaustive_best_with_their_forced_scores(name):
    sources, limits, alpha = [[3, 4, 4, EOS], [4, EOS]], [5, 4], 2.0
    found = search(name, BeamSearch(16, alpha, n_best=4), sources, limits, vocab=5)
    for source, limit, hypotheses in zip(sources, limits, found, strict=True):
        everything = [[*words, EOS] for n in range(1, limit) for words in product([3, 4], repeat=n)]
        log_probs = [
            equations.log_prob(CONFIGS[name], tiny(name, 5)[1], source, target)
            for target in everything
        ]
        scores = [
            log_prob / ((5 + len(t)) / 6) ** alpha
            for t, log_prob in zip(everything, log_probs, strict=True)
        ]
        for (tokens, log_prob, score), best in zip(
            hypotheses, np.argsort(scores)[::-1], strict=False
        ):
            assert tokens == everything[best]
            assert (log_prob, score) == pytest.approx((log_probs[best], scores[best]), abs=1e-4)


def plain_beam_search(name, source, limit, beams, alpha):
    """Search to the limit, with no stop, cache or batch."""
    alive, finished = [(0.0, [])], []
    for length in range(1, limit + 1):
        candidates = []
        for so_far, tokens in alive:
            logits, _ = equations.forward(CONFIGS[name], tiny(name)[1], source, [*tokens, EOS])
            log_probs = np.log(equations.softmax(logits[-1]))
            words = [EOS] if length == limit else range(EOS + (length == 1), VOCAB)
            candidates += [(so_far + log_probs[word], [*tokens, word]) for word in words]
        best = sorted(candidates, reverse=True)[: 1 if beams == 1 else 2 * beams]
        finished += [
            (log_prob / ((5 + length) / 6) ** alpha, t) for log_prob, t in best if t[-1] == EOS
        ]
        alive = [candidate for candidate in best if candidate[1][-1] != EOS][:beams]
    return max(finished)[1]


@pytest.mark.parametrize(
    ("name", "beams"),
    [
        ("pre-norm-rotary", 1),
        ("pre-norm-rotary", 3),
        ("pre-norm-rotary", 17),
        ("decoder-only", 2),
        ("rnnsearch", 3),
    ],
)
def test_continuous_batching_finds_what_a_plain_search_finds_alone(name, beams):
    rng = np.random.default_rng(3)
    sources = [sentence(rng, n) for n in rng.integers(2, 5, 9)]
    limits = [13, 3, 12, 7, 2, 10, 11, 4, 13]
    found = search(name, BeamSearch(beams, 3.0), sources, limits, rows=2)
    cases = zip(sources, limits, strict=True)
    expected = [plain_beam_search(name, *case, beams, 3.0) for case in cases]
    assert [hypotheses[0][0] for hypotheses in found] == expected


def test_a_pool_that_is_refilled_in_groups_gives_the_same_and_skips_rows_with_no_limit():
    rng = np.random.default_rng(4)
    sources = [sentence(rng, n) for n in rng.integers(2, 5, 101)]
    limits = rng.choice([0, 2, 5, 9, 13], 101).tolist()
    grouped, alone = (
        search("transformer", BeamSearch(2, 3.0, 2, 0.3), sources, limits, rows=rows)
        for rows in (48, 1)
    )
    for ours, expected, limit in zip(grouped, alone, limits, strict=True):
        assert [each[0] for each in ours] == [each[0] for each in expected]
        assert bool(ours[0][0]) == bool(limit)


@pytest.mark.parametrize(("stop", "length"), [("exact", 60), ("early", 2)])
def test_the_early_stop_gives_up_on_what_could_not_win_within_three_tokens(stop, length):
    """The model ends with the probability 0.9, and otherwise writes its one word.

    With α = 2, one word scores -1.77 and 59 words -1.16. Three words, ending within three more
    tokens, could score at best -2.05.
    """
    model, params = tiny("rnnsearch", 4)
    params = jax.tree.map(np.zeros_like, params)
    params["output_bias"] = np.log([1e-9, 1e-9, 0.9, 0.1], dtype=np.float32)
    beam = BeamSearch(2, 2.0, stop=stop)

    @jax.jit
    def run(source, limits):
        return beam(Stepper([model], [params]), source, limits, 60, letters(4), rows=1)

    assert np.count_nonzero(run(padded([[3, EOS]], 4), np.array([60])).tokens) == length


BANNED = np.isin(np.arange(331), [0, 1, *range(290, 331)])
SPELLING = Utf8Constraint([None if banned else b"word" for banned in BANNED])
AFTER_A_WORD = SPELLING.advance(np.full((2, 3), START), np.full((2, 3), 3))
RULES = SPELLING.rule(AFTER_A_WORD, np.array([[9], [0]]))  # the second sentence has to end
select = jax.jit(lambda so_far, logits: best_candidates(so_far, logits, SPELLING, RULES, 6))


@given(st.integers(0, 1000))
def test_blockwise_selection_equals_sorting(seed):
    rng = np.random.default_rng(seed)
    so_far, logits = rng.normal(size=(2, 3)), rng.normal(size=(2, 3, 331)) + 2 * BANNED
    values, beams, words = jax.device_get(select(so_far, logits))
    totals = np.where(BANNED, -np.inf, so_far[..., None] + np.log(equations.softmax(logits)))
    assert (beams * 331 + words)[0].tolist() == np.argsort(-totals[0].ravel())[:6].tolist()
    assert values[1].tolist() == pytest.approx(
        [*sorted(totals[1, :, EOS], reverse=True), *[-np.inf] * 3], abs=1e-5
    )


@pytest.mark.parametrize("name", ["transformer", "rnnsearch"])
def test_memory_grows_linearly_with_the_beam(name):
    model, params = tiny(name)

    def largest_array(beams):
        program = jax.make_jaxpr(
            lambda p, ids: BeamSearch(beams)(
                Stepper([model], [p]), ids, ids[:, 0], 50, letters(), rows=1
            )
        )
        return largest(program(params, padded([[3, EOS]], 4)).jaxpr)

    def largest(jaxpr):
        inner = (
            largest(each) for equation in jaxpr.eqns for each in jaxprs_in_params(equation.params)
        )
        return max(
            [0, *inner, *(value.aval.size for equation in jaxpr.eqns for value in equation.outvars)]
        )

    assert largest_array(1000) <= 10 * largest_array(100)
