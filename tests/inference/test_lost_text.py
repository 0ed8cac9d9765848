"""Paragraphs, tags, and characters that a vocabulary lacks."""

import io
import json

import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st
from support.project import cli, lines_of, pair_file, short_pairs, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.analysis.alignment.links import strongest
from jaxmt.data.corpus import open_corpus
from jaxmt.data.sentences import join_sentences, split_sentences
from jaxmt.data.tokenizing.imported import Imported
from jaxmt.inference.encoding import encode_lines
from jaxmt.inference.results import Translation
from jaxmt.inference.splitting import Place, search_lines
from jaxmt.lifecycle.preflight import prepare
from jaxmt.tokens import EOS, UNK

PAIRS = short_pairs(1030)


def test_a_line_of_several_sentences_comes_back_whole(trained, files, tmp_path):
    translator, sentences = jaxmt.Translator.load(trained()), lines_of(files / "test.en")[:5]
    lines = [" ".join(sentences), sentences[0], " ".join(sentences[1:3]), ""]
    each = translator.translate(sentences)
    assert translator.translate(lines) == [" ".join(each), each[0], " ".join(each[1:3]), ""]
    assert len(translator.translate(lines, split_sentences="never")[0]) < len(" ".join(each)) / 2
    written = cli(
        "translate", trained(), "--split-sentences", "always", "--n-best", 2, text=lines[0] + "\n"
    ).stdout
    best, second = (line.split("\t")[2] for line in written.splitlines())
    assert best == " ".join(each) != second

    source = write_lines(tmp_path / "en", lines[:3])
    reference = write_lines(tmp_path / "fr", translator.translate(lines[:3]))
    scores = jaxmt.evaluate(translator, source, reference)
    assert scores["split_lines"] == 2 and scores["bleu"] == pytest.approx(100)
    assert (
        "2 of the 3 lines"
        in cli("evaluate", trained(), "--source", source, "--reference", reference).stdout
    )


def test_each_sentence_of_a_line_gets_samples_of_its_own(trained):
    options = {"sample": True, "temperature": 2, "split_sentences": "always"}
    (text,) = jaxmt.translate(trained(), ["The cat sees a book. The cat sees a book."], **options)
    assert text[: len(text) // 2] != text[len(text) // 2 + 1 :]


@pytest.mark.parametrize(
    ("whole", "expected"), [("Un. Deux. Trois", "Un. Deux. Trois"), ("Un.", "Un. Deux. Trois.")]
)
def test_a_short_line_is_split_only_if_its_translation_is_far_too_short(whole, expected):
    texts = {Place(1): whole, Place(1, 1): "Un.", Place(1, 2): "Deux.", Place(1, 3): "Trois."}

    def search(sources):
        return {
            place: [Translation(texts[place], -1.0, -1.0, [3, EOS], [], [])] for place in sources
        }

    found = search_lines(
        search, {1: [3, 4, 5, EOS]}, {1: [[3, EOS], [4, EOS], [5, EOS]]}, lambda _: False
    )
    assert found[1][0].text == expected


def test_splitting_loses_no_character_and_leaves_abbreviations_and_numbers():
    assert split_sentences("Mr. Smith paid 3.5 euros.  He left!") == [
        "Mr. Smith paid 3.5 euros.",
        "He left!",
    ]
    assert split_sentences("1. Open it. :-)") == ["1. Open it. :-)"]
    assert join_sentences(split_sentences("猫在睡觉。狗在跑。")) == "猫在睡觉。狗在跑。"
    for text in (
        "« Non. » Puis rien… Oui ?",
        'a.b "c. D" e? ? F',
        "\u200b. .",
        "قال. ثم ذهب؟ نعم",
        "😀. Ok. 😀",
    ):
        assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())


@pytest.mark.parametrize(
    "sentences",
    [
        ['"The cat sleeps.', 'The dog runs."', "(Yes.", "No.)"],
        ["« Non. »", "Puis rien.", "« Oui. »"],
        ["It likes plan B\u00a0.", "The\u00a0.\u00a0.\u00a0. the cat sleeps."],
        ['He asked "Why?" and left.', "It's late."],
    ],
)
def test_quotes_brackets_and_no_break_spaces_hide_no_sentence(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


@given(st.text("aAI1 .!?\u00a0\u3000é猫。\"'(»😀") | st.text())
def test_any_text_is_split_without_loss(text):
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())


def test_a_split_lines_word_links_are_those_of_its_sentences(tagged):
    translator, sentences = jaxmt.Translator.load(tagged), [source for source, _ in PAIRS[:3]]
    lines = [f"<2fr> {text}" for text in (*sentences, " ".join(sentences))]
    *parts, whole = jaxmt.records(translator, lines, alignments=True)
    expected, sources, targets = set(), 0, 0
    for sentence, part in zip(sentences, parts, strict=True):
        links = (link.split("-") for link in part["alignment"].split())
        expected |= {f"{int(i) + sources}-{int(j) + targets}" for i, j in links}
        sources, targets = sources + len(sentence.split()), targets + len(part["text"].split())
    assert set(whole["alignment"].split()) == expected and len(expected) == targets


def both_ways(folder):
    def sources(name, pairs):
        backward = [pair[::-1] for pair in pairs]
        return [
            pair_file(folder / f"{name}-forward", pairs, tag="<2fr>"),
            pair_file(folder / f"{name}-backward", backward, tag="<2en>"),
        ]

    return {"train": sources("train", PAIRS[30:]), "valid": sources("valid", PAIRS[:5]), "test": []}


@pytest.fixture(scope="session")
def tagged(shared, files):
    def build(folder):
        folder.mkdir()
        jaxmt.train(files / "transformer.yaml", folder / "run", {"data": both_ways(folder)})

    return shared("tagged", build) / "run"


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer.kind": "bpe", "data.subword_sampling": 0.9, "data.segmentations": 2},
        {"tokenizer.kind": "unigram", "tokenizer.vocab_size": 400, "data.subword_sampling": 0.1},
        {"tokenizer.kind": "words", "tokenizer.moses": {"source": "en", "target": "fr"}},
        {"tokenizer.kind": "letters"},
    ],
    ids=lambda settings: settings["tokenizer.kind"],
)
def test_a_tag_is_one_token_in_training_and_in_use(files, tmp_path, custom_parts, settings):
    jaxmt.register_tokenizer("letters")(
        type("Letters", (), {"split": staticmethod(list), "join": "".join})
    )
    overrides = {"data": both_ways(tmp_path), "model.tie_embeddings": "none", **settings}
    config = jaxmt.load_config(files / "transformer.yaml", overrides)
    found = prepare(config, open_corpus(config.data))
    plain, *with_tags = found.start.tokenizer.encode(
        ["A cat.", "<2fr> A cat.", "<2en> A cat."], "source"
    )
    assert [ids[1:] for ids in with_tags] == [plain, plain]
    firsts = found.data.source.ids[found.data.source.starts]
    assert (
        set(firsts.tolist()) == {ids[0] for ids in with_tags}
        and len(set(firsts.tolist()) - {UNK}) == 2
    )


@pytest.mark.parametrize(
    "line", ["The cat sees a book.", "<2de> The cat sees a book.", "<2fr>The cat."]
)
def test_a_line_without_a_known_tag_is_refused_by_every_command_and_after_an_export(
    tagged, tmp_path, line
):
    jaxmt.export(tagged, "safetensors", tmp_path / "export")
    for run in tagged, jaxmt.import_model(tmp_path / "export", tmp_path / "imported"):
        sources, targets = ["<2fr> A dog.", "", line], ["Un chien.", "", "Le chat."]
        for command in jaxmt.score, jaxmt.evaluate, jaxmt.align, jaxmt.heads:
            with pytest.raises(JaxmtError, match=r"line 3 .* <2en>, <2fr>"):
                command(run, sources, targets)
        for attempt in (jaxmt.translate, [line]), (jaxmt.inspect, line):
            with pytest.raises(JaxmtError, match="<2en>, <2fr>"):
                attempt[0](run, attempt[1])


def test_an_untagged_test_set_is_refused_before_training(files, tmp_path):
    data = both_ways(tmp_path) | {"test": pair_file(tmp_path / "test", PAIRS[5:9])}
    with pytest.raises(JaxmtError, match=r"data\.test: .*<2en>, <2fr>"):
        jaxmt.train(files / "transformer.yaml", tmp_path / "run", {"data": data})
    assert not (tmp_path / "run").exists()


def test_every_sentence_of_a_line_gets_its_tag(tagged):
    sentences = [source for source, _ in PAIRS[:3]]
    each = jaxmt.translate(tagged, [f"<2fr> {sentence}" for sentence in sentences])
    assert jaxmt.translate(tagged, ["<2fr> " + " ".join(sentences), "<2fr>"]) == [
        " ".join(each),
        "",
    ]


def test_word_links_leave_tags_out(tagged):
    sources, targets = (
        [f"<2fr> {source}" for source, _ in PAIRS[:20]],
        [target for _, target in PAIRS[:20]],
    )
    last_words = [
        f"0-0 {len(source.split()) - 1}-{len(target.split()) - 1}" for source, target in PAIRS[:20]
    ]
    one_way = jaxmt.align(tagged, sources, targets, last_words)
    both = jaxmt.align(
        tagged, sources, [f"<2en> {target}" for target in targets], last_words, reverse=tagged
    )
    for found in one_way, both:
        assert found.settings["gold_base"] == 0
        for links, (source, target) in zip(found.links, PAIRS, strict=False):
            assert all(i < len(source.split()) and j < len(target.split()) for i, j in links)
    # The viewer shows the tag, as column 0. Without that column, its map gives the same links.
    view = jaxmt.inspect(tagged, sources[0], targets[0]).views[0]
    weights = view.map(layer=1, by_norm=True).weights[:-1, 1:-1]
    assert (
        view.source.words[0] == "<2fr>"
        and len(strongest(weights) & one_way.links[0]) > len(weights) / 2
    )


def closed_vocabulary(lines):
    """A SentencePiece model without byte fallback, as T5's and Marian's are."""
    model = io.BytesIO()
    options = {
        "vocab_size": 150,
        "normalization_rule_name": "identity",
        "character_coverage": 1,
        "minloglevel": 2,
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, **options
    )
    return model.getvalue()


def imported_tokenizer(prefix="", codes=()):
    model = closed_vocabulary(
        [*(line for pair in PAIRS for line in pair), *["""It's "so" - translate: «»"""] * 20]
    )
    pieces = [
        *sentencepiece.SentencePieceProcessor(model_proto=model).id_to_piece([*range(3, 150)]),
        *codes,
    ]
    return Imported.of([model] * 2, [pieces] * 2, prefix)


def test_punctuation_that_an_imported_vocabulary_lacks_becomes_ascii():
    tokenizer = imported_tokenizer()
    curly, plain, known = tokenizer.encode(
        ["It’s “so” – so…", """It's "so" - so...""", "«so»"], "source"
    )
    assert curly == plain and UNK not in curly and tokenizer.decode(known) == "«so»"


@pytest.mark.parametrize(
    ("prefix", "line", "message"),
    [
        (
            "translate English to German:",
            "translate English to French: A cat.",
            "puts 'translate English to German:'",
        ),
        ("translate English to German:", "translate English to German: A cat.", None),
        ("", "A cat.", ">>de<<, >>fr<<"),
        (">>fr<<", ">>xx<< A cat.", ">>de<<, >>fr<<"),
        (">>fr<<", ">>de<< A cat.", None),
    ],
)
def test_another_task_or_an_unknown_language_code_is_refused(prefix, line, message):
    tokenizer = imported_tokenizer(prefix, [] if "translate" in prefix else [">>de<<", ">>fr<<"])
    if message:
        with pytest.raises(JaxmtError, match=message):
            encode_lines(tokenizer, [line], "source")
    else:
        assert tokenizer.split_start(line)[1] == "A cat." and not tokenizer.prefix_for(line)
        assert encode_lines(tokenizer, [line], "source")


@pytest.fixture(scope="session")
def closed(shared, files):
    """An imported run whose vocabulary lacks braces, digits and Chinese."""

    def build(folder):
        folder.mkdir()
        (folder / "tokenizer.json").write_bytes(imported_tokenizer().data)
        tokenizer = {
            "kind": "imported",
            "pinned": str(folder / "tokenizer.json"),
            "vocab_size": 8000,
        }
        run = jaxmt.train(
            files / "transformer.yaml", folder / "first", {"tokenizer": tokenizer, "train.steps": 2}
        )
        jaxmt.export(run, "safetensors", folder / "export")
        jaxmt.import_model(folder / "export", folder / "run")

    return shared("closed", build) / "run"


def test_translating_names_the_lines_and_characters_that_the_vocabulary_lacks(closed):
    warning = cli(
        "translate", closed, "--beam", 1, text="A cat.\nThe {cat}.\nA dog.\nThe 猫.\n"
    ).stderr
    assert "lacks '{', '}', '猫', in the source on lines 2, 4" in warning


def test_targets_that_cannot_be_spelt_are_not_scored(closed, caplog):
    for command in jaxmt.score, jaxmt.evaluate:
        with pytest.raises(JaxmtError, match=r"lacks '猫'.*train\.new_vocabulary"):
            command(closed, ["A cat."], ["猫在睡觉"])
    sources, targets = map(list, zip(*PAIRS[:40], ("A cat.", "Un chat 猫."), strict=True))
    assert len(jaxmt.score(closed, sources, targets)) == 41 and "target on line 41" in caplog.text


def test_fine_tuning_on_such_targets_is_refused_and_a_new_vocabulary_is_the_one_remedy_needed(
    closed, files, tmp_path
):
    pairs = [(f"{{city}} {source}", f"{{city}} {target}") for source, target in PAIRS[30:]]
    data = {
        "train": pair_file(tmp_path / "a", pairs, tag="<2fr>"),
        "valid": pair_file(tmp_path / "b", PAIRS[:7], tag="<2fr>"),
    }
    settings = {"data": data, "train.steps": 2, "train.batch_tokens": 384}
    with pytest.raises(JaxmtError, match="tag <2fr> is unknown"):
        jaxmt.train(closed / "config.yaml", tmp_path / "run", settings)
    untagged = {split: {**source, "tag": None} for split, source in data.items()}
    with pytest.raises(JaxmtError, match=r"data\.train: .*lacks '\{', '\}'.*train\.new_vocabulary"):
        jaxmt.train(closed / "config.yaml", tmp_path / "run", settings | {"data": untagged})

    settings["train.new_vocabulary"] = True
    run = jaxmt.train(closed / "config.yaml", tmp_path / "run", settings)
    (ids,) = run.tokenizer.encode(["{city} 猫"], "target")
    assert run.tokenizer.decode(ids) == "{city} 猫" and run.tokenizer.size < 2000
    assert (
        jaxmt.train(closed / "config.yaml", run.folder, settings | {"train.steps": 3}).info()[
            "step"
        ]
        == 3
    )
    assert json.loads(
        cli("translate", run.folder, "--jsonl", "--beam", 1, text="<2fr> {city}\n").stdout
    )["text"]
