"""A weight is a sampling rate, and a subset is all that its run knows."""

import logging
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import pair_file, short_pairs

import jaxmt
from jaxmt.data.corpus import open_corpus
from jaxmt.data.epochs import Epochs
from jaxmt.lifecycle.preflight import prepare

PAIRS = short_pairs(1000)


def prepared(files, kind, **settings):
    config = jaxmt.load_config(files / f"{kind}.yaml", {"tokenizer.vocab_size": 400, **settings})
    return prepare(config, open_corpus(config.data))


@given(
    groups=st.dictionaries(st.sampled_from([0.01, 0.1, 0.25, 0.7]), st.integers(1, 50), min_size=1)
)
def test_every_item_comes_as_often_as_its_rate_says(groups):
    rates = np.array([1.0] * 30 + [rate for rate, size in groups.items() for _ in range(size)])
    epochs = Epochs(rates, 1)
    drawn = [epochs.items(epoch) for epoch in range(200)]
    assert {len(items) for items in drawn} == {epochs.size}
    expected = rates / rates.sum() * epochs.size * 200
    assert np.abs(np.bincount(np.concatenate(drawn), minlength=len(rates)) - expected).max() < 3


@pytest.mark.parametrize("weight", [0.1, 2.5])
def test_every_pair_of_a_weighted_source_gets_its_turn(files, tmp_path, kind, weight):
    sources = [
        pair_file(tmp_path / "a", PAIRS[:640]),
        pair_file(tmp_path / "b", PAIRS[640:], weight=weight),
    ]
    found = prepared(files, kind, **{"data.train": sources})
    plan, tokenizer, counts = found.plan, found.start.tokenizer, Counter()
    steps = round(40 * plan.data.epoch_tokens / plan.tokens_per_step())
    for step in range(1, steps + 1):
        text = " ".join(tokenizer.decode(row.tolist()) for row in plan.batch(step)[0])
        counts.update(sentence.strip() + "." for sentence in text.split(".") if sentence.strip())
    plain, weighted = (
        [counts[source] for source, _ in part] for part in (PAIRS[:640], PAIRS[640:])
    )
    assert np.mean(plain) == pytest.approx(40, rel=0.02) and np.mean(weighted) == pytest.approx(
        40 * weight, rel=0.03
    )
    assert min(weighted) >= 0.75 * 40 * weight and plan.pairs_reached(steps) == 1000


def test_the_log_says_how_many_pairs_the_steps_reach(files, tmp_path, caplog):
    caplog.set_level(logging.INFO, "jaxmt")
    sources = [
        pair_file(tmp_path / "a", PAIRS[30:130]),
        pair_file(tmp_path / "b", PAIRS[640:], weight=0.1),
    ]
    config = jaxmt.load_config(
        files / "transformer.yaml", {"data.train": sources, "train.steps": 6, "data.test": []}
    )
    jaxmt.train(config, tmp_path / "run")
    plan = prepare(config, open_corpus(config.data)).plan
    reached = {pair for step in range(1, 7) for pair in plan.pairs(step)[1].ravel().tolist()} - {-1}
    assert (
        "an epoch draws 136 pairs" in caplog.text
        and f"reach {len(reached)} of the 460 pairs" in caplog.text
    )


@pytest.mark.parametrize(
    "tokenizer", [{"kind": "bpe"}, {"kind": "words", "moses": {"source": "en", "target": "fr"}}]
)
def test_a_subsets_tokenizer_is_that_of_a_corpus_with_only_those_pairs(files, tmp_path, tokenizer):
    numbered = [(f"{source} n{number}", target) for number, (source, target) in enumerate(PAIRS)]
    settings = {"tokenizer": {**tokenizer, "vocab_size": 400}, "model.tie_embeddings": "none"}
    whole = {**settings, "data.train": pair_file(tmp_path / "all", numbered)}
    small, large = (
        prepared(files, "transformer", **whole, **{"data.max_pairs": size}) for size in (200, 600)
    )
    kept = np.random.default_rng(0).permutation(1000) < 200
    subset = pair_file(
        tmp_path / "subset", [pair for pair, is_kept in zip(numbered, kept, strict=True) if is_kept]
    )
    alone = prepared(files, "transformer", **settings, **{"data.train": subset})
    assert small.start.tokenizer.data == alone.start.tokenizer.data != large.start.tokenizer.data
    assert np.array_equal(small.data.hashes(), alone.data.hashes())
    assert np.isin(small.data.hashes(), large.data.hashes()).all()


def test_a_subset_has_its_full_size_although_long_pairs_are_dropped(files, tmp_path):
    pairs = [
        (source, target * (9 if number % 10 == 0 else 1))
        for number, (source, target) in enumerate(PAIRS)
    ]
    data = {"train": pair_file(tmp_path / "a", pairs), "max_pairs": 300, "max_length": 50}
    assert prepared(files, "transformer", data=data).pairs["kept"] == 300
