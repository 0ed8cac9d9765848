"""Promise 10: held out means unseen, and overlap is counted by that same rule."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import overlap, pair_file, short_pairs

import jaxmt
from jaxmt import JaxmtError
from jaxmt.config.data import DataConfig
from jaxmt.data.corpus import open_corpus
from jaxmt.data.train_test_overlap import pair_hashes
from jaxmt.lifecycle.preflight import prepare

PAIRS = short_pairs(600)
REVERSED = [pair[::-1] for pair in PAIRS]


def sentences(pairs):
    return {"".join(side.casefold().split()) for pair in pairs for side in pair}


def untagged(pairs):
    return [(source.partition("> ")[2] or source, target) for source, target in pairs]


@pytest.mark.parametrize("forward_tag", [None, "<2fr>"])
def test_training_in_both_directions_sees_no_held_out_pair(tmp_path, forward_tag):
    sources = [
        pair_file(tmp_path / "a", PAIRS, tag=forward_tag),
        pair_file(tmp_path / "b", REVERSED, tag="<2en>"),
    ]
    corpus = open_corpus(DataConfig(train=sources))
    train, valid, test = (
        sentences(untagged(pairs)) for pairs in (corpus.train(), corpus.valid, corpus.test)
    )
    assert valid and test and not train & (valid | test) and not valid & test
    assert corpus.size + corpus.withheld + len(corpus.valid) + len(corpus.test) == 1200
    assert len(train) + len(valid) + len(test) == 1200, "no sentence is lost"


def test_two_source_languages_on_the_same_targets_are_held_out_together(tmp_path):
    german = [(f"Satz {number} auf Deutsch", french) for number, (_, french) in enumerate(PAIRS)]
    corpus = open_corpus(
        DataConfig(train=[pair_file(tmp_path / "a", PAIRS), pair_file(tmp_path / "b", german)])
    )
    assert len(corpus.test) == 60 and len({target for _, target in corpus.test}) == 30
    assert overlap(corpus) == {"valid": 0, "test": 0} and corpus.size == 1200 - 120


@given(seed=st.integers(0, 1000), distinct=st.sampled_from([150, 400, 3000]))
def test_however_pairs_share_sentences_none_that_is_held_out_is_seen(
    tmp_path_factory, seed, distinct
):
    rng, folder = random.Random(seed), tmp_path_factory.mktemp("graph")
    pairs = [
        tuple(rng.choice(["s {}", "S  {}"]).format(rng.randrange(distinct)) for _ in range(2))
        for _ in range(200)
    ]
    corpus, shuffled = (
        open_corpus(DataConfig(train=pair_file(folder / name, lines), held_out=5))
        for name, lines in (("a", pairs), ("b", rng.sample(pairs, len(pairs))))
    )
    assert (
        corpus.valid
        and corpus.test
        and not sentences(corpus.train()) & sentences(corpus.valid + corpus.test)
    )
    assert (corpus.valid, corpus.test) == (shuffled.valid, shuffled.test)


def test_a_corpus_of_a_few_labels_is_refused_with_the_remedy(tmp_path):
    labelled = [(source, f"label {number % 3}") for number, (source, _) in enumerate(PAIRS)]
    with pytest.raises(JaxmtError, match=r"share a sentence .* Give data\.valid"):
        open_corpus(DataConfig(train=pair_file(tmp_path / "a", labelled)))


def test_overlap_counts_either_side_and_only_the_pairs_that_are_trained_on(files, tmp_path):
    same_targets = [
        (f"Another source {number}.", french) for number, (_, french) in enumerate(PAIRS[:10])
    ]
    test = [*same_targets, *REVERSED[10:17], *PAIRS[590:], ("", PAIRS[599][1] + " Oui.")]
    data = {
        "train": pair_file(
            tmp_path / "train", [*PAIRS[:500], (PAIRS[590][0], "long " * 200), ("", "Vide.")]
        ),
        "valid": pair_file(tmp_path / "valid", PAIRS[500:510]),
        "test": pair_file(tmp_path / "test", test, as_is=True),
    }

    def counted(**more):
        config = jaxmt.load_config(
            files / "transformer.yaml", {"data": data | more, "tokenizer.vocab_size": 400}
        )
        return prepare(config, open_corpus(config.data)).pairs

    assert (counted()["test_in_train"], counted()["valid_in_train"]) == (17, 0)
    assert 0 < counted(max_pairs=200)["test_in_train"] < 17


def test_a_tag_that_is_written_within_a_test_line_hides_nothing(tmp_path):
    tested = pair_file(
        tmp_path / "test", [(f"<2fr> {source}", "Autre.") for source, _ in PAIRS[:9]]
    )
    corpus = open_corpus(
        DataConfig(train=pair_file(tmp_path / "a", PAIRS, tag="<2fr>"), test=tested)
    )
    assert corpus.eval_sets["test"].seen_in(pair_hashes(corpus.examples())).all()
