"""Filters, compared with plain loops over the same pairs."""

import random
from itertools import count, islice

import pytest
from support.project import pair_file, short_pairs

import jaxmt
from jaxmt import JaxmtError
from jaxmt.config.choice import Choice
from jaxmt.config.data import DataConfig, Source
from jaxmt.data.corpus import open_corpus
from jaxmt.data.examples import Example
from jaxmt.data.filters import FilterChain, built_in, noise

ORIGIN = Source(source="a", target="b")
ALL = [Choice("duplicates"), Choice("copies"), Choice("length_ratio", {"most": 2})]


def test_each_pair_counts_towards_the_first_filter_that_drops_it(monkeypatch):
    monkeypatch.setattr(built_in, "CHUNK_PAIRS", 37)
    rng = random.Random(0)
    words = ["".join(rng.choices("aB", k=rng.randrange(7))) for _ in range(30)]
    pairs = [(rng.choice(words), rng.choice(words)) for _ in range(1000)]

    expected = []
    counts = {"duplicates": 0, "copies": 0, "length_ratio": 0}
    for index, (source, target) in enumerate(pairs):
        if not source or not target:
            expected.append((source, target))
        elif (source, target) in pairs[:index]:
            counts["duplicates"] += 1
        elif source == target:
            counts["copies"] += 1
        elif not 0.5 <= len(source) / len(target) <= 2:
            counts["length_ratio"] += 1
        else:
            expected.append((source, target))

    chain = FilterChain(ALL)
    for _ in range(2):
        kept = chain.apply(Example(*pair, ORIGIN) for pair in pairs)
        assert [example[:2] for example in kept] == expected
        assert chain.counts == counts and all(counts.values())


def test_filters_stream():
    endless = (Example(f"a{number}", f"b{number}", ORIGIN) for number in count())
    assert len(list(islice(FilterChain(ALL).apply(endless), 5))) == 5


def test_a_pair_is_no_duplicate_under_another_tag_or_language(tmp_path):
    pairs = short_pairs(20)
    source = pair_file(tmp_path / "train", pairs, languages=["en", "fr"])
    train = [source, source, {**source, "tag": "<bt>"}, {**source, "languages": ["en", "oc"]}]
    valid = pair_file(tmp_path / "valid", [("same", "same")] * 3, languages=["en", "fr"])
    corpus = open_corpus(DataConfig(train=train, valid=valid, filters=ALL[:2]))
    assert (corpus.size, corpus.filtered) == (60, {"duplicates": 20, "copies": 0})
    assert len(corpus.valid) == 3


def test_a_users_filter_takes_options_and_its_edit_is_other_data(tmp_path, custom_parts):
    pairs = short_pairs(60)
    config = DataConfig(
        train=pair_file(tmp_path / "train", pairs[5:]),
        valid=pair_file(tmp_path / "valid", pairs[:5]),
        filters={"name": "mine", "word": "cat"},
    )

    @jaxmt.register_filter("mine")
    def without(pairs, word):
        return (pair for pair in pairs if word not in pair.source)

    first = open_corpus(config)
    assert list(first.train()) == [pair for pair in pairs[5:] if "cat" not in pair[0]]
    assert first.filtered == {"mine": 55 - first.size} != {"mine": 0}

    jaxmt.register_filter("mine")(lambda pairs, word: islice(pairs, 7))
    edited = open_corpus(config)
    assert edited.filtered == {"mine": 48} and edited.sha256["train"] != first.sha256["train"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda source, target: True, "def mine"),
        (lambda pair: True, "returned True"),
        (lambda pairs: (True for _ in pairs), "yielded True"),
        (lambda pairs: list(pairs) * 2, "more pairs than it read"),
    ],
)
def test_a_filter_of_another_form_is_told_the_right_one(function, message, custom_parts):
    jaxmt.register_filter("mine")(function)
    with pytest.raises(JaxmtError, match=message):
        list(FilterChain([Choice("mine")]).apply([Example("a", "b", ORIGIN)]))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (Choice("duplicate"), "Did you mean 'duplicates'"),
        (Choice("length_ratio", {"max": 3}), "no option 'max'"),
        (Choice("length_ratio", {"most": 0.5}), "above 1"),
        (Choice("length_ratio", {"most": "three"}), "above 1"),
    ],
)
def test_mistakes_in_the_config_are_named(choice, message):
    with pytest.raises(JaxmtError, match=message):
        list(FilterChain([choice]).apply([]))


def test_a_frequent_target_is_found_among_more_than_can_be_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(noise, "MAX_COUNTED_TARGETS", 50)
    pairs = short_pairs(600)
    pairs[::20] = [(source, "<range>") for source, _ in pairs[::20]]
    found = noise.measure_noise(DataConfig(train=pair_file(tmp_path / "train", pairs)))
    assert [(each.text, each.pairs) for each in found.repeated] == [("<range>", 30)]


def test_the_limit_on_the_length_ratio_follows_the_scripts(tmp_path):
    pairs = [(source, "字" * (len(source) // 4)) for source, _ in short_pairs(200)]
    found = noise.measure_noise(DataConfig(train=pair_file(tmp_path / "train", pairs)))
    assert found.dropped["length_ratio"] == 0


def test_guaranis_duplicates_are_those_that_a_set_finds(corpora):
    origin = {"corpus": "americasnlp2021", "source": "es", "target": "gn"}
    pairs = list(open_corpus(DataConfig(train=origin, valid=origin)).train())
    found = noise.measure_noise(DataConfig(train=origin))
    assert found.dropped["duplicates"] == len(pairs) - len(set(pairs)) == 11_532
    assert found.needed == [Choice("duplicates")]
