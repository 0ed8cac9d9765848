import re
from pathlib import Path

import ctranslate2
import numpy as np
import pytest
import sentencepiece
from safetensors.numpy import load_file
from support.project import cli, copy, lines_of

import jaxmt
from jaxmt.config.model import DecoderOnlyConfig, TransformerConfig
from jaxmt.interop.ctranslate_settings import require_exportable

VARIANTS = {
    "post-norm": {},
    "pre-norm": {
        "norm": "pre",
        "positions": "learned",
        "tie_embeddings": "none",
        "decoder_layers": 2,
    },
    "rotary": {"norm": "pre", "positions": "rotary"},
    "later-parts": {
        "feed_forward_block": "swiglu",
        "bias": False,
        "scoring": "dot",
        "key_size": 8,
        "value_size": 8,
    },
}


@pytest.mark.parametrize("name", VARIANTS)
def test_ctranslate2_gives_our_greedy_translations_and_scores(files, trained, tmp_path, name):
    run = trained()
    if VARIANTS[name]:
        run = jaxmt.train(files / "transformer.yaml", tmp_path / "run", {"model": VARIANTS[name]})
    jaxmt.export(run, "ctranslate2", tmp_path / "out")
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "out/tokenizer.model"))
    theirs, lines = ctranslate2.Translator(str(tmp_path / "out")), lines_of(files / "test.en")
    for source, ours in zip(
        pieces.encode(lines, out_type=str), jaxmt.translate(run, lines, beam=1), strict=True
    ):
        (result,) = theirs.translate_batch(
            [source], beam_size=1, max_decoding_length=len(source) + 50
        )
        assert pieces.decode(result.hypotheses[0]) == ours
    references = lines_of(files / "test.fr")
    scores = theirs.score_batch(
        *(pieces.encode(side, out_type=str) for side in (lines, references))
    )
    ours = [score.log_prob for score in jaxmt.score(run, lines, references)]
    assert [sum(score.log_probs) for score in scores] == pytest.approx(ours, abs=1e-3)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("scoring: scaled_dot", "scoring: general"),
        ("position_bias: none", "position_bias: alibi"),
        ("key_size:", "key_size: 4"),
        ("attention_weights: softmax", "attention_weights: sparsemax"),
    ],
)
def test_a_variant_that_ctranslate2_lacks_is_refused_by_name(trained, tmp_path, old, new):
    config = copy(trained(), tmp_path) / "config.yaml"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(jaxmt.JaxmtError, match=f"model.{new}"):
        jaxmt.export(config.parent, "ctranslate2", tmp_path / "out")
    assert list(tmp_path.iterdir()) == [config.parent]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"attention_weights": "entmax15"}, "attention_weights: entmax15"),
        ({"attention_block": "mine"}, "attention_block: mine"),
        ({"kv_heads": 2}, "kv_heads: 2"),
        ({"qk_norm": True}, "qk_norm: true"),
        ({"decoder_block": "mine"}, "decoder_block: mine"),
        ({"normalization": "none"}, "normalization: none"),
        ({"position_bias": "t5"}, "position_bias: t5 together with positions: sinusoidal"),
        ({"value_size": 4}, "value_size: 4"),
        (
            {"attention_weights": {"name": "softmax", "axis": 0}},
            "attention_weights: softmax with the option axis",
        ),
        (
            {"normalization": {"name": "layer", "use_scale": False}},
            "normalization: layer with the option use_scale",
        ),
        (
            {"positions": "none", "position_bias": {"name": "t5", "causal": True}},
            "position_bias: t5 with the option causal",
        ),
    ],
)
def test_only_listed_values_and_options_are_exported(settings, named):
    with pytest.raises(jaxmt.JaxmtError, match=rf"can't express model\.{named}\. .*safetensors"):
        require_exportable(TransformerConfig(**settings))


def test_a_decoder_only_model_is_not_exported_to_ctranslate2():
    with pytest.raises(jaxmt.JaxmtError, match=r"model\.kind: decoder_only"):
        require_exportable(DecoderOnlyConfig())


def test_a_key_that_is_added_later_is_exported_only_at_its_default():
    class Later(TransformerConfig):
        sliding_window: int | None = None

    require_exportable(Later(kv_heads=8, heads=8, dropout=0.3, layer_drop=0.1))
    with pytest.raises(jaxmt.JaxmtError, match=r"model\.sliding_window: 16"):
        require_exportable(Later(sliding_window=16))


def test_any_model_exports_as_safetensors(files, trained, tmp_path):
    run = trained("recurrent")
    with pytest.raises(jaxmt.JaxmtError, match=r"model\.kind: recurrent"):
        jaxmt.export(run, "ctranslate2", tmp_path)
    cli("export", run, "--format", "safetensors", "--out", tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    assert sum(tensor.size for tensor in tensors.values()) == jaxmt.info(run)["parameters"]
    assert np.array_equal(
        tensors["deep_output.kernel"], jaxmt.Run(run).params()["deep_output"]["kernel"]
    )
    assert str(files) not in (tmp_path / "config.yaml").read_text()
    with pytest.raises(jaxmt.JaxmtError, match="not empty"):
        jaxmt.export(run, "safetensors", tmp_path)


def test_the_manuals_snippet_gives_our_translation_of_text_as_users_save_it(
    trained, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    jaxmt.export(trained(), "ctranslate2", "exported/ct2")
    page = (Path(__file__).parents[2] / "docs/translating.md").read_text("utf-8")
    exec(
        next(
            code
            for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL)
            if "ctranslate2" in code
        ),
        scope := {},
    )
    lines = ["\ufeffTwo kings want a car.\r\n", "The cafe\u0301 sees\u2028the re\u0301sume\u0301."]
    assert [scope["translate"](line) for line in lines] == jaxmt.translate(trained(), lines, beam=1)


def test_an_int8_export_is_smaller_and_translates_nearly_alike(files, trained, tmp_path):
    for name in "ctranslate2", "ctranslate2-int8":
        jaxmt.export(trained(), name, tmp_path / name)
    whole, small = (tmp_path / name for name in ("ctranslate2", "ctranslate2-int8"))
    saved_bytes = (whole / "model.bin").stat().st_size - (small / "model.bin").stat().st_size
    assert saved_bytes > 2 * jaxmt.info(trained())["parameters"]
    pieces = jaxmt.Run(trained()).tokenizer.processor.encode(
        lines_of(files / "test.en"), out_type=str
    )
    found = [ctranslate2.Translator(str(each)).translate_batch(pieces) for each in (whole, small)]
    same = [a.hypotheses == b.hypotheses for a, b in zip(*found, strict=True)]
    assert sum(same) > 0.7 * len(same)
