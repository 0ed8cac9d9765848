import json

import pytest
from support.project import copy, lines_of

import jaxmt
from jaxmt import JaxmtError, Translator
from jaxmt.runs import batching


def test_a_sentence_translates_the_same_in_any_batch(files, trained, kind):
    """Promises 3 and 5."""
    translator = Translator.load(trained(kind))
    lines = [*lines_of(files / "test.en")[:9], "", "  ", "The cat sees the dog and " * 3]
    together = translator.translate(lines)
    assert together == [translator.translate([line])[0] for line in lines]
    assert together[9:11] == ["", ""] and all(together[:9]) and len(set(together)) > 3


def test_n_best_lists_are_sorted_and_carry_forced_scores(files, trained, kind):
    """Promise 4."""
    translator, lines = Translator.load(trained(kind)), lines_of(files / "valid.en")[:2]
    compared = 0
    for line, found in zip(lines, translator.search(lines, n_best=3, beam=3), strict=True):
        assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)
        assert len({tuple(each.ids) for each in found}) == 3
        for each in found:
            if translator.tokenizer.encode([each.text], "target") == [each.ids]:
                assert translator.score([line], [each.text])[0].log_prob == pytest.approx(each.log_prob, abs=1e-4)
                compared += 1
    assert compared >= 2


def test_a_long_line_is_read_whole_and_a_longer_one_is_refused_by_number(trained, monkeypatch):
    translator, long = Translator.load(trained()), "the cat " * 500
    assert translator.search([long + "dog"], beam=1) != translator.search([long + "lamp"], beam=1)
    monkeypatch.setattr("jaxmt.runs.translator.STREAM_LINES", 2)
    with pytest.raises(JaxmtError, match=r"line 4 has \d+ tokens, and the limit is 2048"):
        list(translator.stream(["", "", "", long * 3]))


def test_streaming_reads_only_one_chunk_ahead(trained, monkeypatch):
    monkeypatch.setattr("jaxmt.runs.translator.STREAM_LINES", 2)
    lines = iter(["A cat."] * 100)
    next(Translator.load(trained()).stream(lines))
    assert len(list(lines)) == 98


def test_any_input_needs_few_shapes():
    shapes = set()

    def note(ids):
        shapes.add(ids.shape)
        return (ids != 0).sum(-1)

    lengths = list(range(2048, 0, -3))
    assert batching.map_sentences(note, [[[5] * n for n in lengths]], 32) == lengths
    assert len(shapes) <= 9


def test_a_run_holds_no_pickle_and_a_newer_format_is_refused(trained, tmp_path):
    run = copy(trained(), tmp_path)
    assert not [
        path for path in run.rglob("*") if path.is_file() and path.read_bytes()[:2] in (b"\x80\x04", b"\x80\x05")
    ]
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps({**manifest, "jaxmt_format": 99}))
    with pytest.raises(JaxmtError, match="newer jaxmt"):
        jaxmt.info(run)
