import hashlib
import json

import numpy as np
import pytest
from sacrebleu import sentence_chrf
from support.project import copy, lines_of, short_pairs

import jaxmt
from jaxmt import JaxmtError, Translator
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.tokenizing.kinds import train_tokenizer
from jaxmt.inference import batching, queues
from jaxmt.inference.runner import Runner
from jaxmt.tokens import EOS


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
        assert [each.score for each in found] == sorted(
            (each.score for each in found), reverse=True
        )
        assert len({each.text for each in found}) == 3
        for each in found:
            if translator.tokenizer.encode([each.text], "target") == [each.ids]:
                assert translator.score([line], [each.text])[0].log_prob == pytest.approx(
                    each.log_prob, abs=1e-4
                )
                compared += 1
    assert compared >= 2


def test_a_long_line_is_read_whole_and_a_longer_one_is_refused_by_number(trained, monkeypatch):
    translator, long = Translator.load(trained()), "the cat " * 500
    assert translator.search([long + "dog"], beam=1) != translator.search([long + "lamp"], beam=1)
    monkeypatch.setattr("jaxmt.api.records.STREAM_LINES", 2)
    with pytest.raises(JaxmtError, match=r"line 4 has \d+ tokens, and the limit is 2048"):
        list(jaxmt.records(translator, ["", "", "", long * 3]))


def test_streaming_reads_only_one_chunk_ahead(trained, monkeypatch):
    monkeypatch.setattr("jaxmt.api.records.STREAM_LINES", 2)
    lines = iter(["A cat."] * 100)
    next(jaxmt.records(Translator.load(trained()), lines))
    assert len(list(lines)) == 98


def test_any_input_needs_few_shapes():
    shapes = set()

    def note(ids):
        shapes.add(ids.shape)
        return (ids != 0).sum(-1)

    lengths = list(range(2048, 0, -3))
    assert batching.map_sentences(note, [[[5] * n for n in lengths]], 32) == lengths
    assert len(shapes) <= 9


@pytest.mark.parametrize("devices", [1, 3])
@pytest.mark.parametrize("count", [1, 7, 5000])
def test_queues_hold_each_sentence_once_in_bounded_shapes_and_spread_over_devices(
    monkeypatch, devices, count
):
    monkeypatch.setattr("jax.device_count", lambda: devices)
    lengths = np.random.default_rng(0).lognormal(3, 0.8, count).astype(int) + 1
    planned = list(queues.plan_queues(lengths, rows=16))
    indices = np.concatenate([queue.indices for queue in planned])
    assert sorted(indices[indices >= 0]) == list(range(count))
    assert len({(queue.length, len(queue.indices)) for queue in planned}) <= 10
    for queue in planned:
        is_used = queue.indices >= 0
        assert lengths[queue.indices[is_used]].max() <= queue.length
        assert len(queue.indices) * queue.length <= devices * 16 * 16 * 128
        assert np.ptp(is_used.reshape(devices, -1).sum(axis=1)) <= 1


@pytest.mark.parametrize("count", [30, 1000])
def test_one_very_long_sentence_lengthens_no_other(count):
    lengths = np.array([435, *[100] * count])
    planned = queues.plan_queues(lengths, rows=6)
    longest = [queue.indices for queue in planned if queue.length > 128]
    assert set(np.concatenate(longest)) == {0, batching.NO_SENTENCE}


def test_a_long_sentence_is_searched_only_once(untrained, monkeypatch):
    searched = []
    run_search = Runner.run_search

    def recorded(runner, program, sources, *arguments):
        searched.append(len(sources))
        return run_search(runner, program, sources, *arguments)

    monkeypatch.setattr(Runner, "run_search", recorded)
    monkeypatch.setattr("jaxmt.inference.search.MIN_SENTENCES_PER_SHAPE", 0)
    translator = untrained("swiglu-t5")
    line = "The cat sees the dog and " * 7
    assert 32 < len(translator.tokenizer.encode([line], "source")[0]) <= 128
    translator.search([line], beam=2, length_penalty=2.0, split_sentences="never")
    assert searched == [1]


def test_sentences_that_outgrow_the_short_cache_are_translated_whole(files, untrained, monkeypatch):
    translator, lines = untrained("swiglu-t5", "rnnsearch"), lines_of(files / "test.en")[:12]
    options = {"max_extra_length": 40, "split_sentences": "never", "n_best": 2}
    for method in {"beam": 2}, {"sample": True}:
        roomy = translator.search(lines, **method, **options)
        with monkeypatch.context() as patched:
            patched.setattr("jaxmt.inference.search.MIN_SENTENCES_PER_SHAPE", 0)
            twice = translator.search(lines, **method, **options)
        assert [[x.ids for x in each] for each in twice] == [
            [x.ids for x in each] for each in roomy
        ]
        assert max(len(each[0].ids) for each in roomy) > 40


def test_bfloat16_search_is_close_to_float32(files, trained, kind):
    translator, lines = Translator.load(trained(kind)), lines_of(files / "test.en")[:20]
    exact, rounded = (
        [found[0] for found in translator.search(lines, precision=precision)]
        for precision in ("float32", "bfloat16")
    )
    same = [(a.log_prob, b.log_prob) for a, b in zip(exact, rounded, strict=True) if a.ids == b.ids]
    assert len(same) >= 16 and all(a != b and a == pytest.approx(b, abs=0.2) for a, b in same)


def test_a_run_holds_no_pickle_and_a_newer_format_is_refused(trained, tmp_path):
    run = copy(trained(), tmp_path)
    assert not [
        path
        for path in run.rglob("*")
        if path.is_file() and path.read_bytes()[:2] in (b"\x80\x04", b"\x80\x05")
    ]
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps({**manifest, "jaxmt_format": 99}))
    with pytest.raises(JaxmtError, match="newer jaxmt"):
        jaxmt.info(run)


def test_samples_depend_on_the_seed_and_line_but_not_on_the_batch(files, trained):
    translator, lines = (
        Translator.load(trained()),
        ["A cat sees a book."] * 5 + ["", *lines_of(files / "test.en")[:5]],
    )
    together = translator.translate(lines, sample=True)
    assert [
        found["text"] for found in jaxmt.records(translator, lines, line_by_line=True, sample=True)
    ] == together
    assert (
        translator.translate([*lines, "The cat and " * 6], sample=True)[:-1] == together
    )  # padded further
    assert len(set(together[:5])) > 2 and together[5] == ""
    assert translator.translate(lines, sample=True, seed=2) != together
    assert [found[0].text for found in translator.search(lines, n_best=3, sample=True)] == together


def test_mbr_ranks_its_samples_by_mean_chrf(files, trained):
    translator, lines = Translator.load(trained()), lines_of(files / "valid.en")[:3]
    drawn, chosen = (
        translator.search(lines, n_best=6, epsilon=0.05),
        translator.search(lines, n_best=2, mbr=6),
    )
    for samples, best in zip(drawn, chosen, strict=True):
        texts = [sample.text for sample in samples]
        utility = {
            text: sum(sentence_chrf(text, [other]).score for other in texts) / 6 for text in texts
        }
        assert [each.text for each in best] == sorted(utility, key=utility.get, reverse=True)[:2]
        assert best[0].score == pytest.approx(max(utility.values()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 3}, "Add `sample`"),
        ({"top_k": 5, "beam": 2}, "uses no beam"),
        ({"sample": True, "stop": "early"}, "uses no beam"),
        ({"temperature": 0}, "temperature: should be greater"),
        ({"top_p": 90}, "top_p: should be less than or equal to 1"),
        ({"mbr": 2, "n_best": 3}, "as many MBR samples"),
        ({"n_best": 3}, "a beam at least as wide"),
    ],
)
def test_options_that_contradict_each_other_are_refused(trained, options, message):
    with pytest.raises(JaxmtError, match=message):
        Translator.load(trained()).search(["A cat."], **options)


def test_an_ensemble_needs_one_tokenizer(trained, tmp_path):
    other = copy(trained(), tmp_path)
    data = train_tokenizer(TokenizerConfig(vocab_size=700), short_pairs(500), 500).data
    (other / "tokenizer.model").write_bytes(data)
    manifest = json.loads((other / "manifest.json").read_text())
    (other / "manifest.json").write_text(
        json.dumps({**manifest, "tokenizer_sha256": hashlib.sha256(data).hexdigest()})
    )
    with pytest.raises(JaxmtError, match="copy has another tokenizer"):
        Translator.load([trained(), other])


def test_a_line_with_nothing_to_see_stays_blank(trained):
    lines = ["\u200f", "\u200b \u200e", "\ufe0f\x07", "-"]
    assert [bool(line) for line in jaxmt.translate(trained(), lines)] == [False, False, False, True]


def test_n_best_lists_hold_each_text_once(untrained):
    """Its favourite tokens are one letter as a piece and as a byte, and spaces."""
    translator = untrained("rnnsearch")
    pieces, bias = translator.tokenizer.vocabulary("target"), np.zeros(700, np.float32)
    bias[[EOS, *map(pieces.index, ["a", "<0x61>", "▁a", "▁"])]] = 30
    params = [{**translator.params[0], "output_bias": bias}]
    translator = Translator(translator.models, params, translator.tokenizer, translator.settings)
    (found,) = translator.search(
        ["A cat."], beam=20, n_best=20, max_extra_length=0, max_length_ratio=1
    )
    assert 1 < len(found) == len({each.text for each in found}) and all(each.text for each in found)


def test_lines_longer_than_the_model_knows_are_named(trained, untrained, caplog):
    lines = ["A cat sees a book.", "The cat sees the dog and " * 3]
    jaxmt.translate(trained(), lines)
    assert [line.startswith("Line 2 is far longer than the") for line in caplog.messages] == [True]
    learned = untrained("learned-additive")
    learned = Translator(
        learned.models, learned.params, learned.tokenizer, learned.settings, longest_source=99
    )
    learned.translate(lines[:1], beam=1)
    assert caplog.messages[1].startswith("Line 1 is longer than the model's 5 learned positions")


def test_a_large_batch_size_pads_no_further_than_the_usual_one():
    shapes = []
    batching.map_sentences(lambda ids: (shapes.append(ids.shape), ids)[1], [[[5, 2]] * 16], 20_000)
    assert shapes == [(1, 32, 16)]


def test_mbr_by_default_is_at_least_as_good_as_greedy_search(files, trained):
    pair = list(zip(*short_pairs(1330)[1030:], strict=True))
    greedy, mbr = (
        jaxmt.evaluate(trained(), *pair, **options)["chrf"]
        for options in ({"beam": 1}, {"mbr": 16})
    )
    assert mbr >= greedy


def test_other_settings_give_a_new_translator_and_leave_the_old_one(trained):
    translator = Translator.load(trained())
    lines = ["A cat sees a book."]
    before = translator.search(lines)
    changes = {"length_penalty": 0.0, "mask_heads": "cross:1:1"}
    other = translator.with_settings(translator.settings.model_copy(update=changes))
    assert other.search(lines) == translator.search(lines, **changes) != before
    assert translator.search(lines) == before
    with pytest.raises(AttributeError):
        translator.params = other.params
