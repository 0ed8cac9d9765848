"""Promise 8: a result is never reused for code that did not produce it."""

import importlib
import shutil
import sys

import pytest
from support import layouts
from support.architectures import tiny, transformer
from support.project import snapshot

import jaxmt
from jaxmt import JaxmtError
from jaxmt.assembly import fingerprints, training_fingerprints
from jaxmt.assembly.models import build_model
from jaxmt.assembly.training_fingerprints import computation_of
from jaxmt.models.positions import SINUSOIDS
from jaxmt.system.fingerprint import first_changed

HELPER = "def squash(x):\n    return 0.5 * x\n"
PLUGIN = """
import flax.linen as nn, jax, optax, jaxmt
from my_helper import squash

@jax.custom_vjp
def through(x):
    return x

through.defvjp(lambda x: (x, None), lambda _, gradient: (1.0 * gradient,))

@jaxmt.register_feed_forward("mine")
class Mine(nn.Module):
    @nn.compact
    def __call__(self, x):
        return through(squash(x)) * self.param("gain", nn.initializers.constant(1.5), ())

@jaxmt.register_schedule("mine")
def mine(learning_rate):
    return optax.exponential_decay(learning_rate, 5000, 0.25)
"""
OWN = {"model.feed_forward_block": "mine", "train.schedule": "mine"}
SHORT = {"train": {"steps": 2}, "decode": {"beam": 1}}


@pytest.fixture
def edit(tmp_path, monkeypatch, custom_parts):
    """`edit(old, new)` imports the two files, with that change."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(old="", new=""):
        assert old in HELPER + PLUGIN
        for name, text in ("my_helper", HELPER), ("my_plugin", PLUGIN):
            (tmp_path / f"{name}.py").write_text(text.replace(old, new) if old else text)
            monkeypatch.delitem(sys.modules, name, raising=False)
        importlib.invalidate_caches()
        importlib.import_module("my_plugin")

    load()
    return load


def test_edits_to_the_computation_show_and_others_do_not(edit, files, trained):
    config, tokenizer = (
        jaxmt.load_config(files / "transformer.yaml", OWN),
        jaxmt.Run(trained()).tokenizer,
    )
    before = computation_of(config, tokenizer)
    for old, new, expected in [
        ("squash", "renamed", None),
        ("    return 0.5 * x", "    # Half.\n    half = 0.5\n\n    return half * x", None),
        ("0.5 * x", "0.6 * x", "model"),
        ("constant(1.5)", "constant(2.5)", "training"),
        ("1.0 * gradient", "-1.0 * gradient", "training"),
        ("5000", "6000", "training"),
    ]:
        edit(old, new)
        assert first_changed(before, computation_of(config, tokenizer)) == expected, new


def test_an_edit_to_jaxmts_own_layer_shows(files, trained, monkeypatch):
    run = jaxmt.Run(trained())
    recorded = run.manifest.launches[0].computation
    assert first_changed(recorded, computation_of(run.config, run.tokenizer)) is None
    monkeypatch.setitem(
        SINUSOIDS, "sinusoidal", lambda positions, width: positions[..., None] / width
    )
    for module, name in (
        (fingerprints, "_forward_sha256"),
        (training_fingerprints, "_step_sha256"),
    ):  # as in a new process
        monkeypatch.setattr(module, name, getattr(module, name).__wrapped__)
    assert first_changed(recorded, computation_of(run.config, run.tokenizer)) == "model"


def test_a_study_retrains_just_the_changed_variants_and_a_run_notices(
    edit, files, tmp_path, caplog, monkeypatch
):
    base = {"extends": str(files / "transformer.yaml"), **SHORT}
    spec, out = (
        {"base": base, "variants": {"paper": {}, "mine": OWN}, "seeds": [1]},
        tmp_path / "study",
    )

    def statuses():
        return [job.status for job in jaxmt.plan_study(spec, out)]

    jaxmt.study(spec, out)
    run = jaxmt.plan_study(spec, out)[1].folder
    jaxmt.Translator.load(run)
    assert "changed" not in caplog.text

    edit("0.5 * x", "0.6 * x")
    before = snapshot(out)
    assert statuses() == ["done", "missing"] and snapshot(out) == before
    assert (
        f"'mine' is trained anew, because its model computation has changed. "
        f"The earlier runs are kept in {run.parent}" in caplog.text
    )
    jaxmt.Translator.load(run)
    assert "Your code has changed since" in caplog.text
    with pytest.raises(JaxmtError, match="Your code has changed the model computation"):
        jaxmt.train(base, shutil.copytree(run, tmp_path / "longer"), {**OWN, "train.steps": 4})

    # Another JAX traces everything otherwise.
    monkeypatch.setattr(fingerprints, "version", lambda name: "99")
    for module, name in (fingerprints, "_forward_sha256"), (training_fingerprints, "_step_sha256"):
        monkeypatch.setattr(module, name, lambda *_: "other operations")
    assert statuses() == ["done", "missing"] and "have both changed" in caplog.text
    edit()
    assert statuses() == ["done", "done"]


def test_a_helper_edited_in_a_notebook_is_never_run_stale(custom_parts):
    scope = {"Score": jaxmt.models.Score, "__name__": "builtins", "scale": 1.0}
    exec("class Cell(Score):\n def __call__(self, q, k): return scale * q @ k.mT", scope)
    jaxmt.register_attention("cell")(scope["Cell"])
    params = {
        name: part for name, part in tiny("transformer")[1].items() if not name.endswith("_1")
    }
    first = layouts.loss_and_gradient(build_model(transformer(scoring="cell"), 13), params)[0]
    scope["scale"] = 2.0
    assert (
        layouts.loss_and_gradient(build_model(transformer(scoring="cell"), 13), params)[0] != first
    )
