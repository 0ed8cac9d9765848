"""A corpus that is plainly wrong, or mostly dropped, is named before training starts."""

import os
import re

import pytest
from support.project import short_pairs, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.config.data import DataConfig
from jaxmt.data.checks import check_sources
from jaxmt.data.corpus import open_corpus
from jaxmt.lifecycle.preflight import prepare

PAIRS = short_pairs(640)


@pytest.fixture
def source(tmp_path):
    def write(name, pairs):
        sides = zip(("source", "target"), zip(*pairs, strict=True), strict=True)
        return {key: str(write_lines(tmp_path / f"{name}.{key}", lines)) for key, lines in sides}

    return write


def prepared(files, **data):
    config = jaxmt.load_config(files / "transformer.yaml", {"data": data})
    return prepare(config, open_corpus(config.data))


@pytest.mark.parametrize(
    ("split", "change", "message"),
    [
        ("train", lambda en, fr: (en, en), "same text on both sides"),
        ("train", lambda en, fr: (str(len(fr)), en), "only numbers on one side"),
        ("valid", lambda en, fr: (fr, fr), "same text on both sides"),
        ("valid", lambda en, fr: (fr, en), "languages swapped"),
        ("test", lambda en, fr: (fr, en), "languages swapped"),
        ("train", lambda en, fr: (en, fr.replace("e", "e@@ ", 1)), "marked by '@@'"),
        ("test", lambda en, fr: ("▁" + en.replace(" ", " ▁"), fr), "marked by '▁'"),
    ],
)
def test_a_mistake_is_refused_unless_it_is_meant(files, source, split, change, message):
    wrong = source("wrong", [change(*pair) for pair in (PAIRS if split == "train" else PAIRS[:9])])
    with pytest.raises(JaxmtError, match=rf"data\.{split} .*{message}.*as_is: true"):
        prepared(files, **{split: wrong})
    check_sources(
        jaxmt.load_config(
            files / "transformer.yaml", {f"data.{split}": {**wrong, "as_is": True}}
        ).data
    )


def test_one_column_as_both_sides_is_refused_and_a_copy_task_stays_possible(files, tmp_path):
    same = {
        "tsv": str(write_lines(tmp_path / "t", map("\t".join, PAIRS))),
        "source": 2,
        "target": 2,
    }
    with pytest.raises(JaxmtError, match="learn to copy"):
        prepared(files, train=same)
    assert prepared(files, train={**same, "as_is": True}).pairs["kept"] == 640


def test_training_in_both_directions_has_to_be_meant_and_may_then_be_tested_in_either(source):
    there, back = source("there", PAIRS), source("back", [pair[::-1] for pair in PAIRS])
    with pytest.raises(JaxmtError, match=r"data\.train \(.*back.* swapped"):
        check_sources(DataConfig(train=[there, back]))
    tagged = {**back, "tag": "<2en>"}
    assert check_sources(DataConfig(train=[there, tagged], valid=there, test=tagged)) is None
    assert check_sources(DataConfig(train=[tagged, there], valid=there, test=tagged)) is None
    for mistaken in {"test": back}, {"valid": back}, {"train": [there, tagged, back]}:
        with pytest.raises(JaxmtError, match="swapped"):
            check_sources(DataConfig(**{"train": [there, tagged], **mistaken}))


def test_a_shortlist_that_knows_no_word_and_blank_references_are_refused(files, source):
    unspaced = [(en, fr.replace(" ", "")) for en, fr in PAIRS]
    data = {"train": source("a", unspaced[9:]), "valid": source("b", unspaced[:9])}
    config = jaxmt.load_config(
        {"data": data, "tokenizer": {"kind": "words"}, "model": {"kind": "recurrent"}}
    )
    with pytest.raises(JaxmtError, match="100% of the words in the validation targets are unknown"):
        prepare(config, open_corpus(config.data))
    with pytest.raises(JaxmtError, match="no pair with text on both sides"):
        prepared(files, test=source("c", [(en, "") for en, _ in PAIRS[:9]]))


def test_the_real_corpora_pass(corpora):
    for name in (
        "multi30k-en-de-transformer",
        "hansards-fr-en-transformer",
        "tatoeba-en-ar-transformer",
    ):
        check_sources(jaxmt.load_config(name).data)
    train, dev = (
        {"source": f"{corpora}/chren/{x}.chr.gz", "target": f"{corpora}/chren/{x}.en.gz"}
        for x in ("train", "dev")
    )
    with pytest.raises(JaxmtError, match="swapped"):
        check_sources(
            DataConfig(
                train=train, valid=dev, test={"source": dev["target"], "target": dev["source"]}
            )
        )


def test_dropped_pairs_are_named_with_the_limit_that_keeps_them(files, source, caplog):
    def corpus(long):
        return source(
            "a",
            [
                (" ".join([en] * 4), fr) if i < long else (en, fr)
                for i, (en, fr) in enumerate(PAIRS)
            ],
        )

    prepared(files, train=corpus(30), max_length=22)
    assert not caplog.messages
    prepared(files, train=corpus(60), max_length=22)
    enough = int(re.search(r"60 are too long .* data.max_length: (\d+), 99%", caplog.text)[1])
    kept = [
        prepared(files, train=corpus(60), max_length=limit).pairs["kept"]
        for limit in (enough - 1, enough)
    ]
    assert kept[0] < 0.99 * 640 <= kept[1]
    with pytest.raises(
        JaxmtError, match=r"Of 640 training pairs, 638 are too long.*data.max_dropped"
    ):
        prepared(files, train=corpus(638), max_length=22)
    assert prepared(files, train=corpus(638), max_length=22, max_dropped=1).pairs["kept"] == 2


def test_fine_tuning_on_a_script_that_the_tokenizer_spells_in_bytes_is_refused(
    files, trained, source, tmp_path
):
    pairs = [(en, "ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ " * (1 if i < 8 else 5)) for i, (en, _) in enumerate(PAIRS)]
    with pytest.raises(JaxmtError, match="632 are too long"):
        settings = {"data.train": source("a", pairs), "train.init_from": str(trained())}
        jaxmt.train(files / "transformer.yaml", tmp_path / "run", settings)


@pytest.mark.parametrize("held_out", [False, True])
def test_lines_that_hold_whole_documents_are_named(files, source, held_out):
    documents = source("a", [((en + " ") * 250, (fr + " ") * 250) for en, fr in PAIRS[:40]])
    with pytest.raises(JaxmtError, match=r"over [\d,]+ bytes.*one .*on each line"):
        prepared(files, train=documents, **({"valid": [], "test": []} if held_out else {}))


def test_a_pipe_is_refused_without_waiting_for_it(files, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(JaxmtError, match="reads its data more than once"):
        prepared(files, train={"source": str(tmp_path / "pipe")})
