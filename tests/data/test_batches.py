from collections import Counter
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import short_pairs, write_lines

from jaxmt import load_config
from jaxmt.config.data import DataConfig, TokenizerConfig
from jaxmt.data.bucketed_batches import BucketedBatches
from jaxmt.data.corpus import open_corpus
from jaxmt.data.packed_batches import PackedBatches, packed_batches
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.training_set import Sentences, TrainingSet
from jaxmt.data.vocabulary import prepare_tokenizer
from jaxmt.tokens import EOS

PLANS = {"packed": PackedBatches, "bucketed": lambda *arguments: BucketedBatches(*arguments, None)}


def numbered(lengths):
    """Pair i consists of the token i + 3."""
    sides = [
        Sentences(
            np.concatenate([[i + 3] * (n - 1) + [EOS] for i, n in enumerate(side)]), np.array(side)
        )
        for side in zip(*lengths, strict=True)
    ]
    return TrainingSet.unweighted(*sides, str(lengths))


def sentences(row):
    return [(part[0], len(part)) for part in np.split(row, np.flatnonzero(row == EOS) + 1)[:-1]]


@pytest.mark.parametrize("kind", PLANS)
@given(
    st.lists(st.tuples(st.integers(2, 70), st.integers(2, 70)), min_size=1, max_size=60),
    st.integers(72, 300),
)
def test_an_epoch_holds_each_pair_once_whole_and_within_budget(kind, lengths, budget):
    plan, seen = PLANS[kind](numbered(lengths), 1, budget), []
    for step in count(1):
        source, target = plan.batch(step)
        assert target.size <= budget and target.any()
        for rows in zip(source, target, strict=True):
            for (word, n), (same_word, m) in zip(*map(sentences, rows), strict=True):
                assert word == same_word and (n, m) == lengths[word - 3]
                seen.append(word - 3)
        if len(seen) >= len(lengths):
            break
    assert Counter(seen[: len(lengths)]) == Counter(range(len(lengths)))


@pytest.mark.parametrize("kind", PLANS)
def test_a_batch_depends_only_on_seed_and_step_and_hosts_build_their_own_rows(kind):
    """Promises 1 and 2."""
    data = numbered(np.random.default_rng(0).integers(2, 30, (300, 2)).tolist())
    walked, jumped, other = (PLANS[kind](data, seed, 256) for seed in (1, 1, 2))
    batches = [walked.batch(step)[1] for step in range(1, 80)]
    for step in 79, 3, 40:
        assert np.array_equal(jumped.batch(step)[1], batches[step - 1])
        assert not np.array_equal(other.batch(step)[1], batches[step - 1])
    _, share = jumped.fill(*jumped.pairs(3), np.array([1, 999]))
    assert np.array_equal(share[0], batches[2][1]) and not share[1].any()
    assert jumped.batch(10**9)[1].any()


def test_with_a_row_length_long_pairs_get_their_own_batches_and_are_seen_as_often():
    lengths = (
        np.random.default_rng(0)
        .gamma(2, 8, (600, 1))
        .astype(int)
        .repeat(2, axis=1)
        .clip(2, 90)
        .tolist()
    )
    plan, seen, widths = packed_batches(numbered(lengths), 1, 400, 32), Counter(), Counter()
    for step in range(1, round(20 * plan.steps_in_epoch()) + 1):
        source, target = plan.batch(step)
        widths[target.shape[1]] += 1
        for rows in zip(source, target, strict=True):
            for (word, n), (same_word, m) in zip(*map(sentences, rows), strict=True):
                assert (
                    word == same_word
                    and [n, m] == lengths[word - 3]
                    and (m > 32) == (target.shape[1] > 32)
                )
                seen[word] += 1
    assert len(widths) == 2 and widths.most_common(1)[0][0] == 32
    assert len(seen) == 600 and set(seen.values()) <= {19, 20, 21}
    assert np.array_equal(packed_batches(numbered(lengths), 1, 400, 32).batch(step)[1], target)
    assert (
        len(packed_batches(numbered(lengths), 1, 4000, 32).shapes) == 1
    )  # too few long pairs to fill a batch


@pytest.mark.parametrize(
    "name",
    [
        "demo",
        *(
            pytest.param(f"multi30k-en-{code}-transformer", marks=pytest.mark.slow)
            for code in ("fr", "de")
        ),
    ],
)
def test_most_positions_are_real_tokens(name, request):
    if name != "demo":
        request.getfixturevalue("corpora")
    config = load_config(name)
    corpus = open_corpus(config.data)
    data = prepare_training_set(corpus, prepare_tokenizer(corpus, config.tokenizer))
    assert isinstance(data.target.ids, np.memmap)
    for kind, least in ("packed", 0.9), ("bucketed", 0.8):
        plan = PLANS[kind](data, 1, 2048)
        assert (
            np.concatenate([plan.batch(step)[1].ravel() != 0 for step in range(1, 400)]).mean()
            >= least
        )
        assert len(plan.shapes) <= 8


def test_bad_pairs_are_dropped_whole_and_counted_and_a_damaged_cache_is_rebuilt(tmp_path):
    pairs = [
        ("", "Seul."),
        *short_pairs(50),
        ("Alone.", " "),
        ("Long.", "mot " * 40),
        ("a " * 9, "Neuf."),
    ]
    path = write_lines(tmp_path / "pairs", map("\t".join, pairs))
    source = {"tsv": str(path), "source": 1, "target": 2}

    def prepare(**limits):
        corpus = open_corpus(
            DataConfig(train=source, valid=source, max_length=30, max_words=8, **limits)
        )
        tokenizer = prepare_tokenizer(corpus, TokenizerConfig(vocab_size=500))
        data = prepare_training_set(corpus, tokenizer)
        sides = data.source, data.target
        return data, [
            tuple(tokenizer.decode(side[i][:-1].tolist()) for side in sides)
            for i in range(len(data.source))
        ]

    data, kept = prepare()
    assert kept == pairs[1:51] and data.counts == {
        "kept": 50,
        "empty": 2,
        "too_long": 2,
        "beyond_max_pairs": 0,
    }
    np.memmap(data.source.ids.filename, np.uint8, "r+")[0] ^= 1
    assert prepare()[1] == kept
    small, larger = (set(prepare(max_pairs=n)[1]) for n in (10, 20))
    assert len(small) == 10 and small < larger < set(kept)
