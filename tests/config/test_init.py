import random

import pytest
from support.project import cli, lines_of, pair_file, short_pairs, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data import generated
from jaxmt.data.corpus import open_corpus
from jaxmt.data.vocabulary import prepare_tokenizer
from jaxmt.lifecycle.new_run import create_run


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
    target = write_lines(tmp_path / "en", english)
    # The two sides' lengths are unrelated, so a filter would otherwise shrink the corpus.
    config = jaxmt.init(source, target, tmp_path / "config.yaml", {"data.filters": []})
    tokenizer = prepare_tokenizer(open_corpus(config.data), config.tokenizer)
    merges = [piece for piece in tokenizer.vocabulary("target")[259:] if len(piece) > 1]
    assert len(merges) >= 0.5 * 70 * pairs**0.4


def noisy_pairs():
    """Returns 400 good pairs, and then 100 duplicates, 50 copies and 30 placeholders."""
    pairs = short_pairs(480)
    copies = [(source, source) for source, _ in pairs[400:450]]
    placeholders = [(source, "<range>") for source, _ in pairs[450:] if len(source) > 21]
    return pairs[:400] + pairs[:100] + copies + placeholders, len(placeholders)


def test_a_noisy_corpus_gets_its_filters_and_its_placeholder_named(files, tmp_path):
    pairs, placeholders = noisy_pairs()
    table = pair_file(tmp_path / "pairs.tsv", pairs)["tsv"]
    arguments = ["init", "--source", 1, "--target", 2, "--set", f"data.train.tsv={table}"]
    arguments += ["--set", f"data.valid={{source: {files}/valid.en, target: {files}/valid.fr}}"]
    done = cli(*arguments, "--out", tmp_path / "mine.yaml")
    assert f"100 by duplicates, 50 by copies, {placeholders} by length_ratio" in done.stderr
    for text in done.stderr, done.stdout:
        assert f"'<range>' is the target of {placeholders} different sources" in text
    assert list(open_corpus(jaxmt.load_config(tmp_path / "mine.yaml").data).train()) == pairs[:400]

    cli(*arguments, "--set", "data.filters=[]", "--out", tmp_path / "unfiltered.yaml")
    config = jaxmt.load_config(tmp_path / "unfiltered.yaml")
    assert config.data.filters == ()


def test_a_new_run_on_a_noisy_corpus_warns_unless_it_has_filters(files, tmp_path, caplog):
    noisy = {"data.train": pair_file(tmp_path / "pairs.tsv", noisy_pairs()[0])}
    cases = {"noisy": noisy, "filtered": {**noisy, "data.filters": "copies"}, "clean": {}}
    for name, settings in cases.items():
        config = jaxmt.load_config(
            files / "transformer.yaml", {**settings, "tokenizer.vocab_size": 400}
        )
        caplog.clear()
        (tmp_path / name).mkdir()
        create_run(tmp_path / name, config, open_corpus(config.data))
        assert ("100 by duplicates, 50 by copies" in caplog.text) == (name == "noisy")
        assert ("looks noisy" in caplog.text) == (name == "noisy")


def test_several_languages_take_one_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = short_pairs(520)
    parts = {
        "fr": pairs[20:420],
        "up": [(source, target.upper()) for source, target in pairs[420:]],
    }
    for language, part in parts.items():
        for split, chosen in ("train", part[10:]), ("dev", part[:10]):
            write_lines(tmp_path / f"{split}.{language}.en", [source for source, _ in chosen])
            write_lines(tmp_path / f"{split}.{language}", [target for _, target in chosen])
    arguments = ["init", "--source", "train.{to}.{from}", "--target", "train.{to}"]
    arguments += ["--from", "en", "--to", "fr,up", "--set", "data.valid.source=dev.{to}.en"]
    cli(*arguments, "--set", "data.valid.target=dev.{to}", "--out", "mine.yaml")

    config = jaxmt.load_config("mine.yaml")
    corpus = open_corpus(config.data)
    assert corpus.direction_sizes == {("en", "fr"): 390, ("en", "up"): 90}
    assert corpus.eval_sets["valid"].directions == ["en-fr"] * 10 + ["en-up"] * 10
    assert (config.data.temperature, config.train.select_by) == (5, "chrf++")
    assert len(lines_of(tmp_path / "mine.yaml")) < 32 and jaxmt.plan(config)["dropped"] == 0

    listed = {"data.train": [each.model_dump(exclude_defaults=True) for each in config.data.train]}
    assert jaxmt.init([], [], "listed.yaml", listed).data.train == config.data.train
    for more, message in (
        (["--set", "data.valid.target=dev.fr"], "for both fr and up. Write {to}"),
        (["--to", ""], "has an empty value"),
        (["--to", "de", "--target", "train.fr"], "has 2 values, but there are 3 pairs"),
    ):
        assert message in cli(*arguments, *more, "--out", "bad.yaml", status=1).stderr
    with pytest.raises(JaxmtError, match=r"--from.*--to.*or neither"):
        jaxmt.init("train.fr.en", "train.fr", "bad.yaml", to="fr")


def test_a_task_on_single_words_gets_characters_and_no_bleu(tmp_path):
    rng = random.Random(0)
    stems = ["".join(rng.choices("abcdefgh", k=6)) for _ in range(300)]
    table = pair_file(tmp_path / "forms.tsv", [(f"{stem} V;PST", f"{stem}ed") for stem in stems])
    config = jaxmt.init(1, 2, tmp_path / "mine.yaml", {"data.train.tsv": table["tsv"]})
    assert config.tokenizer.kind.name == "characters" and not config.data.filters
    assert (config.train.select_by, config.decode.metrics) == ("chrf", ("chrf", "exact_match"))
