"""`jaxmt plan`, and the real GPU compiler on both architectures.

`make test-all` installs its plug-in.
"""

import json
import re
from importlib.util import find_spec

import pytest
from support.project import cli, cli_process, copy

import jaxmt
from jaxmt.data.batches import Shape
from jaxmt.planning.aot_compile import AotCompiler, device_memory
from jaxmt.system import targets


def needs_plugin(test):
    missing = not (find_spec("jax_plugins") and find_spec("jax_plugins.xla_cuda13"))
    return pytest.mark.slow(pytest.mark.skipif(missing, reason="needs the extra `plan`")(test))


def test_the_counts_are_those_of_the_run(files, trained, kind):
    found, run = (
        json.loads(cli("plan", files / f"{kind}.yaml", "--json").stdout),
        jaxmt.Run(trained(kind)),
    )
    lines = (files / "train.fr").read_text("utf-8").splitlines()
    epoch, tokens = sum(map(len, run.tokenizer.encode(lines, "target"))), run.progress().tokens
    assert (found["parameters"], found["pairs"]) == (run.info()["parameters"], len(lines))
    assert found["tokens"] == pytest.approx(tokens, rel=0.02)
    assert found["epochs"] == pytest.approx(tokens / epoch, rel=0.02)
    tables = run.params()["embeddings"]
    looked_up = sum(tables[side].size for side in ("source", "target")) if "output" in tables else 0
    assert 0.8 < found["flops"] / (6 * (found["parameters"] - looked_up) * tokens) < 1.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "h10"], "h100"),
        (["--devices", 8], "--target"),
        (["--target", "a100", "--devices", 5000], "4,096"),
    ],
)
def test_a_wrong_target_is_refused(files, options, message):
    assert message in cli("plan", files / "transformer.yaml", *options, status=1).stderr


@needs_plugin
@pytest.mark.parametrize("devices", [1, 8])
def test_the_step_and_the_search_compile_for_an_h100(files, kind, devices):
    compiler = AotCompiler(
        jaxmt.load_config(files / f"{kind}.yaml"), targets.TARGETS["h100"], devices
    )
    step, search = compiler.step(Shape(16, 24, 16), 1).as_text(), compiler.search().as_text()
    assert ("all-reduce" in step) == (devices > 1) and "all-reduce" not in search
    for program in step, search:
        assert "__cublas" in program and "callback" not in program
    # A deterministic scatter must not become a loop over the tokens.
    assert len(re.findall(r" while\(", step)) <= {"transformer": 0, "recurrent": 6}[kind]


@needs_plugin
def test_the_accumulation_that_is_advised_fits(files, monkeypatch):
    settings = ["train.batch_tokens=65536", "data.max_length=64"]
    whole = jaxmt.plan(files / "transformer.yaml", settings, "a100")
    assert whole["fits"] and whole["accumulation"] == 1

    small = targets.TARGETS["a100"]._replace(memory_bytes=whole["bytes_per_device"])
    monkeypatch.setitem(targets.TARGETS, "a100", small)
    advice = jaxmt.plan(files / "transformer.yaml", settings, "a100")
    assert not advice["fits"] and advice["accumulation"] > 1
    compiler = AotCompiler(jaxmt.load_config(files / "transformer.yaml", settings), small, 1)
    assert (
        device_memory(compiler.step(Shape(1024, 64, 64), advice["accumulation"])).total
        <= advice["usable_bytes"]
    )


@needs_plugin
def test_a_pinned_tokenizer_decides_the_vocabulary(files, trained):
    data = {"train": {"source": "absent.en", "target": "absent.fr"}}
    config = {
        "data": data,
        "tokenizer": {"pinned": str(trained())},
        "model": {"layers": 1, "width": 32, "heads": 2},
    }
    assert (
        jaxmt.plan(config, target="a100")["parameters"] == jaxmt.Run(trained()).info()["parameters"]
    )


@needs_plugin
def test_the_command_needs_no_corpus_and_no_cuda_libraries(tmp_path):
    small = (
        "--set",
        "model={layers: 1, width: 32, heads: 2, feed_forward: 32}",
        "--set",
        "train.row_length=null",
    )
    command = "plan", "wmt14-en-de-transformer-base", *small, "--target", "h100", "--devices", 8
    printed = cli_process(
        *command, env={"JAX_PLATFORMS": "", "TFDS_DATA_DIR": str(tmp_path)}
    ).stdout
    assert (
        "Estimated for 8 × NVIDIA H100" in printed
        and "It fits." in printed
        and not list(tmp_path.iterdir())
    )


@pytest.mark.parametrize("length", [16, 4096])
def test_a_run_does_not_resume_with_other_rows(files, trained, tmp_path, length):
    with pytest.raises(jaxmt.JaxmtError, match=r"train\.row_length"):
        jaxmt.train(
            files / "transformer.yaml",
            copy(trained(), tmp_path),
            overrides=[f"train.row_length={length}"],
        )
