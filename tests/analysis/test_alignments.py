import json

import numpy as np
import pytest
from scipy.stats import entropy, gmean
from support import equations
from support.architectures import CONFIGS
from support.project import cli, lines_of, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.analysis.alignment.aligner import Aligner
from jaxmt.analysis.alignment.gold import alignment_scores, read_gold, warn_if_misread
from jaxmt.analysis.alignment.symmetrize import by_weights, grow_diag
from jaxmt.analysis.words import sentences_from_text
from jaxmt.data.inputs import read_lines

SOURCES = ["The zebra sees a qux.", "", "Two\tkings want a\u00a0car.", "A cat."]
TARGETS = ["Le zèbre voit un très grand qux.", "Rien.", "Deux  rois veulent €.", ""]


def pieces_of(translator, line):
    return [
        translator.tokenizer.encode([word], "source")[0][:-1]
        for word in line.replace("\t", " ").split(" ")
        if word
    ]


def ids_of(pieces):
    return [*(token for word in pieces for token in word), 2]


def spans(pieces):
    return np.split(np.arange(sum(map(len, pieces))), np.cumsum([*map(len, pieces)])[:-1])


def word_weights(name, translator, source, target, reading, layer):
    """Word by word. The attention is the equations', and the norms are tested in test_heads.py."""
    pieces = [pieces_of(translator, line) for line in (source, target)]
    weights = equations.forward(CONFIGS[name], translator.params[0], *map(ids_of, pieces))[1][
        layer - 1
    ]
    carried = weights * jaxmt.inspect(translator, source, target).views[0].norms["cross"][layer - 1]
    gazes = carried / carried.sum(axis=-1, keepdims=True)
    mixed = sum(
        x * entropy(gaze, gaze.mean(axis=0), axis=1).mean() ** 4
        for x, gaze in zip(carried, gazes, strict=True)
    )
    mixed /= mixed.sum(axis=-1, keepdims=True)
    columns, rows = map(spans, pieces)
    return np.array(
        [
            [mixed[row + (reading == "input")][:, x].sum() / len(row) for x in columns]
            for row in rows
        ]
    )


def links_of(words):
    return {(i, j) for j, i in enumerate((words / (words.sum(axis=0) + 0.01)).argmax(axis=1))}


@pytest.mark.parametrize(
    ("name", "reading", "layer"),
    [("transformer", "input", 1), ("transformer", "output", 2), ("rnnsearch", "output", 1)],
)
def test_links_are_those_of_the_equations(untrained, monkeypatch, name, reading, layer):
    monkeypatch.setattr("jaxmt.analysis.alignment.aligner.PAIRS_AT_ONCE", 2)
    translator = untrained(name)
    expected = [
        links_of(word_weights(name, translator, source, target, reading, layer))
        if source and target
        else set()
        for source, target in zip(SOURCES, TARGETS, strict=True)
    ]
    assert Aligner(translator, reading, layer).align(SOURCES, TARGETS) == expected
    assert [len(links) for links in expected] == [7, 0, 4, 0]


def test_each_choice_counts_by_how_often_it_agrees_with_deleting_words(untrained, monkeypatch):
    monkeypatch.setattr("jaxmt.analysis.alignment.probing.CLEAR_LOSS_NATS", 0)
    translator, source, target = untrained("transformer"), SOURCES[0], TARGETS[0]
    words, written = pieces_of(translator, source), pieces_of(translator, target)

    def log_probs(kept):
        logits = equations.forward(
            CONFIGS["transformer"], translator.params[0], ids_of(kept), ids_of(written)
        )[0]
        each = np.log(equations.softmax(logits))[np.arange(len(logits)), ids_of(written)]
        return np.array([each[span].sum() for span in spans(written)])

    losses = np.array(
        [log_probs(words) - log_probs(words[:i] + words[i + 1 :]) for i in range(len(words))]
    )
    shown = {
        (i, j)
        for i, j in enumerate(losses.argmax(axis=1))
        if losses[i, j] == losses[:, j].max() > 0
    }
    maps = [
        word_weights("transformer", translator, source, target, x, n)
        for x in ("output", "input")
        for n in (1, 2)
    ]
    shares = (
        np.array([len(links_of(each) & shown) for each in maps]) + np.array([0.5, 1, 0.5, 0.5])
    ) ** 4
    probe = (
        sentences_from_text(translator.tokenizer, [source], "source")[0],
        sentences_from_text(translator.tokenizer, [target], "target")[0],
    )
    monkeypatch.setattr("jaxmt.analysis.alignment.aligner.probe_pairs", lambda _: [probe])
    aligner = Aligner(translator)
    (found,) = aligner.weights([source], [target], None)
    assert len(set(shares)) > 1 and aligner.shares == pytest.approx(shares / shares.sum())
    assert found == pytest.approx(
        gmean(maps, weights=np.ones_like(maps) * shares[:, None, None]), rel=5e-3
    )


def test_a_pair_gets_the_same_links_alone_and_anywhere_in_a_file(untrained, files):
    translator = untrained("transformer")
    sources, targets = lines_of(files / "train.en")[:150], lines_of(files / "train.fr")[:150]
    forward, backward = (
        jaxmt.align(translator, sources[::step], targets[::step]) for step in (1, -1)
    )
    assert forward.links == backward.links[::-1] and forward.settings == backward.settings
    assert jaxmt.align(translator, sources[77:78], targets[77:78]).links == forward.links[77:78]


def test_a_shortlist_that_finds_its_unknown_word_easy_is_not_taken_to_run_backwards(
    files, tmp_path
):
    words = {
        "tokenizer": {"kind": "words", "vocab_size": 60},
        "model.tie_embeddings": "target",
        "data.test": [],
    }
    run = jaxmt.train(files / "transformer.yaml", tmp_path, {**words, "train.steps": 10})
    assert len(jaxmt.align(run, files / "test.en", files / "test.fr").links) == 23
    with pytest.raises(JaxmtError, match="other way round"):
        jaxmt.align(run, files / "test.fr", files / "test.en")


def test_a_trained_model_aligns_by_the_reading_that_it_uses(files, trained):
    """One layer has no step to spare for the word that it reads."""
    found = jaxmt.align(trained(), files / "test.en", files / "test.fr")
    assert found.settings["reading"] == "output" and found.settings["shares"]["output:1"] > 0.9


def test_both_directions_weights_give_strong_links_and_mutual_choices():
    forward = np.array([[0.9, 0.1, 0.0], [0.4, 0.2, 0.0], [0.0, 0.2, 0.1]])
    backward = np.array([[0.9, 0.4, 0.0], [0.1, 0.1, 0.2], [0.0, 0.0, 0.1]])
    assert by_weights(forward, backward) == {(0, 0), (0, 1), (1, 2)}


def test_what_a_model_lacks_is_refused(untrained):
    with pytest.raises(JaxmtError, match="has no attention"):
        Aligner(untrained("rnnencdec"))
    with pytest.raises(JaxmtError, match=r"no layer 0\. This model has 2"):
        Aligner(untrained("transformer"), layer=0)
    assert Aligner(untrained("rnnencdec", "rnnsearch")).candidates == [
        (1, "output", 1),
        (1, "input", 1),
    ]


def test_grow_diag_adds_neighbours_that_reach_a_new_word():
    both = {(0, 0), (1, 1), (5, 5)}
    between_aligned, far, chain = {(0, 1)}, {(7, 0)}, {(4, 4), (3, 4)}
    assert grow_diag(both | between_aligned | chain, both | far | {(1, 2)}) == both | chain | {
        (1, 2)
    }


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["0-0 1p1 1-2", "", "0?1 0-0 0-0"], {}),
        (["1-1 2p2 2-3", "", "1p2 1-1"], {}),
        (["1-1 2p2 3-2", "", "2p1 1-1"], {"swapped": True}),
    ],
)
def test_scores_by_hand_in_either_base(lines, options):
    gold = read_gold(lines, "gold", [(2, 3), (1, 1), (1, 2)], **options)
    found = [
        {(0, 0), (1, 1), (0, 2)},
        {(0, 0)},
        {(0, 0)},
    ]  # of five, two are sure and one more is possible
    assert alignment_scores(found, gold) == pytest.approx(
        {"precision": 60, "recall": 200 / 3, "aer": 100 * 3 / 8}
    )


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("1-1 1-2", {}, "from 0 or from 1.*--gold-base"),
        ("1-1 2-4", {"base": 0}, "does not count from 0: line 1 links source word 2 of 2"),
        ("0-0 1-1", {"base": 1}, "does not count from 1"),
        ("0-1 2-4", {}, "does not fit these sentences.*NULL"),
        ("1-1 4-2", {}, "other way round"),
        ("1-1 2:2", {}, "gold, line 1, has '2:2'"),
        ("0p0", {}, "no sure links"),
    ],
)
def test_a_gold_file_is_never_guessed_at(line, options, message):
    with pytest.raises(JaxmtError, match=message):
        read_gold([line], "gold", [(2, 4)], **options)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"base": 1}, None),
        ({"base": 0}, "counted from 1"),
        ({"base": 1, "swapped": True}, "the other order"),
    ],
)
def test_a_wrong_assumption_that_fits_is_pointed_out(caplog, options, warning):
    warn_if_misread([{(0, 1), (2, 0)}], read_gold(["1-2 3-1"], "gold", [(5, 5)], **options))
    assert warning in caplog.text if warning else not caplog.text


def test_the_hansards_gold_links(corpora):
    *sides, lines = (
        read_lines(corpora / f"hansards/gold-test.{suffix}.gz") for suffix in ("en", "fr", "links")
    )
    sizes = [(len(en.split()), len(fr.split())) for en, fr in zip(*sides, strict=True)]
    gold = read_gold(lines, "gold", sizes)
    assert (gold.base, sum(map(len, gold.sure)), sum(map(len, gold.possible))) == (1, 4038, 17438)
    assert alignment_scores(gold.sure, gold)["aer"] == 0
    with pytest.raises(JaxmtError, match="does not count from 0"):
        read_gold(lines, "gold", sizes, base=0)


def test_the_command_scores_its_own_links_as_perfect_in_either_base(files, trained, tmp_path):
    pair = files / "valid.en", files / "valid.fr"
    command = "align", trained(), "--source", pair[0], "--target", pair[1]
    lines = cli(*command).stdout.splitlines()
    assert lines == jaxmt.align(trained(), *pair).lines and all(lines)
    from_one = [
        " ".join("-".join(str(int(i) + 1) for i in link.split("-")) for link in x.split())
        for x in lines
    ]
    gold = write_lines(tmp_path / "gold", from_one)
    result = json.loads(
        cli(*command, "--gold", gold, "--json", "--output", tmp_path / "out.gz").stdout
    )
    assert (result["aer"], result["gold_base"], read_lines(tmp_path / "out.gz")) == (0, 1, lines)
    assert "also an input" in cli(*command, "--gold", gold, "--output", gold, status=1).stderr
    with pytest.raises(JaxmtError, match="gold has 6 lines"):
        jaxmt.align(trained(), *pair, write_lines(gold, lines[:6]))


def test_symmetrising_turns_the_reverse_runs_links_round(files, trained, tmp_path):
    pair = files / "valid.en", files / "valid.fr"
    turned = {
        f"data.{x}": {"source": f"{files}/{x}.fr", "target": f"{files}/{x}.en"}
        for x in ("train", "valid")
    }
    reverse = jaxmt.train(files / "transformer.yaml", tmp_path, {**turned, "data.test": []})
    with pytest.raises(JaxmtError, match="same direction"):
        jaxmt.align(trained(), *pair, reverse=trained())
    with pytest.raises(JaxmtError, match="Exchange `source` and `target`"):
        jaxmt.align(reverse, *pair)
    forward, backward = jaxmt.align(trained(), *pair).links, jaxmt.align(reverse, *pair[::-1]).links
    turned = [{(i, j) for j, i in links} for links in backward]
    for name, combine in (
        ("intersect", set.__and__),
        ("union", set.__or__),
        ("grow-diag", grow_diag),
    ):
        found = jaxmt.align(trained(), *pair, reverse=reverse, symmetrize=name).links
        assert found == list(map(combine, forward, turned)) != forward
