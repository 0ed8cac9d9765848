import random

import pytest
from support.project import cli, lines_of, short_pairs, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data import generated
from jaxmt.data.corpus import open_corpus
from jaxmt.data.vocabulary import prepare_tokenizer


def test_the_config_suits_the_corpus_and_moves_with_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "first").mkdir()
    names = "first/a: #1.en", "first/é [b].fr"
    for side, name in enumerate(names):
        write_lines(tmp_path / name, [pair[side] for pair in short_pairs(450)])
    printed = cli(
        "init", "--source", names[0], "--target", names[1], "--out", "first/mine.yaml"
    ).stdout
    config = (tmp_path / "first").rename(tmp_path / "moved") / "mine.yaml"
    assert printed == config.read_text() and len(lines_of(config)) < 25
    plan = jaxmt.plan(config)
    assert plan["parameters"] < 1.5e6 and plan["dropped"] == 0 and 20 < plan["epochs"] < 150
    run = jaxmt.train(
        config, "run", {"train.steps": 2, "model": {"layers": 1, "width": 16}, "decode.beam": 1}
    )
    assert run.test_scores()["sentences"] == 22


def test_long_sentences_and_a_script_of_many_characters_fit(tmp_path):
    rng = random.Random(0)
    rows = [
        (
            " ".join([source] * (1 + n % 12)),
            "".join(chr(0x4E00 + rng.randrange(2500)) for _ in range(20)),
        )
        for n, (source, _) in enumerate(short_pairs(600))
    ]
    table = write_lines(tmp_path / "pairs.tsv", map("\t".join, rows))
    config = jaxmt.init(
        1, 2, tmp_path / "mine.yaml", {"data.train.tsv": str(table), "data.held_out": 10}
    )
    assert (
        config.tokenizer.vocab_size > 2500
        and config.data.held_out == 10
        and config.data.max_length > 80
    )
    assert jaxmt.plan(config)["dropped"] <= 3


def test_mistakes_write_nothing(files, tmp_path):
    source, target, kept = (
        files / "train.en",
        files / "train.fr",
        write_lines(tmp_path / "kept.yaml", ["seed: 7"]),
    )
    for arguments, message in (
        ((source, target, kept), "exists already"),
        ((source, source, tmp_path / "new.yaml"), "same text on both sides"),
        ((source, files / "test.fr", tmp_path / "new.yaml"), "has 1000 lines"),
        ((source, target, tmp_path / "new.yaml", ["train.steps=5"]), "only keys under `data`"),
    ):
        with pytest.raises(JaxmtError, match=message):
            jaxmt.init(*arguments)
    assert list(tmp_path.iterdir()) == [kept] and lines_of(kept) == ["seed: 7"]


@pytest.mark.parametrize("pairs", [500, 6000])
def test_a_script_of_thousands_of_characters_leaves_room_for_merges(tmp_path, pairs):
    rng = random.Random(0)
    words = ["".join(chr(0x4E00 + rng.randrange(1900)) for _ in range(3)) for _ in range(3000)]
    english = [source for source, _ in generated.pairs("train", "en", "fr")[:pairs]]
    source = write_lines(tmp_path / "ja", ["".join(rng.choices(words, k=6)) for _ in english])
    config = jaxmt.init(source, write_lines(tmp_path / "en", english), tmp_path / "config.yaml")
    tokenizer = prepare_tokenizer(open_corpus(config.data), config.tokenizer)
    merges = [piece for piece in tokenizer.vocabulary("target")[259:] if len(piece) > 1]
    assert len(merges) >= 0.5 * 70 * pairs**0.4
