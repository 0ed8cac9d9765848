import re
from contextlib import suppress
from functools import partial

import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxmt
from jaxmt import Config, JaxmtError, load_config
from jaxmt.config import dump_config, flatten
from jaxmt.config.data import Source
from jaxmt.config.loading import shipped_folder
from jaxmt.data.corpus import open_corpus

DATA = "data: {train: {source: a.en, target: a.fr}}\n"
DEMO = load_config("demo")


def load(folder, text, *overrides):
    (folder / "config.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(folder / "config.yaml", overrides)


def test_paths_are_relative_to_the_file_that_names_them(tmp_path, monkeypatch):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/base.yaml").write_text(DATA + "model: {width: 64, heads: 2}")
    monkeypatch.chdir(tmp_path / "base")
    text = (
        "extends: base/base.yaml\ndata: {valid: {tsv: v.tsv, source: 1, target: 2}}\nmodel: "
        "{heads: 4}"
    )
    config = load(tmp_path, text, "data.train.target=b.fr", "train.learning_rate=1e-3")
    assert (
        config.data.train[0].source,
        config.data.train[0].target,
        config.data.valid[0].tsv,
    ) == tuple(str(tmp_path / name) for name in ("base/a.en", "base/b.fr", "v.tsv"))
    assert (config.model.width, config.model.heads, config.train.learning_rate) == (64, 4, 0.001)


def test_a_new_source_or_kind_replaces_the_inherited_one(tmp_path):
    config = load(
        tmp_path,
        "extends: demo\nmodel: {kind: recurrent}",
        "data.train.source=./a",
        "data.train.target=./b",
    )
    assert config.model.width == 1000 and config.data.train[0].corpus is None


def test_other_languages_keep_the_inherited_corpus():
    (source,) = load_config("demo", ["data.train.source=fr", "data.train.target=en"]).data.train
    assert (source.corpus, source.source) == ("generated", "fr")


def test_norwegian_is_a_language_and_windows_files_load(tmp_path):
    text = "\ufeffdata:\r\n  train: {tfds: x, source: no, target: en}"
    assert load(tmp_path, text).data.train[0].source == "no"
    assert load(tmp_path, text.encode("utf-16-le")).data.train[0].source == "no"


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in shipped_folder("configs").glob("*.yaml"))
)
def test_shipped_configs_load_and_survive_saving(name, tmp_path):
    assert load(tmp_path, dump_config(load_config(name))) == load_config(name)
    assert (
        f"# jaxmt train {name} --out"
        in (shipped_folder("configs") / f"{name}.yaml").read_text()[:400]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            DATA + "model: {widht: 8}",
            "Unknown key 'model.widht' for a transformer model. Did you mean 'width'",
        ),
        (DATA + "model: {kind: recurrent, heads: 2}", "'model.heads' for a recurrent model"),
        (DATA + "model: {kind: transfomer}", "Did you mean 'transformer'"),
        (DATA + "model: {kind: decoder_only, decoder_layers: 2}", "for a decoder_only model"),
        (DATA + "model: {kind: decoder_only}\ntrain: {batch_sentences: 8}", "packs its batches"),
        (DATA + "decode: {coverage_penalty: -1}", "coverage_penalty: should be greater than or"),
        (
            DATA + "model: {width: 64, heads: 5}",
            "width 64 is not divisible by heads 5. Try heads: 4",
        ),
        (DATA + "seed: 1\nseed: 2", 'line 3: found duplicate key "seed"'),
        (DATA + "train: {steps: 0}", "train.steps is at least 1, unless train.init_from"),
        (DATA + "train: {steps: true}", "train.steps: should be a number"),
        (DATA + "train: 5", "train should hold `key: value` settings"),
        (DATA + "train:\n\tsteps: 1", "line 3 is not valid"),
        (
            "data: {train: {sorce: a, target: b}}",
            "Unknown key 'data.train.sorce'. Did you mean 'source'",
        ),
        ("data: {train: {source: [a, b], target: [c]}}", "same number of files"),
        ("data: {train: {tsv: a, source: 0, target: 1}}", "numbered from 1"),
        ("data: {train: {source: a, target: b, encoding: ansi9}}", "not an encoding"),
        ("seed: 1", "'data' is missing"),
        ("extends: config.yaml", "extends itself"),
        ("extends: demmo", "Did you mean 'demo'"),
        ("", "should hold"),
        (DATA + "train.steps: 5", r"'train.steps'. Dots are for --set .* train: \{steps: ...\}"),
        (
            DATA + "model: {layer_norm: 0.1}",
            "'model.layer_norm' for a transformer model. Choose from",
        ),
        (DATA + "model: {layerdrop: 0.1}", "Did you mean 'layer_drop'"),
        (DATA + "model: {encoder_layers: 2}", "Choose from"),
        ("data: {train: {source: 'gs://b/a.en', target: b}}", "is a URL"),
        (
            "data: {train: {tmx: a, source: en, target: fr, encoding: cp1252}}",
            "encoding does not apply to a tmx",
        ),
        (
            "data: {train: {csv: a, source: 1, target: 2, encoding: {source: cp1252}}}",
            "one file has one encoding",
        ),
    ],
)
def test_mistakes_are_named_with_their_fix(tmp_path, text, message):
    """Promise 7."""
    with pytest.raises(JaxmtError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "sides", [("trian.en", "train.fr"), ("train.en", "trian.fr"), ("trian.en", "trian.fr")]
)
def test_a_mistyped_file_is_not_taken_for_a_language_of_the_inherited_corpus(tmp_path, sides):
    for name in "train.en", "train.fr":
        (tmp_path / name).touch()
    text = "extends: multi30k-en-fr-transformer\ndata:\n  train: {{source: {}, target: {}}}".format(
        *sides
    )
    with pytest.raises(
        JaxmtError, match=r"trian\.(en|fr): there is no such file. Did you mean 'train\.\1'"
    ):
        open_corpus(load(tmp_path, text).data)


def test_a_key_that_is_set_twice_is_pointed_out(caplog):
    assert (
        load_config("demo", ["seed=2", "model={heads: 2}", "model={layers: 1}", "seed=3"]).seed == 3
    )
    assert caplog.messages == ["seed is set more than once. The last value counts: 3."]


KEYS = [
    *flatten(load_config("demo")),
    "extends",
    "model",
    "data.valid",
    "tokenizer.moses",
    "model.options",
]
KEYS += [f"data.train.{key}" for key in Source.model_fields]
NAMES = st.sampled_from(sorted({part for key in KEYS for part in key.split(".")}))
ODD = st.sampled_from(
    ["~nobody-here/x", "a\0b", "x" * 5000, "custom", "recurrent", "$HOME", "\ud800", 10**400]
)
HUGE = st.just(5000).map(lambda digits: 10**digits)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6) | ODD | HUGE,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(NAMES | st.integers(0, 2), inner, max_size=3)
    ),
    max_leaves=6,
)
YAML = [
    *"[]{}:,-?&*!|>'\"#\n\t ",
    ": ",
    "\n  ",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "!!binary ",
    "!!set ",
    "!!omap ",
    "!!bool ",
]
YAML += [
    "!!float ",
    "!!pairs ",
    "2026-13-45",
    "0x",
    "1e999",
    "9" * 5000,
    "%YAML 1.1\n---\n",
    "---\n",
    "\\U99999999",
    "=",
]


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3))
def test_any_settings_give_a_config_or_a_jaxmt_error(overrides):
    with suppress(JaxmtError):
        assert isinstance(load_config(DEMO, overrides), Config)


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(YAML) | NAMES, max_size=12).map("".join),
    st.sampled_from(["", "seed: ", "extends: "]),
)
def test_any_yaml_gives_a_config_or_a_jaxmt_error(tmp_path_factory, text, key):
    with suppress(JaxmtError):
        assert isinstance(load(tmp_path_factory.getbasetemp(), DATA + key + text), Config)


def test_a_long_config_is_not_taken_for_a_stored_one(tmp_path, custom_parts):
    """Promise 7: its `weight_decay: 0` would be ignored, however many other keys it lists."""
    jaxmt.register_optimizer("mine")(partial(optax.adamw, weight_decay=0.5))
    every_key = dump_config(DEMO).replace(f"optimizer: {DEMO.train.optimizer}", "optimizer: mine")
    every_key = re.sub("weight_decay: .*", "weight_decay: 0.0", every_key)
    with pytest.raises(JaxmtError, match=r"train\.weight_decay has no effect"):
        load(tmp_path, every_key)


def test_the_coverage_penalty_is_recorded_with_scores_only_if_it_is_set():
    assert "coverage_penalty" not in DEMO.decode.score_record()
    decode = load_config(DEMO, ["decode.coverage_penalty=0.2"]).decode
    assert decode.score_record() == {**DEMO.decode.score_record(), "coverage_penalty": 0.2}
