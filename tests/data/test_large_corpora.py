"""The slow passes over a corpus are made once."""

import os

import pytest
from sacremoses import MosesTokenizer
from support.project import short_pairs, write_lines

import jaxmt
from jaxmt.data import cache, corpus
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.tokenizing import moses
from jaxmt.data.vocabulary import prepare_tokenizer

PAIRS = [
    (f"{en} (Mr. No. {i}, don't)", f"l'eau, {fr}") for i, (en, fr) in enumerate(short_pairs(200))
]
RULES = {"kind": "words", "vocab_size": 60, "moses": {"source": "en", "target": "fr"}}


def config_of(folder, pairs, **more):
    files = (
        write_lines(folder / name, [pair[i] for pair in pairs])
        for i, name in enumerate(("a.en", "a.fr"))
    )
    source = {"source": str(next(files)), "target": str(next(files)), "tag": "<x>"}
    return jaxmt.load_config(
        {"data": {"train": source}, "model": {"tie_embeddings": "none"}, **more}
    )


def test_unchanged_bytes_are_not_read_as_pairs_again(tmp_path, monkeypatch):
    config = config_of(tmp_path, PAIRS).data
    plain = corpus.open_corpus(config)
    monkeypatch.setattr(cache, "MIN_CACHED_BYTES", 0)
    corpus.open_corpus(config)
    with monkeypatch.context() as patched:
        patched.setattr("jaxmt.data.examples.read_pairs", None)
        again = corpus.open_corpus(config)
    assert (again.sha256, again.size, again.valid, again.test) == (
        plain.sha256,
        plain.size,
        plain.valid,
        plain.test,
    )

    path, before = tmp_path / "a.fr", (tmp_path / "a.fr").stat()
    path.write_bytes(path.read_bytes().replace(b"eau", b"ail"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert corpus.open_corpus(config).sha256["train"] != plain.sha256["train"]


def test_moses_sees_each_training_line_once(tmp_path, monkeypatch):
    config, lines, tokenize = (
        config_of(tmp_path, [*PAIRS, ("Alone.", "")], tokenizer=RULES),
        [],
        MosesTokenizer.tokenize,
    )
    monkeypatch.setattr(
        MosesTokenizer,
        "tokenize",
        lambda s, line, **k: (lines.append(line), tokenize(s, line, **k))[1],
    )
    opened = corpus.open_corpus(config.data)
    data = prepare_training_set(opened, tokenizer := prepare_tokenizer(opened, config.tokenizer))
    assert len(lines) == 2 * opened.size
    sources, targets = zip(*filter(all, opened.train()), strict=True)
    assert [data.source[i].tolist() for i in range(len(sources))] == tokenizer.encode(
        sources, "source"
    )
    assert [data.target[i].tolist() for i in range(len(targets))] == tokenizer.encode(
        targets, "target"
    )


@pytest.mark.slow
def test_moses_on_all_cores_keeps_the_order(monkeypatch):
    monkeypatch.setattr(moses, "CHUNK_PAIRS", 7)
    first, second = (MosesTokenizer(language) for language in ("en", "fr"))
    expected = [
        tuple(m.tokenize(x, escape=False, return_str=True) for m, x in ((first, en), (second, fr)))
        for en, fr in PAIRS
    ]
    assert list(moses.split_pairs({"moses": RULES["moses"]}, PAIRS)) == expected
