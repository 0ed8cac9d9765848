"""Promise 7: a key that can have no effect is refused, unless it is only inherited."""

import json

import pytest
from support import studies

import jaxmt
from jaxmt import JaxmtError, load_config
from jaxmt.assembly.training import resolve_rates
from jaxmt.config.choice import Choice
from jaxmt.data.corpus import open_corpus
from jaxmt.lifecycle.preflight import prepare

RNN, LUONG = "multi30k-en-fr-rnnsearch", "multi30k-en-fr-luong"


@pytest.mark.parametrize(
    ("base", "key", "value"),
    [
        (RNN, "model.window", 3),
        (RNN, "model.residual", True),
        (RNN, "model.input_feeding", False),
        (LUONG, "model.maxout_size", 9),
        ("demo", "model.learned_positions", 9),
        ("demo", "train.rho", 0.5),
        ("demo", "data.segmentations", 4),
        ("demo", "decode.allow_unknown", False),
        ("wmt14-en-fr-rnnsearch-50", "train.beta2", 0.5),
        ("wmt14-en-fr-rnnsearch-50", "train.batch_tokens", 99),
    ],
)
def test_in_a_file_or_an_override_it_is_refused_and_inherited_it_is_not(tmp_path, base, key, value):
    section, name = key.split(".")
    (tmp_path / "idle.yaml").write_text(json.dumps({"extends": base, section: {name: value}}))
    for arguments in (base, {key: value}), (tmp_path / "idle.yaml",):
        with pytest.raises(JaxmtError, match=f"{key} has no effect"):
            load_config(*arguments)
    assert (
        getattr(getattr(load_config({"extends": tmp_path / "idle.yaml"}), section), name) == value
    )


def test_an_override_may_leave_a_files_key_idle():
    assert (
        load_config(
            {"extends": LUONG, "model": {"window": 3}}, ["model.attention=dot"]
        ).model.window
        == 3
    )


def test_a_studys_shared_key_needs_one_variant_that_uses_it(files, tmp_path):
    base = {"extends": str(files / "transformer.yaml"), "model": {"learned_positions": 9}}
    variants = {"a": {}, "b": {"model.positions": "learned"}}
    assert len(jaxmt.plan_study(studies.spec(files, base=base, variants=variants), tmp_path)) == 4
    with pytest.raises(JaxmtError, match=r"^model\.learned_positions has no effect"):
        jaxmt.plan_study(studies.spec(files, base=base, variants={"a": {}}), tmp_path)
    with pytest.raises(JaxmtError, match=r"Variant 'b': train\.rho has no effect"):
        jaxmt.plan_study(studies.spec(files, variants={"a": {}, "b": {"train.rho": 0.5}}), tmp_path)


def test_a_warm_up_longer_than_the_run_gets_a_warning(files, caplog):
    config = load_config(files / "transformer.yaml", ["train.warmup=4000"])
    prepare(config, open_corpus(config.data))
    assert "never reaches its peak" in caplog.text


def test_options_join_their_part_and_leave_with_it():
    base = {"extends": "demo", "model": {"position_bias": {"name": "t5", "buckets": 8}}}
    joined = load_config(base, ["model.position_bias.max_distance=20"]).model.position_bias
    assert (str(joined), joined.options) == (
        "t5",
        {"buckets": 8, "max_distance": 20},
    ) and joined != Choice("t5")
    assert (
        load_config(base, ["model.position_bias={name: alibi}"]).model.position_bias.name == "alibi"
    )


@pytest.mark.parametrize(("optimizer", "init"), [("adam", "glorot"), ("adadelta", "bahdanau")])
def test_a_recurrent_models_start_suits_its_optimizer(optimizer, init):
    config = load_config(
        {"extends": "demo", "model": {"kind": "recurrent"}, "train": {"optimizer": optimizer}}
    )
    stored = load_config(config.resolved("float32"), ["model.init=bahdanau"])
    assert (config.resolved("float32").model.init, config.resolved_like(stored).model.init) == (
        init,
        "bahdanau",
    )


GENERATED = {"corpus": "generated", "source": "en", "target": "fr"}


@pytest.mark.parametrize(
    ("key", "name", "options"),
    [("optimizer", "adadelta", {"rho": 0.9}), ("schedule", "inverse_sqrt", {"warmup": 150})],
)
def test_a_parts_options_change_nothing_that_follows_from_its_name(key, name, options):
    def defaults(choice):
        config = load_config(
            {"data": {"train": GENERATED}, "model": {"kind": "recurrent"}, "train": {key: choice}}
        )
        return config.resolved("float32").model.init, resolve_rates(
            config.train, 1500, 64
        ).learning_rate

    assert (
        defaults({"name": name, **options})
        == defaults(name)
        != defaults("adam" if key == "optimizer" else "linear")
    )


def test_a_name_that_is_no_part_takes_no_options():
    with pytest.raises(JaxmtError, match="takes no options"):
        load_config("demo", {"tokenizer.kind": {"name": "bpe", "merges": 3}})


def test_a_copy_of_a_runs_config_gets_the_checks_of_a_short_one(trained, tmp_path):
    stored = (trained() / "config.yaml").read_text()
    (tmp_path / "copy.yaml").write_text(stored)
    assert load_config(tmp_path / "copy.yaml").train == jaxmt.Run(trained()).config.train
    (tmp_path / "copy.yaml").write_text(stored.replace("rho: 0.95", "rho: 0.5"))
    with pytest.raises(JaxmtError, match=r"train\.rho has no effect"):
        load_config(tmp_path / "copy.yaml")


def test_a_run_that_inherited_an_idle_key_can_be_repeated_from_its_own_config(files, tmp_path):
    (tmp_path / "base.yaml").write_text(
        f"extends: {files}/transformer.yaml\ntrain: {{rho: 0.5, steps: 1}}"
    )
    run = jaxmt.train(
        {"extends": str(tmp_path / "base.yaml"), "data": {"test": []}}, tmp_path / "run"
    )
    assert load_config(run.folder / "config.yaml") == run.config
