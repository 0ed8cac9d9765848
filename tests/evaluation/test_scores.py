"""Promise 6: scores suit the script, and sacreBLEU's own command gives them from the signature."""

import json
import subprocess
import sys
import unicodedata
from urllib.error import URLError

import pytest
from sacrebleu import BLEU
from support import formats
from support.project import cli, copy, lines_of, short_pairs, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.config.schema import DecodeConfig
from jaxmt.evaluation.metrics import Scorer


def sacrebleu(signature, translation, *references):
    """The BLEU of sacreBLEU's command, with the options that the signature names."""
    fields = dict(field.split(":") for field in signature.split("|"))
    command = [
        sys.executable,
        "-m",
        "sacrebleu",
        *references,
        "-i",
        translation,
        "-tok",
        fields["tok"],
        "-w",
        "6",
    ]
    result = json.loads(subprocess.check_output(command))
    assert result["signature"] == signature
    return pytest.approx(result["score"], abs=1e-6)


@pytest.mark.parametrize(
    ("line", "tokenizer"),
    [
        ("我的朋友昨天买了一台 Apple MacBook Pro。", "zh"),
        ("私の友達は昨日新しい自転車を買いました。", "char"),
        ("เพื่อนของฉันซื้อจักรยานใหม่ เมื่อวานนี้", "char"),
        ("មិត្តរបស់ខ្ញុំបានទិញកង់ថ្មី", "char"),
        ("ང་ཚོས་དེབ་གསར་པ་ཞིག་ཉོས།", "char"),
        ("내 친구는 어제 새 자전거를 샀다.", "13a"),
        ("اشترى صديقي دراجة جديدة أمس.", "13a"),
        ("The word 自行车 means a bicycle in Chinese.", "13a"),
    ],
)
def test_a_reference_scores_100_against_itself_in_any_script(line, tokenizer):
    result = jaxmt.compare([[line]], [[line], [line[:-4]]])
    assert f"|tok:{tokenizer}|" in result["signature"]
    assert (
        result["systems"][0]["bleu"] == pytest.approx(100)
        and 0 < result["systems"][1]["bleu"] < 100
    )


def as_han(line):
    """A made-up language with one character for each word, and no spaces."""
    return "".join(chr(0x4E00 + sum(word.encode()) % 97) for word in line.split())


def test_validation_the_test_evaluate_and_a_study_all_follow_the_script(files, tmp_path):
    data = {}
    for split in "train", "valid", "test":
        sources = [as_han(line[::-1].upper()) + "の" for line in lines_of(files / f"{split}.en")]
        targets = map(as_han, lines_of(files / f"{split}.en"))
        paths = (
            write_lines(tmp_path / f"{split}.ja", sources),
            write_lines(tmp_path / f"{split}.zh", targets),
        )
        data[split] = dict(zip(("source", "target"), map(str, paths), strict=True))
    base = {
        "extends": str(files / "transformer.yaml"),
        "data": data,
        "train": {"select_by": "chrf"},
    }
    results = jaxmt.study(
        {"base": base, "variants": {"only": {}}, "seeds": [1]}, tmp_path / "study"
    ).results
    run = jaxmt.Run(*(tmp_path / "study").glob("runs/*/seed-1"))
    scores, validations = run.test_scores(), [row for row in run.metrics() if "valid_bleu" in row]
    assert (
        0
        < scores["bleu"]
        == sacrebleu(scores["signature"], run.folder / "test/translation.txt", paths[1])
    )
    assert "tok:zh" in scores["signature"] and run.manifest.validation.bleu_tokenizer == "zh"
    assert {row["valid_signature"] for row in validations} == {scores["signature"]}
    assert run.weight_steps() == [
        max(validations, key=lambda row: (row["valid_chrf"], -row["valid_loss"]))["step"]
    ]
    assert (
        jaxmt.evaluate(run, *paths)["bleu"]
        == scores["bleu"]
        == results.tests["test"].variants["only"].scores["bleu"].mean
    )
    lengths = list(map(len, sources))
    assert (results.tests["test"].length_unit, results.tests["test"].length_bands[0].label) == (
        "characters",
        f"{min(lengths)}–{max(lengths)}",
    )


def test_evaluate_uses_every_reference_and_the_named_tokenizer(files, trained, tmp_path):
    source, first, output = files / "test.en", files / "test.fr", trained() / "test/translation.txt"
    second = write_lines(
        tmp_path / "second", [line.replace("e", "a", 1) for line in lines_of(output)]
    )
    command = "evaluate", trained(), "--source", source, "--reference", first, "--reference", second
    scores = json.loads(cli(*command, "--tokenize", "char", "--json").stdout)
    assert scores["signature"].startswith("nrefs:2|") and "tok:char" in scores["signature"]
    assert scores["bleu"] == sacrebleu(scores["signature"], output, first, second)
    (tmp_path / "test.xml").write_text(
        formats.wmt_xml(lines_of(source), A=lines_of(first), B=lines_of(second)), "utf-8"
    )
    for texts in (
        (source, [first, second]),
        (source, [lines_of(first), second]),
        (tmp_path / "test.xml",) * 2,
    ):
        assert jaxmt.evaluate(trained(), *texts, bleu_tokenizer="char") == scores


@pytest.mark.parametrize("option", ["--source", "--beam", "--weights", "--encoding"])
def test_no_repeated_option_is_dropped(option):
    result = cli(
        "evaluate", "run", "--source", "a", "--reference", "b", option, 1, f"{option}=2", status=1
    )
    assert result.stderr.startswith(f"error: {option} is given")


def test_all_of_sacrebleus_tokenizers_can_be_named_and_what_one_lacks_is_named(
    monkeypatch, tmp_path
):
    assert [DecodeConfig(bleu_tokenizer=name).bleu_tokenizer for name in BLEU.TOKENIZERS] == list(
        BLEU.TOKENIZERS
    )

    def offline(*_):
        raise URLError("offline")

    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ja_mecab.MeCab", None)
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.download_file", offline)
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.SACREBLEU_DIR", str(tmp_path))
    for name, message in (
        ("ja-mecab", r"sacrebleu\[ja\]"),
        ("flores200", "could not fetch"),
        ("13b", "'13a'"),
    ):
        with pytest.raises(JaxmtError, match=message):
            Scorer([["a"]], name)


def test_markup_is_not_scored(files, trained, tmp_path):
    plain = files / "test.fr", trained() / "test/translation.txt"
    marked = tmp_path / "ref.sgm", tmp_path / "hyp.sgm"
    for path, text, kind in zip(marked, plain, ("refset", "tstset"), strict=True):
        path.write_text(formats.sgml(lines_of(text), kind), "utf-8")
    ours, expected = (jaxmt.compare(paths[:1], paths)["systems"][1] for paths in (marked, plain))
    assert {**ours, "name": ""} == {**expected, "name": ""}


@pytest.mark.parametrize(
    ("note", "save"),
    [("nfc", lambda x: unicodedata.normalize("NFD", x)), ("bom", "\ufeff".__add__)],
)
def test_where_cleaning_changes_a_score_the_signature_says_so_and_both_are_printed(
    files, tmp_path, note, save
):
    output, reference = files / "test.fr", tmp_path / "reference"
    reference.write_text(save(output.read_text("utf-8")), "utf-8")
    result = jaxmt.compare([reference], [output, output])
    system = result["systems"][0]
    assert system["bleu"] == pytest.approx(100) and result["signature"].endswith(f"|norm:{note}")
    assert (
        100
        > system["as_given"]["bleu"]
        == sacrebleu(system["as_given"]["signature"], output, reference)
    )
    assert (
        f"{system['as_given']['bleu']:.2f}"
        in cli("compare", "--reference", reference, output, output).stdout
    )


def test_a_runs_own_test_says_so_too(files, trained, tmp_path):
    reference = write_lines(
        tmp_path / "nfd", [unicodedata.normalize("NFD", x) for x in lines_of(files / "test.fr")]
    )
    run = copy(trained(), tmp_path)
    settings = "--set", f"data.test.target={reference}", "--set", "decode.beam=1"
    printed, scores = (
        cli("train", files / "transformer.yaml", "--out", run, *settings).stdout,
        jaxmt.info(run)["test"],
    )
    assert scores["as_given"]["bleu"] == sacrebleu(
        scores["as_given"]["signature"], run / "test/translation.txt", reference
    )
    assert "|norm:nfc" in printed and f"As given, BLEU {scores['as_given']['bleu']:.2f}" in printed


def test_tokenised_output_against_raw_references_gets_a_warning(files, caplog):
    raw = lines_of(files / "test.fr")
    tokenised = [line.replace(".", " .") for line in raw]
    jaxmt.compare([tokenised], [tokenised, tokenised])
    assert not caplog.messages
    jaxmt.compare([raw], [raw, tokenised])
    assert ["forgot to detokenize" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("japanese", [10, 25, 26, 60])
def test_references_in_mixed_scripts_need_a_tokenizer_to_be_named(japanese):
    references = [target for _, target in short_pairs(40)] + ["猫は本を見つけました。"] * japanese
    with pytest.raises(JaxmtError, match=r"mix scripts.*set of its own.*--tokenize"):
        jaxmt.compare([references], [references, references])
    assert "tok:char" in jaxmt.compare([references], [references, references], "char")["signature"]


def test_a_stray_line_in_another_script_changes_no_tokenizer():
    french, chinese = (
        [target for _, target in short_pairs(40)],
        ["小猫在花园里找到了一本红色的书。"] * 40,
    )
    assert (Scorer([french + chinese[:1]]).tokenizer, Scorer([chinese + french[:2]]).tokenizer) == (
        "13a",
        "zh",
    )


def test_the_ethiopic_wordspace_separates_words():
    lines = ["ድመቷ፡ቀይ፡መጽሐፍ፡አገኘች።", "ውሻው፡ትልቅ፡ኳስ፡ይፈልጋል።"]
    scores = Scorer([lines]).scores(lines)
    assert scores["bleu"] == pytest.approx(100) and "tok:intl" in scores["signature"]
    assert Scorer([[line.replace("፡", " ") for line in lines]]).tokenizer == "13a"
