"""Attention whose rows don't sum to 1, or hold exact zeros."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxmt
from jaxmt.analysis import heads
from jaxmt.analysis.alignment.aligner import Aligner
from jaxmt.analysis.alignment.mixing import mix_heads
from jaxmt.analysis.attention import AttentionView
from jaxmt.analysis.words import END, Sentence

SOURCES = ["The zebra sees a qux.", "A cat."]
TARGETS = ["Le zèbre voit un qux.", "Un chat."]


def test_a_view_takes_short_rows_and_rows_of_zeros():
    sentence = Sentence([3, 4, 2], ["a", "b", END], ["a", "b", END], [0, 1, 2])
    rows = np.array([[0.1, 0.1, 0], [0, 0, 0], [0, 0.3, 0]], np.float32)
    norms = {"cross": np.array([[[[1, 3, 1]]]], np.float32)}
    view = AttentionView("model", sentence, sentence, "a b", {"cross": rows[None, None]}, norms)
    assert view.map().weights == pytest.approx(rows)
    by_norm = np.array([[0.25, 0.75, 0], [0, 0, 0], [0, 1, 0]])
    assert view.map(by_norm=True).weights == pytest.approx(by_norm)
    assert view.entropy().item() == pytest.approx(1 / 3)


def test_halving_all_weights_halves_the_roles_and_keeps_the_entropy(untrained, monkeypatch):
    translator = untrained("transformer")
    whole = jaxmt.heads(translator, SOURCES, TARGETS, points=0).heads
    attention_weights = heads.attention_weights

    def halved(*arguments):
        return {kind: weights / 2 for kind, weights in attention_weights(*arguments).items()}

    monkeypatch.setattr(heads, "attention_weights", halved)
    monkeypatch.setattr(heads, "_roles_program", heads._roles_program.__wrapped__)
    half = jaxmt.heads(translator, SOURCES, TARGETS, points=0).heads
    for before, after in zip(whole, half, strict=True):
        assert after["entropy"] == pytest.approx(before["entropy"], rel=1e-5)
        for role in "previous_word", "next_word", "end_token":
            if before[role] is not None:
                assert after[role] == pytest.approx(before[role] / 2, rel=1e-5)


def test_a_head_that_looks_at_one_token_or_at_nothing_does_not_count():
    aligning = [[0.3, 0.1], [0.1, 0.3], [0.3, 0.1], [0, 0]]
    staring = [[0, 1], [0, 0], [0, 0], [0, 0]]
    blind = [[0, 0]] * 4
    mixed = mix_heads(jnp.array([[[aligning, staring, blind]]]), jnp.ones((1, 4), bool))
    expected = np.array([[0.75, 0.25], [0.25, 0.75], [0.75, 0.25], [0, 0]])
    assert np.asarray(mixed[0, 0]) == pytest.approx(expected, abs=1e-6)


def test_a_model_that_carries_nothing_from_the_source_still_links_every_word(untrained):
    blind = untrained("transformer").masked("cross:1:1,cross:1:2")
    aligner = Aligner(blind, "output", 1)
    assert all(np.isfinite(weights).all() for weights in aligner.weights(SOURCES, TARGETS, None))
    assert [len(links) for links in aligner.align(SOURCES, TARGETS)] == [5, 2]
