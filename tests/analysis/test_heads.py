import json
from copy import deepcopy

import numpy as np
import pytest
from scipy.stats import entropy, spearmanr
from support import equations
from support.architectures import CONFIGS, tiny
from support.project import cli, lines_of

import jaxmt
from jaxmt import JaxmtError
from jaxmt.analysis.pruning import spare_heads
from jaxmt.config.heads import Head
from jaxmt.evaluation.registry import find_metric
from jaxmt.inference.programs import search_program

SOURCES = ["The zebra sees a qux.", "Two kings want a car.", "A cat."]
TARGETS = ["Le zèbre voit un très grand qux.", "Deux rois veulent.", "Un chat."]
PLACES = {"encoder": "encoder_{}/self", "decoder": "decoder_{}/self", "cross": "decoder_{}/cross"}


def losses(translator, name, gates):
    """Of each pair, by the float64 equations.

    A gate scales its head's values here, and in jaxmt its rows of W^O.
    """
    params = equations.float64(deepcopy(tiny(name, translator.tokenizer.size)[1]))
    for (kind, layer, head), gate in gates.items():
        stack, attention = PLACES[kind].format(layer - 1).split("/")
        for weights in params[stack][f"{attention}_attention"]["value"].values():
            np.split(weights, CONFIGS[name].heads, axis=-1)[head - 1] *= gate
    found = []
    for source, target in zip(
        *(translator.tokenizer.encode(x, "source") for x in (SOURCES, TARGETS)), strict=True
    ):
        probabilities = equations.softmax(
            equations.forward(CONFIGS[name], params, source, target)[0]
        )
        found.append(-np.log(probabilities[np.arange(len(target)), target]).sum())
    return np.array(found)


@pytest.mark.parametrize("name", ["transformer", "pre-norm-rotary"])
def test_importance_is_the_size_of_each_sentences_gradient(untrained, name):
    translator = untrained(name)
    tokens = sum(map(len, translator.tokenizer.encode(TARGETS, "target")))
    found = jaxmt.heads(translator, SOURCES, TARGETS, points=0).heads
    assert len(found) == 3 * CONFIGS[name].layers * CONFIGS[name].heads
    for head in found:
        up, down = (
            losses(translator, name, {(head["kind"], head["layer"], head["head"]): 1 + x})
            for x in (1e-6, -1e-6)
        )
        assert head["importance"] == pytest.approx(
            np.abs(up - down).sum() / 2e-6 / tokens, rel=2e-3
        )


def test_a_masked_head_adds_nothing(untrained):
    translator, heads = (
        untrained("transformer"),
        [("cross", 2, 1), ("encoder", 1, 2), ("decoder", 2, 2)],
    )
    for mask in "cross:2:1, encoder:1:2,decoder:2:2", heads:
        scores = jaxmt.score(translator, SOURCES, TARGETS, mask_heads=mask)
        expected = losses(translator, "transformer", dict.fromkeys(heads, 0))
        assert [-each.log_prob for each in scores] == pytest.approx(expected, rel=1e-4)
    whole = [
        -each.log_prob for each in translator.masked(heads).score(SOURCES, TARGETS, mask_heads="")
    ]
    assert whole == pytest.approx(losses(translator, "transformer", {}), rel=1e-4)


def test_roles_are_means_of_the_viewers_weights(untrained):
    translator = untrained("transformer")
    views = [
        jaxmt.inspect(translator, *pair).views[0] for pair in zip(SOURCES, TARGETS, strict=True)
    ]
    for head in jaxmt.heads(translator, SOURCES, TARGETS, points=0).heads:
        rows = []
        for view in views:
            (queries, _), (keys, _) = view.axes(head["kind"])
            words, end = np.array(keys.word_ids), keys.word_ids[-1]
            for word, row in zip(
                queries.word_ids,
                view.weights[head["kind"]][head["layer"] - 1, head["head"] - 1],
                strict=True,
            ):
                following = row[words == word + 1].sum() if word + 1 != end else 0
                rows.append(
                    [row[words == word - 1].sum(), following, row[-1], entropy(row, base=2)]
                )
        expected = dict(
            zip(
                ("previous_word", "next_word", "end_token", "entropy"),
                np.mean(rows, axis=0),
                strict=True,
            )
        )
        lacking = {
            "encoder": [],
            "decoder": ["next_word", "end_token"],
            "cross": ["previous_word", "next_word"],
        }
        assert {key: head[key] for key in expected} == pytest.approx(
            expected | dict.fromkeys(lacking[head["kind"]]), abs=1e-5
        )


def test_importance_foretells_what_really_masking_a_head_costs(files, tmp_path):
    run = jaxmt.train(
        files / "transformer.yaml", tmp_path, {"model": {"layers": 2, "heads": 4}, "data.test": []}
    )
    translator, pair = (
        jaxmt.Translator.load(run),
        [lines_of(files / f"test.{x}") for x in ("en", "fr")],
    )
    heads = jaxmt.heads(translator, *pair, points=0).heads
    masks = ["", *("{kind}:{layer}:{head}".format_map(head) for head in heads)]
    whole, *without = np.array(
        [[each.log_prob for each in translator.score(*pair, mask_heads=x)] for x in masks]
    )
    assert (
        spearmanr(
            [head["importance"] for head in heads], np.abs(whole - without).sum(axis=1)
        ).statistic
        > 0.8
    )


def test_the_curves_are_evaluates_scores_on_other_sentences_with_one_program(
    files, trained, tmp_path
):
    pair, page = [lines_of(files / f"test.{x}") for x in ("en", "fr")], tmp_path / "heads.html"
    given = "--source", files / "test.en", "--reference", files / "test.fr"
    jaxmt.evaluate(trained(), *(lines[1::2] for lines in pair), beam=1)
    programs = search_program.cache_info().misses
    pruning = json.loads(cli("heads", trained(), *given, "--json", "--out", page).stdout)["pruning"]
    assert search_program.cache_info().misses == programs
    ranked = sorted(
        jaxmt.heads(trained(), *(x[::2] for x in pair), points=0).heads,
        key=lambda x: x["importance"],
    )
    assert pruning["order"] == ["{kind}:{layer}:{head}".format_map(head) for head in ranked]
    assert [point["pruned"] for point in pruning["curve"]] == [*range(6)]
    for point in pruning["curve"]:
        mask = pruning["order"][: point["pruned"]]
        assert (
            point["by_importance"]
            == jaxmt.evaluate(trained(), *(x[1::2] for x in pair), beam=1, mask_heads=mask)["bleu"]
        )
    assert all(name in page.read_text() for name in (*pruning["order"], "data:image/svg+xml"))


@pytest.mark.parametrize("spare", [0, 1, 5, 13, 14, 15, 100, 143, 144])
def test_the_spare_heads_are_counted_exactly_in_few_more_passes(spare):
    order = [Head("encoder", 1, head) for head in range(1, 145)]
    counts = [144 * point // 10 for point in range(10)]
    scored = set()

    def bleu(heads):
        scored.add(len(heads))
        return 30 - len(heads) / 200 if len(heads) <= spare else 29  # A cost of just 1 is too much.

    found = spare_heads(bleu, order, counts, find_metric("bleu"), 1)
    assert found["count"] == spare
    assert found["heads"] == [f"encoder:1:{head + 1}" for head in range(spare)]
    assert len(scored - set(counts)) <= 4


@pytest.mark.parametrize(("metric", "sign"), [("bleu", 1), ("ter", -1)])
def test_the_count_is_never_less_than_the_curve_shows(metric, sign):
    scores = [30, 29.5, 28.8, 28.9, 29.2, 29.1, 20, 10]
    order = [Head("cross", 1, head) for head in range(1, 8)]
    found = spare_heads(
        lambda heads: sign * scores[len(heads)], order, [0, 2, 4, 6], find_metric(metric), 1
    )
    assert found["count"] == 5 and found[metric] == sign * 29.1


def test_the_text_the_json_and_the_page_name_the_same_spare_heads(files, trained, tmp_path):
    given = (
        "heads",
        trained(),
        "--source",
        files / "test.en",
        "--reference",
        files / "test.fr",
        "--points",
        1,
    )
    pruning = json.loads(cli(*given, "--json").stdout)["pruning"]
    spare = pruning["spare"]
    count = spare["count"]
    scored = [lines_of(files / f"test.{x}")[1::2] for x in ("en", "fr")]
    whole, without, one_more = (
        jaxmt.evaluate(trained(), *scored, beam=1, mask_heads=pruning["order"][:x])["bleu"]
        for x in (0, count, count + 1)
    )
    assert count > 0 and spare["heads"] == pruning["order"][:count]
    assert (spare["bleu_with_all"], spare["bleu"]) == (whole, without)
    assert whole - without < 1 <= whole - one_more

    printed = cli(*given, "--out", tmp_path / "heads.html").stdout
    page = (tmp_path / "heads.html").read_text("utf-8").replace("<wbr>", "")
    for text in printed, page:
        assert f"{count} of 6 heads can go for under 1 BLEU" in text
        assert ",".join(spare["heads"]) in text


def test_sentences_that_rank_the_heads_are_not_scored(untrained):
    translator = untrained("transformer")
    assert jaxmt.heads(translator, SOURCES[:1] * 2, TARGETS[:2]).pruning is None
    with pytest.raises(JaxmtError, match="also rank the heads"):
        jaxmt.heads(translator, SOURCES, TARGETS, test_source=SOURCES, test_reference=TARGETS)


def test_the_commands_mask_alike(files, trained):
    source, target, mask = (
        files / "test.en",
        files / "test.fr",
        ("--mask-heads", "cross:1:2,cross:1:1"),
    )
    assert (
        len(set(cli("translate", trained(), "--input", source, *mask).stdout.splitlines())) == 1
    )  # it is blind
    scores = json.loads(
        cli(
            "evaluate", trained(), "--source", source, "--reference", target, "--json", *mask
        ).stdout
    )
    forced = cli("score", trained(), "--source", source, "--target", target, *mask).stdout.split()
    tokens = sum(each.tokens for each in jaxmt.score(trained(), source, target))
    assert scores["perplexity"] == pytest.approx(
        np.exp(-sum(map(float, forced)) / tokens), rel=1e-5
    )
    assert (
        scores["mask_heads"] == "cross:1:1,cross:1:2"
        and scores["bleu"] < jaxmt.info(trained())["test"]["bleu"]
    )


def test_a_mask_in_the_config_leaves_training_and_validation_alone(files, trained, tmp_path):
    run = jaxmt.train(
        files / "transformer.yaml", tmp_path / "run", {"decode.mask_heads": ["cross:1:1"]}
    )
    assert run.info()["best"] == jaxmt.info(trained())["best"]
    expected = jaxmt.evaluate(
        trained(), files / "test.en", files / "test.fr", mask_heads="cross:1:1"
    )
    assert [run.test_scores()[x] for x in ("bleu", "perplexity")] == [
        expected["bleu"],
        expected["perplexity"],
    ]
    for out in "run", "new":
        with pytest.raises(JaxmtError, match="no head cross:2:1"):
            jaxmt.train(
                files / "transformer.yaml", tmp_path / out, {"decode.mask_heads": "cross:2:1"}
            )
    assert jaxmt.Run(run).config == run.config and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [
        ("transformer", "cross:0:1", "count from 1"),
        ("transformer", "self:1:1", "encoder, decoder, cross"),
        ("transformer", "cross:1", "KIND:LAYER:HEAD"),
        ("transformer", "encoder:1:3", "no head encoder:1:3.*2 layers of 2 heads"),
        ("rnnsearch", "cross:1:1", "no multi-head attention"),
    ],
)
def test_a_head_that_is_not_there_is_refused(untrained, name, mask, message):
    with pytest.raises(JaxmtError, match=message):
        untrained(name).translate([""], mask_heads=mask)


def test_weighting_by_norm_is_kobayashis(untrained):
    """In the first layer of a post-norm encoder, the input is the embeddings."""
    translator = untrained("transformer")
    view, params = (
        jaxmt.inspect(translator, SOURCES[0], TARGETS[0]).views[0],
        tiny("transformer", translator.tokenizer.size)[1],
    )
    attention = params["encoder_0"]["self_attention"]
    x = [
        params["embeddings"]["target"][token] * 8**0.5 + equations.position_encoding(i, 8)
        for i, token in enumerate(view.source.ids)
    ]
    carried = (
        equations.affine(attention["value"], np.array(x))[:, 4:] @ attention["output"]["kernel"][4:]
    )
    sizes = np.linalg.norm(view.weights["encoder"][0, 1][..., None] * carried, axis=-1)
    found = view.map("encoder", layer=1, head=2, words=False, by_norm=True).weights
    assert found == pytest.approx(sizes / sizes.sum(axis=1, keepdims=True), abs=1e-5)
