import gzip
import json
import unicodedata

import pytest
from support.formats import read
from support.project import cli, overlap, short_pairs, write_lines

from jaxmt import JaxmtError
from jaxmt.config.data import DataConfig
from jaxmt.data.corpus import open_corpus

PAIRS = [('"Tea," she said', "« Du thé »"), ('A 5" nail', "Un clou"), ("NA", "None")]
EN, FR = ("".join(pair[side] + "\n" for pair in PAIRS) for side in (0, 1))
TSV = "".join(f"{en}\t{fr}\tcredit\n" for en, fr in PAIRS)
JSONL = "".join(
    json.dumps({"t": {"en": en, "fr": fr}}, ensure_ascii=False) + "\n" for en, fr in PAIRS
)
SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "no last newline": lambda text: text[:-1].encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "stray cr": lambda text: text.replace("Un clou", "Un\rclou").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_pairs(tmp_path, form):
    save = SAVED[form]
    assert (
        read(tmp_path, {"a": save(EN), "b.gz": gzip.compress(save(FR))}, source="a", target="b.gz")
        == PAIRS
    )
    assert read(tmp_path, {"t": save(TSV)}, tsv="t", source=1, target=2) == PAIRS
    named = {"t": save("en\tfrançais\tby\n" + TSV)}
    assert read(tmp_path, named, tsv="t", header=True, source="en", target="français") == PAIRS
    if form != "stray cr":  # not valid in a JSON string
        assert read(tmp_path, {"j": save(JSONL)}, jsonl="j", source="t.en", target="t.fr") == PAIRS


def test_only_lf_ends_a_line(tmp_path):
    contents = {"a": "a\u2028b\x85c\x0cd\x1ce\nf\n", "b": "1\n2\n"}
    assert read(tmp_path, contents, source="a", target="b") == [("a b c d e", "1"), ("f", "2")]


def test_several_files_for_one_split(tmp_path):
    contents = {"a": EN[:-1], "b": FR, "c": "x", "d": "y"}
    assert read(tmp_path, contents, source=["a", "c"], target=["b", "d"]) == [*PAIRS, ("x", "y")]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding, line):
    contents = {"a": "a\ncafé\n".encode(encoding)}
    with pytest.raises(JaxmtError, match=f"/a, line {line}, is not UTF-8 .*encoding"):
        read(tmp_path, contents, source="a", target="a")
    assert read(tmp_path, contents, source="a", target="a", encoding=encoding)[1] == (
        "café",
        "café",
    )


@pytest.mark.parametrize(
    ("contents", "source", "message"),
    [
        (
            {"a": EN, "b": FR + "x\ny\n"},
            {"source": "a", "target": "b"},
            "/a has 3 lines, but .*/b has 5 lines",
        ),
        (
            {"a.gz": gzip.compress(EN.encode())[:-9]},
            {"source": "a.gz", "target": "a.gz"},
            "damaged or cut short",
        ),
        ({"a": EN.replace("\n", "\r")}, {"source": "a", "target": "a"}, "with CR alone"),
        ({"a": EN.replace("\n", "\r") + "\n"}, {"source": "a", "target": "a"}, "with CR alone"),
        (
            {"a": EN[:-1].replace("\n", "\r") + "\n"},
            {"source": "a", "target": "a"},
            "with CR alone",
        ),
        ({}, {"source": "absent", "target": "absent"}, "Cannot read absent"),
        ({"t": TSV + "a,b\n"}, {"tsv": "t", "source": 1, "target": 2}, "line 4, has no column 2"),
        (
            {"t": TSV + "a\tb\tc\td\n"},
            {"tsv": "t", "source": 1, "target": 2},
            "line 4, has 4 columns",
        ),
        (
            {"t": "en\tfr\n"},
            {"tsv": "t", "header": True, "source": "en", "target": "fra"},
            "Did you mean 'fr'",
        ),
        (
            {"j": JSONL + "{"},
            {"jsonl": "j", "source": "t.en", "target": "t.fr"},
            "line 4, is not JSON",
        ),
        ({"j": JSONL}, {"jsonl": "j", "source": "en", "target": "fr"}, "line 1, has no key 'en'"),
        ({"j": '{"a": 1}'}, {"jsonl": "j", "source": "a", "target": "a"}, "where a string belongs"),
        ({"j": '{"a": "\\ud83d"}'}, {"jsonl": "j", "source": "a", "target": "a"}, "surrogate"),
    ],
)
def test_bad_files_are_refused_with_the_place_and_cause(tmp_path, contents, source, message):
    with pytest.raises(JaxmtError, match=message):
        read(tmp_path, contents, **source)


def test_each_file_has_its_own_encoding(tmp_path):
    contents, sides = (
        {"a": "près\n".encode(), "b": "tôt\n".encode("cp1252")},
        {"source": "a", "target": "b"},
    )
    with pytest.raises(
        JaxmtError,
        match=r"/a is UTF-8 text, or mostly so, not cp1252.*\{source: NAME, target: NAME\}",
    ):
        read(tmp_path, contents, **sides, encoding="cp1252")
    assert read(tmp_path, contents, **sides, encoding={"target": "cp1252"}) == [("près", "tôt")]
    with pytest.raises(JaxmtError, match="or mostly so"):
        read(
            tmp_path,
            {"mixed": contents["b"] + contents["a"] * 9},
            source="mixed",
            target="mixed",
            encoding="cp1252",
        )
    command = "compare", "--reference", tmp_path / "a", tmp_path / "a", tmp_path / "b", "--encoding"
    assert "100.00" in cli(*command, f"{tmp_path}/b=cp1252").stdout
    assert "not one of the files" in cli(*command, "c=cp1252", status=1).stderr


def held_out(path, **settings):
    corpus = open_corpus(DataConfig(train={"tsv": str(path), "source": 1, "target": 2}, **settings))
    splits = list(corpus.train()), corpus.valid, corpus.test
    sources = [{source.lower() for source, _ in pairs} for pairs in splits]
    assert sum(map(len, sources)) == len(set.union(*sources))
    return splits


def test_held_out_sets_share_no_source_and_ignore_line_order(tmp_path):
    rows = [row for en, fr in short_pairs(200) for row in (f"{en}\t{fr}", f"{en.upper()}\tautre")]
    train, valid, test = held_out(write_lines(tmp_path / "a", rows), held_out=10)
    assert (len(train), len(valid), len(test)) == (180, 20, 20) and all(
        target != "autre" for _, target in train
    )
    assert held_out(write_lines(tmp_path / "b", rows[::-1]), held_out=10)[1:] == (valid, test)


def test_tatoeba_as_downloaded(corpora):
    train, valid, test = held_out(corpora / "tatoeba/en-ar.tsv.gz", held_out=500)
    assert len(train) + len(valid) + len(test) == 12_413
    assert len({source.lower() for source, _ in test}) == 500


def test_overlap_with_training_is_counted(tmp_path):
    def source(name, lines):
        return dict.fromkeys(("source", "target"), str(write_lines(tmp_path / name, lines)))

    config = DataConfig(train=source("a", "abc"), valid=source("b", "xy"), test=source("c", "Abz"))
    assert overlap(open_corpus(config)) == {"valid": 0, "test": 2}


def test_validation_is_never_taken_from_a_given_test_set_or_from_huge_lines(tmp_path):
    def source(name, pairs):
        return {
            "tsv": str(write_lines(tmp_path / name, map("\t".join, pairs))),
            "source": 1,
            "target": 2,
        }

    pairs, huge = short_pairs(200), [(f"{n} " * 2000, "long") for n in range(200)]
    corpus = open_corpus(DataConfig(train=source("a", pairs + huge), test=source("b", pairs[:150])))
    assert corpus.valid and set(corpus.valid) <= set(pairs[150:])
    assert overlap(corpus) == {"valid": 0, "test": 150} and corpus.size == 400 - len(corpus.valid)
