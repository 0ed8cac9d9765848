"""Revisions and PyTorch's files, with a real process and the hub's own client on loopback."""

import os
import pickle
import shutil
import subprocess
import sys
from fractions import Fraction

import pytest
from safetensors.numpy import load_file, save_file
from support import checkpoints
from support.checkpoints import PIECES, WIDTH, random_weights, with_tensor
from support.hub import NAME, commit_of, serving
from support.project import cli_process

import jaxmt
from experiments.imported.reference import in_transformers, transformers_python

pytestmark = pytest.mark.slow

PYTORCH_LAYOUTS = {
    "whole": {},
    "before-zip": {"zipped": False},
    "bfloat16-shards": {"shards": 2, "dtype": "bfloat16"},
}


def weights_of(run):
    return jaxmt.info(run)["params_sha256"]


def without_weights(model, folder):
    return shutil.copytree(model, folder, ignore=shutil.ignore_patterns("*.safetensors"))


@pytest.fixture(scope="session")
def pytorch_files(shared):
    """One model as safetensors, and in each layout of PyTorch's own files."""

    def build(folder):
        folder.mkdir()
        model = checkpoints.marian(folder / "safetensors")
        path = model / "model.safetensors"
        # Eighths are exact in every precision.
        save_file({name: (x * 8).round() / 8 for name, x in load_file(path).items()}, path)
        checkpoints.changed(model / "config.json", vocab_size=PIECES)
        jobs = []
        for name, options in PYTORCH_LAYOUTS.items():
            out = without_weights(model, folder / name)
            jobs.append(("as_pytorch_files", {"model": model, "out": out, **options}))
        in_transformers(*jobs)
        jaxmt.import_model(model, folder / "run")

    return shared("pytorch-files", build)


@pytest.fixture(scope="session")
def with_torch():
    """Variables that let a jaxmt process import PyTorch from transformers' environment."""
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    packages = subprocess.check_output([transformers_python(), "-c", code], text=True).strip()
    return {"PYTHONPATH": os.pathsep.join([*sys.path, packages])}


@pytest.fixture
def without_torch(tmp_path):
    """Variables that hide any PyTorch that is installed."""
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/torch.py").write_text("raise ImportError")
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path / "hidden"), *sys.path])}


def test_a_branch_a_commit_or_a_pull_request_is_imported(tmp_path, without_torch):
    converted = checkpoints.marian(tmp_path / "converted")
    (converted / "pytorch_model.bin").write_text("never fetched")
    tuned = shutil.copytree(converted, tmp_path / "tuned")
    with_tensor(tuned, "model.shared.weight", random_weights(PIECES, WIDTH))
    main = without_weights(converted, tmp_path / "main")
    revisions = {"main": main, "refs/pr/7": converted, "tuned": tuned}

    with serving(revisions, tmp_path / "home") as hub:

        def run_import(out, *options, status=0):
            env = hub.env | without_torch
            return cli_process(
                "import", NAME, "--out", out, *options, env=env, status=status
            ).stderr

        assert "--revision refs/pr/" in run_import(tmp_path / "none", status=1)
        assert "at revision 'typo'" in run_import(tmp_path / "none", "--revision", "typo", status=1)
        cases = {"refs/pr/7": "refs/pr/7", "tuned": "tuned", commit_of("tuned"): "tuned"}
        for number, (given, revision) in enumerate(cases.items()):
            run = tmp_path / f"run-{number}"
            run_import(run, "--revision", given)
            expected = jaxmt.import_model(revisions[revision], tmp_path / f"expected-{number}")
            assert weights_of(run) == weights_of(expected)
            assert jaxmt.Run(run).manifest.imported.revision == commit_of(revision)
    assert "pytorch_model.bin" not in hub.downloaded
    assert not (tmp_path / "none").exists()


def test_byt5_is_refused_before_its_weights_are_fetched(tmp_path):
    model = checkpoints.t5(tmp_path / "model")
    (model / "spiece.model").unlink()
    (model / "tokenizer_config.json").write_text('{"tokenizer_class": "ByT5Tokenizer"}')
    with serving({"main": model}, tmp_path / "home") as hub:
        result = cli_process("import", NAME, "--out", tmp_path / "run", env=hub.env, status=1)
    assert "This model is ByT5" in result.stderr
    assert hub.downloaded == {"config.json", "tokenizer_config.json"}


@pytest.mark.parametrize("layout", PYTORCH_LAYOUTS)
def test_with_pytorch_its_files_give_the_same_model(pytorch_files, with_torch, tmp_path, layout):
    with serving({"main": pytorch_files / layout}, tmp_path / "home") as hub:
        cli_process("import", NAME, "--out", tmp_path / "run", env=hub.env | with_torch)
    assert weights_of(tmp_path / "run") == weights_of(pytorch_files / "run")


def test_pytorchs_file_is_not_fetched_beside_safetensors(with_torch, tmp_path):
    model = checkpoints.marian(tmp_path / "model")
    (model / "pytorch_model.bin").write_text("never fetched")
    with serving({"main": model}, tmp_path / "home") as hub:
        cli_process("import", NAME, "--out", tmp_path / "run", env=hub.env | with_torch)
    assert "pytorch_model.bin" not in hub.downloaded


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: pickle.dumps(Fraction(1, 2), protocol=2), "holds more than tensors"),
        (lambda content: content[:-100], "Cannot read"),
    ],
    ids=["an object", "cut short"],
)
def test_only_whole_tensors_are_loaded(pytorch_files, with_torch, tmp_path, damage, message):
    model = shutil.copytree(pytorch_files / "whole", tmp_path / "model")
    path = model / "pytorch_model.bin"
    path.write_bytes(damage(path.read_bytes()))
    result = cli_process("import", model, "--out", tmp_path / "run", env=with_torch, status=1)
    assert message in result.stderr
