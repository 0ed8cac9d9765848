"""Scores by direction, and `--to` and `--from` in every command."""

import json
from statistics import fmean

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF
from support.project import MODELS, cli, lines_of, pair_file, short_pairs, write_lines

import jaxmt
from jaxmt.evaluation.metrics import Scorer

PAIRS = short_pairs(430)
ENGLISH, FRENCH = map(list, zip(*PAIRS[:22], strict=True))


def test_each_direction_has_its_tokenizer_and_counts_equally():
    chinese = ["我的朋友昨天买了一辆自行车。", "今天天气很好。"]
    references = [chinese[0], *FRENCH, chinese[1]]
    outputs = [line[:-3] for line in references]
    directions = ["en-zh", *["en-fr"] * len(FRENCH), "en-zh"]
    scores = Scorer([references], directions=directions).scores(outputs)
    expected = {
        "en-zh": BLEU(tokenize="zh").corpus_score([outputs[0], outputs[-1]], [chinese]).score,
        "en-fr": BLEU().corpus_score(outputs[1:-1], [FRENCH]).score,
    }
    assert {key: each["bleu"] for key, each in scores["by_direction"].items()} == expected
    assert scores["bleu"] == fmean(expected.values()) and scores["sentences"] == 24
    assert "|tok:13a,zh|" in scores["signature"] and scores["signature"].endswith("|directions:2")
    with pytest.raises(jaxmt.JaxmtError, match="en-zh are all blank"):
        Scorer([["", "a"]], directions=["en-zh", "en-fr"])


def test_one_text_in_many_languages_is_no_more_evidence_than_in_one():
    def evidence(languages):
        references = [f"{line} {language}" for language in languages for line in FRENCH]
        directions = [f"en-{language}" for language in languages for _ in FRENCH]
        sources = ENGLISH * len(languages)
        scorer = Scorer([references], "auto", ["exact_match"], sources, directions)
        measure = scorer.metrics["exact_match"].from_totals
        first = np.tile([[100.0 * (i < 6), 1] for i in range(22)], (len(languages), 1))
        second = np.tile([[100.0 * (i > 12), 1] for i in range(22)], (len(languages), 1))
        resampled = scorer.lines.group_scores(measure, [first, second]).resampled
        return scorer.lines.p_value(measure, first, second), np.std(resampled[1] - resampled[0])

    assert evidence("abcd") == pytest.approx(evidence("a"))


@pytest.fixture(scope="module")
def many(shared):
    """A run between English and French, whose test set lacks one French reference."""

    def build(folder):
        folder.mkdir()
        both = {"languages": ["en", "fr"], "both_directions": True}
        test = [*PAIRS[:22], (PAIRS[22][0], "")]
        reverse = [(target, source) for source, target in PAIRS[:21]]
        data = {
            "train": pair_file(folder / "train.tsv", PAIRS[30:], **both),
            "valid": pair_file(folder / "valid.tsv", PAIRS[23:30], **both),
            "test": [
                pair_file(folder / "test.tsv", test, languages=["en", "fr"]),
                pair_file(folder / "reverse.tsv", reverse, languages=["fr", "en"]),
            ],
        }
        (folder / "many.yaml").write_text(
            f"data: {json.dumps(data)}\nmodel: {MODELS['transformer']}\n"
            "tokenizer: {vocab_size: 600}\ndecode: {beam: 1, metrics: [chrf++]}\n"
            "train: {steps: 120, batch_tokens: 384, learning_rate: 0.01, precision: float32, "
            "select_by: chrf++}"
        )
        printed = cli("train", folder / "many.yaml", "--out", folder / "run").stdout
        (folder / "printed").write_text(printed)

    return shared("two-directions", build) / "run"


@pytest.mark.slow
def test_training_scores_and_prints_each_direction(many):
    run = jaxmt.Run(many)
    scores = run.test_scores()
    outputs = run.test_translations()
    expected = {
        "en-fr": CHRF(word_order=2).corpus_score(outputs[:22], [FRENCH]).score,
        "fr-en": CHRF(word_order=2).corpus_score(outputs[23:], [ENGLISH[:21]]).score,
    }
    by_direction = scores["by_direction"]
    assert {key: each["chrf++"] for key, each in by_direction.items()} == expected
    for key in "chrf++", "perplexity", "character_perplexity":
        assert scores[key] == pytest.approx(fmean(each[key] for each in by_direction.values()))
    assert outputs[22] and scores["empty_references"] == by_direction["en-fr"]["empty_references"]

    printed = [line.split()[:2] for line in lines_of(many.parent / "printed")]
    for name, value in [*expected.items(), ("Mean", scores["chrf++"])]:
        assert [name, f"{value:.2f}"] in printed
    row = run.metrics()[-1]
    for key in "chrf++", "loss":
        values = [each[key] for each in row["valid_by_direction"].values()]
        assert len(values) == 2 and row[f"valid_{key}"] == pytest.approx(fmean(values))
    assert run.progress().best.value("chrf++") == row["valid_chrf++"]
    cli("verify", many)


@pytest.mark.slow
def test_every_command_takes_the_languages(many, tmp_path):
    run = jaxmt.Run(many)
    source = write_lines(tmp_path / "source", ENGLISH)
    target = write_lines(tmp_path / "target", FRENCH)
    commands = {
        "translate": ["--input", source, "--alignments"],
        "score": ["--source", source, "--target", target],
        "evaluate": ["--source", source, "--reference", target, "--json"],
        "inspect": [ENGLISH[0], "--out", tmp_path / "page.html"],
        "align": ["--source", source, "--target", target, "--reverse", many, "--from", "en"],
        "heads": ["--source", source, "--reference", target, "--points", 1],
        "compare": [target, "--source", source, "--reference", target, "--json"],
    }
    printed = {}
    for name, arguments in commands.items():
        printed[name] = cli(name, many, *arguments, "--to", "fr").stdout
        assert "--to" in cli(name, many, *arguments, status=1).stderr
        assert "en, fr" in cli(name, many, *arguments, "--to", "de", status=1).stderr

    outputs = run.test_translations()[:22]
    stored = run.test_scores()["by_direction"]["en-fr"]
    records = list(map(json.loads, printed["translate"].splitlines()))
    assert [(each["source"], each["text"]) for each in records] == [
        *zip(ENGLISH, outputs, strict=True)
    ]
    assert printed["inspect"] == outputs[0] + "\n" and "under 1 chrF++" in printed["heads"]
    evaluated = json.loads(printed["evaluate"])["by_direction"]["en-fr"]
    assert evaluated["chrf++"] == json.loads(printed["compare"])["systems"][0]["chrf++"]
    for key in "chrf++", "perplexity":
        assert evaluated[key] == pytest.approx(stored[key], rel=1e-5)
    # The token is no word, so a link never points past the source's last word.
    for line, links in zip(ENGLISH, printed["align"].splitlines(), strict=True):
        assert all(int(link.split("-")[0]) < len(line.split()) for link in links.split())

    narrowed = jaxmt.compare(None, [many, ENGLISH[:21]], to="en")["systems"]
    assert narrowed[0]["chrf++"] == run.test_scores()["by_direction"]["fr-en"]["chrf++"]
    assert "fr-en" in cli("compare", many, many).stdout

    ensemble = jaxmt.Translator.load([many, many])
    (split,) = ensemble.search([" ".join(ENGLISH[:2])], to="fr", split_sentences="always")[0]
    assert list(split.parts) == outputs[:2]
