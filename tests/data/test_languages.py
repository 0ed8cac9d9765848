"""Languages as data: directions, their tokens and shares, and text that a model wrote."""

from collections import Counter

import numpy as np
import pytest
from support.project import overlap, pair_file, short_pairs, write_lines

from jaxmt import JaxmtError, load_config
from jaxmt.config import dump_config
from jaxmt.config.data import DataConfig, TokenizerConfig
from jaxmt.data.batches import NO_PAIR
from jaxmt.data.bucketed_batches import BucketedBatches
from jaxmt.data.corpus import open_corpus
from jaxmt.data.locate_data import files_sha256, found_in
from jaxmt.data.packed_batches import packed_batches
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.sources import lines_to_translate
from jaxmt.data.subset import vocabulary_copies
from jaxmt.data.tags import Tags
from jaxmt.data.train_test_overlap import sentence_hash
from jaxmt.data.vocabulary import prepare_tokenizer
from jaxmt.lifecycle.preflight import prepare

PAIRS = short_pairs(700)
GREEK_LETTERS = "αβγδεζηθικλμνξοπρστυφχψω"
GREEK = str.maketrans("abcdefghijklmnopqrstuvwx", GREEK_LETTERS)
SUBWORDS = TokenizerConfig(vocab_size=500)
MODEL = {"layers": 1, "width": 16, "heads": 2, "tie_embeddings": "target"}


def in_greek(pairs):
    return [(english, french.translate(GREEK)) for english, french in pairs]


def two_directions(folder, **settings):
    """Return 540 pairs into French and 60 into a made-up language, with validation for both."""
    return {
        "train": [
            pair_file(folder / "fr", PAIRS[:540], languages=["en", "fr"]),
            pair_file(folder / "el", in_greek(PAIRS[540:600]), languages=["en", "el"]),
        ],
        "valid": [
            pair_file(folder / "valid-fr", PAIRS[600:606], languages=["en", "fr"]),
            pair_file(folder / "valid-el", in_greek(PAIRS[606:612]), languages=["en", "el"]),
        ],
        **settings,
    }


def encoded(data, tokenizer_config=SUBWORDS):
    config = DataConfig(**data)
    corpus = open_corpus(config)
    tokenizer = prepare_tokenizer(corpus, tokenizer_config).with_tags(Tags.of(config))
    return corpus, tokenizer, prepare_training_set(corpus, tokenizer)


def checked(data):
    config = load_config({"data": data, "tokenizer": {"vocab_size": 500}, "model": MODEL})
    return prepare(config, open_corpus(config.data))


def test_naming_the_only_direction_changes_nothing(tmp_path):
    plain, named = (
        encoded({"train": pair_file(tmp_path / "a", PAIRS, **keys), **more})
        for keys, more in [({}, {}), ({"languages": ["en", "fr"]}, {"temperature": 3})]
    )
    assert plain[0].sha256 == named[0].sha256
    assert plain[1].data == named[1].data
    plans = [packed_batches(each[2], 1, 256, None) for each in (plain, named)]
    assert plans[0].sha256(50) == plans[1].sha256(50)
    assert named[0].eval_sets["valid"].directions is None
    assert named[1].mark(["a cat"], to="fr", from_="en") == ["a cat"]
    with pytest.raises(JaxmtError, match=r"no target language 'de'.*are: fr"):
        named[1].mark(["a cat"], to="de")
    with pytest.raises(JaxmtError, match="has no name"):
        plain[1].mark(["a cat"], to="fr")


@pytest.mark.parametrize(
    "tokenizer_config",
    [
        SUBWORDS,
        TokenizerConfig(kind="characters"),
        TokenizerConfig(kind="words", moses={"source": "en", "target": "fr"}),
    ],
    ids=lambda config: config.kind.name,
)
def test_training_and_translation_read_the_same_reserved_token(tmp_path, tokenizer_config):
    data = two_directions(tmp_path)
    data["train"][1]["tag"] = "<bt>"
    corpus, tokenizer, training_set = encoded(data, tokenizer_config)

    lines = tokenizer.mark([english for english, _ in PAIRS[:540]], to="fr")
    lines += tokenizer.mark([f"<bt> {english}" for english, _ in PAIRS[540:600]], to="el")
    trained = [training_set.source[pair].tolist() for pair in range(600)]
    assert trained == tokenizer.encode(lines, "source")
    start = tokenizer.pieces(trained[-1][:2], "source")
    assert [piece.lstrip("▁") for piece in start] == ["<2el>", "<bt>"]
    assert tokenizer.split_start(lines[-1]) == (["<2el>", "<bt>"], PAIRS[599][0])

    valid = corpus.eval_sets["valid"]
    assert valid.directions == ["en-fr"] * 6 + ["en-el"] * 6
    assert valid.sources_for(tokenizer)[6] == f"<2el> {valid.plain_sources[6]}"


def test_a_missing_unknown_or_contradicted_language_is_refused_with_the_list(tmp_path):
    _, tokenizer, _ = encoded(two_directions(tmp_path))
    marked = tokenizer.mark(["a cat", "", " "], to="el", from_="en")
    assert marked == ["<2el> a cat", "", " "]
    assert tokenizer.mark(marked) == tokenizer.mark(marked, to="el") == marked
    for lines, languages, message in [
        (["a cat"], {}, "--to.*are: el, fr"),
        ([], {"to": "de"}, "no target language 'de'.*are: el, fr"),
        ([], {"to": "fr", "from_": "fr"}, "no source language 'fr'.*are: en"),
        (marked, {"to": "fr"}, "starts with <2el>"),
    ]:
        with pytest.raises(JaxmtError, match=message):
            tokenizer.mark(lines, **languages)


def test_formats_name_their_languages_unless_tags_already_do():
    forward = {"corpus": "generated", "source": "en", "target": "fr"}
    backward = {"corpus": "generated", "source": "fr", "target": "en"}
    both = DataConfig(train=[forward, backward])
    assert [str(direction) for direction in both.directions] == ["en-fr", "fr-en"]
    assert DataConfig(train={**forward, "both_directions": True}).directions == both.directions
    by_hand = DataConfig(train=[{**forward, "tag": "<2fr>"}, {**backward, "tag": "<2en>"}])
    assert Tags.of(by_hand) == Tags(known=("<2en>", "<2fr>"), required=True)
    wmt = DataConfig(train={"xml": "wmt.xml", "source": "en", "target": "de:A"})
    assert wmt.directions == (("en", "de"),)


def test_a_fine_tuned_model_keeps_only_the_languages_that_have_tokens():
    french, german = Tags(directions=[("en", "fr")]), Tags(directions=[("en", "de")])
    assert german.after(french) == german
    both = Tags(directions=[("en", "de"), ("en", "fr")])
    assert german.after(both).target_tokens == {"de": "<2de>", "fr": "<2fr>"}


@pytest.mark.parametrize("layout", ["packed", "bucketed"])
def test_temperature_sets_each_directions_share_of_batches_that_are_addressed_by_step(
    tmp_path, layout
):
    corpus, tokenizer, data = encoded(two_directions(tmp_path, temperature=2))

    def plan():
        if layout == "packed":
            return packed_batches(data, 1, 256, None)
        return BucketedBatches(data, 1, 256, None)

    # The sizes are 9 to 1, so their square roots are 3 to 1.
    assert [(str(name), pairs) for name, pairs, _ in data.directions] == [
        ("en-el", 60),
        ("en-fr", 540),
    ]
    assert [each.share for each in data.directions] == pytest.approx([0.25, 0.75])
    in_order = plan()
    steps = round(in_order.steps_for_epochs(20))
    drawn = Counter()
    for step in range(1, steps + 1):
        _, pairs = in_order.pairs(step)
        first_ids = [data.source[entry][0] for entry in pairs[pairs != NO_PAIR]]
        drawn.update(tokenizer.pieces(first_ids, "source"))
    assert drawn == pytest.approx({"▁<2el>": 20 * 150, "▁<2fr>": 20 * 450}, rel=0.02)
    np.testing.assert_array_equal(plan().batch(steps)[0], in_order.batch(steps)[0])

    copies = vocabulary_copies(corpus)
    assert (copies[:540].sum(), copies[540:].sum()) == (450, 150)


def test_temperature_gives_a_small_language_more_of_the_vocabulary(tmp_path):
    def greek_pieces(temperature):
        _, tokenizer, _ = encoded(two_directions(tmp_path, temperature=temperature))
        return sum(piece[-1] in GREEK_LETTERS for piece in tokenizer.vocabulary("target"))

    assert greek_pieces(100) > 1.5 * greek_pieces(1)


def test_every_direction_gets_held_out_pairs_that_no_direction_trains_on(tmp_path):
    # The small language translates sentences that the large one has too.
    large = pair_file(tmp_path / "fr", PAIRS, languages=["en", "fr"], both_directions=True)
    small = pair_file(tmp_path / "el", in_greek(PAIRS[:60]), languages=["en", "el"])
    corpus = open_corpus(DataConfig(train=[large, small], held_out=10))

    assert overlap(corpus) == {"valid": 0, "test": 0}
    assert not corpus.eval_sets["test"].seen_in(corpus.eval_sets["valid"].hashes).any()
    for held in corpus.eval_sets.values():
        sizes = Counter(held.directions)
        assert sizes["en-fr"] == sizes["fr-en"] == 10 and 3 <= sizes["en-el"] <= 10
    trained = {(example.source, example.target) for example in corpus.examples()}
    kept = [pair for pair in PAIRS if pair in trained]
    assert len(kept) == 680 and all(pair[::-1] in trained for pair in kept)
    assert corpus.withheld == 0


def test_the_hashes_of_a_run_cover_which_text_is_in_which_language(tmp_path):
    data = two_directions(tmp_path)
    before = open_corpus(DataConfig(**data)).sha256
    for split in ("train", "valid"):
        data[split][0]["languages"], data[split][1]["languages"] = ["en", "el"], ["en", "fr"]
    after = open_corpus(DataConfig(**data)).sha256
    assert before["train"] != after["train"] and before["valid"] != after["valid"]


def test_a_bilingual_baseline_keeps_only_the_sets_of_its_own_direction(tmp_path):
    data = two_directions(tmp_path)
    french, greek = data["valid"]
    both_ways = {**french, "both_directions": True}
    backward = pair_file(tmp_path / "back", [p[::-1] for p in PAIRS[:99]], languages=["fr", "en"])
    config = DataConfig(train=backward, valid=[greek, both_ways], tests={"greek": greek})
    corpus = open_corpus(config.with_trained_directions_only())
    assert corpus.valid == [pair[::-1] for pair in PAIRS[600:606]]
    assert not corpus.tests


def test_sources_whose_languages_do_not_fit_are_refused(tmp_path):
    data = two_directions(tmp_path)
    french, greek = data["train"]
    valid = data["valid"][0]
    empty = pair_file(tmp_path / "empty", [("a cat", "")], languages=["en", "de"])
    for changes, message in [
        ({"train": [french, greek, {**french, "languages": None}]}, "train .*names no languages"),
        ({"valid": {**valid, "languages": None}}, "valid .*names no languages.*en-el, en-fr"),
        ({"valid": {**valid, "languages": ["en", "fra"]}}, "are: el, fr.*Did you mean 'fr'"),
        ({"train": french}, "valid-el.*no target language 'el'"),
        ({"train": [french, greek, empty]}, "No training pair of en-de"),
        ({"train": [french, {**greek, "tag": "<2el>"}]}, "Remove that tag"),
        ({"train": {**french, "languages": "en-fr"}}, r"as in \[es, gn\]"),
        ({"train": {**french, "languages": None, "both_directions": True}}, "needs the languages"),
        ({"train": french, "temperature": 5}, "temperature has no effect"),
        ({"temperature": 0.3}, "greater than or equal to 1"),
    ]:
        with pytest.raises(JaxmtError, match=message):
            checked(data | changes)


def test_filters_drop_training_pairs_before_they_are_reversed_and_are_counted(tmp_path):
    copies = [(english, english) for english, _ in PAIRS[300:307]]
    noisy = [*PAIRS[:300], *PAIRS[:20], *copies]
    data = {
        "train": pair_file(tmp_path / "a", noisy, languages=["en", "fr"], both_directions=True),
        "valid": pair_file(tmp_path / "b", [PAIRS[400]] * 2 + copies[:1], languages=["en", "fr"]),
    }
    pairs = checked({**data, "filters": ["duplicates", "copies"]}).pairs
    assert (pairs["filtered_duplicates"], pairs["filtered_copies"]) == (20, 7)
    assert (pairs["kept"], pairs["valid"], pairs["valid_in_train"]) == (600, 3, 0)
    assert checked(data).pairs["kept"] == 654


def with_translations(config, folder, lines, seen):
    """Return the config as it is once the teacher of its last source has written these lines."""
    folder.mkdir()
    np.save(folder / "seen.npy", np.array([sentence_hash(line) for line in seen], np.uint64))
    file = write_lines(folder / "translations", lines)
    *given, generated = config.data.train
    train = (*given, generated.with_translations(folder, file))
    return config.model_copy(update={"data": config.data.model_copy(update={"train": train})})


def test_a_teachers_text_is_trained_on_never_held_out_and_brings_what_the_teacher_saw(tmp_path):
    english, french = zip(*PAIRS[400:], strict=True)
    write_lines(tmp_path / "mono.fr", french)
    real = pair_file(tmp_path / "real", PAIRS[:400])
    (tmp_path / "config.yaml").write_text(
        f"data:\n  train:\n  - {real}\n"
        "  - {source: {translated_by: reverse, beam: 1}, target: mono.fr}\n"
        f"tokenizer: {{vocab_size: 500}}\nmodel: {MODEL}\n"
    )
    config = load_config(tmp_path / "config.yaml")
    (teacher,) = config.data.teachers
    assert (teacher.translated_by, teacher.options) == (str(tmp_path / "reverse"), {"beam": 1})
    assert tuple(lines_to_translate(config.data.train[1])) == french

    without = open_corpus(DataConfig(train=real))
    seen = [target for _, target in without.test[:3]]
    written = with_translations(config, tmp_path / "text", english, seen)
    corpus = open_corpus(written.data)
    assert (corpus.valid, corpus.test) == (without.valid, without.test)
    assert list(corpus.train()) == [*without.train(), *PAIRS[400:]]
    prepared = prepare(written, corpus)
    assert (prepared.pairs["test_in_train"], prepared.pairs["test_in_parent"]) == (0, 3)
    assert corpus.eval_sets["test"].seen_in(prepared.seen()).sum() == 3

    (tmp_path / "stored.yaml").write_text(dump_config(written))
    assert load_config(tmp_path / "stored.yaml") == written
    recorded = files_sha256(written.data)
    (tmp_path / "text").rename(tmp_path / "moved")
    assert open_corpus(found_in(tmp_path, written.data, recorded)).sha256 == corpus.sha256

    with pytest.raises(JaxmtError, match="one line for each"):
        open_corpus(with_translations(config, tmp_path / "short", english[1:], seen).data)


def test_a_teacher_can_translate_one_side_of_any_format(tmp_path):
    teacher = {"translated_by": "base"}
    table = pair_file(tmp_path / "a", PAIRS[:9], target=teacher, languages=["en", "fr"])
    named = {"corpus": "generated", "source": teacher, "target": "fr", "languages": ["en", "fr"]}
    distilled, back_translated = DataConfig(train=[table, named]).train
    assert list(lines_to_translate(distilled)) == [english for english, _ in PAIRS[:9]]
    assert PAIRS[0][1] in lines_to_translate(back_translated)
    assert str(distilled.teacher_direction) == "en-fr"
    assert str(back_translated.teacher_direction) == "fr-en"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"train": {"source": "a", "target": {"translated_by": "x", "baem": 2}}}, "mean 'beam'"),
        ({"train": {"source": "a", "target": {"translated_by": "x", "top_k": 0}}}, "top_k: should"),
        ({"train": {"source": "a", "target": {"translate_by": "x"}}}, "translated_by"),
        ({"train": {"source": "a", "target": {"translated_by": None}}}, "a run's folder"),
        ({"train": {side: {"translated_by": "x"} for side in ("source", "target")}}, "only one"),
        ({"train": [], "test": {"source": "a", "target": {"translated_by": "x"}}}, "data.train"),
    ],
)
def test_a_misplaced_or_misspelt_teacher_is_refused(data, message):
    with pytest.raises(JaxmtError, match=message):
        load_config({"data": data})
