import gzip
import json
import shutil

import numpy as np
import pytest
from support.project import cli, cli_process, copy, snapshot

import jaxmt
from jaxmt.runs.logs import read_steps


def test_a_moved_run_reproduces_and_is_not_changed(trained, tmp_path, kind):
    run = copy(trained(kind), tmp_path)
    before = snapshot(run)
    output = cli("verify", run, "--full").stdout
    assert "ok: steps 1 to 120, bit for bit" in output and "ok: the test translations" in output
    assert snapshot(run) == before


def test_the_first_differing_step_and_the_changed_conditions_are_named(trained, tmp_path):
    run = copy(trained(), tmp_path)
    records = read_steps(run)
    records["gradient_norm"][54] = np.nextafter(records["gradient_norm"][54], np.float32(9))
    records.tofile(run / "steps.bin")
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["launches"][0]["environment"] |= {
        "cpu_threads": 999,
        "xla_flags": "--old",
        "versions": {"jax": "0.1"},
    }
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert jaxmt.verify(run).reproduces  # step 55 lies outside the short segments
    output = cli("verify", run, "--full", status=1).stdout
    for expected in (
        "is close",
        "first differs at step 55",
        "cpu_threads was 999",
        "xla_flags was '--old'",
        "jax was '0.1'",
    ):
        assert expected in output


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("config.yaml", b"seed: 1", b"seed: 2", "first differs at step 1"),
        ("tokenizer.model", b"<unk>", b"<unc>", "tokenizer"),
        ("metrics.jsonl", b'"step": 14, "loss": ', b'"step": 14, "loss": 1', "row of step 14"),
        ("test/scores.json", b'"bleu": ', b'"bleu": 1e3, "was": ', "stored test bleu"),
    ],
)
def test_an_edited_file_is_caught(trained, tmp_path, name, old, new, message):
    path = copy(trained(), tmp_path) / name
    path.write_bytes(path.read_bytes().replace(old, new))
    assert message in jaxmt.verify(tmp_path / "copy", full=True).problems[0]


def test_data_that_has_moved_can_be_named(files, trained, tmp_path):
    run = copy(trained(), tmp_path)
    config = run / "config.yaml"
    config.write_text(
        config.read_text().replace(str(files / "train.en"), str(tmp_path / "gone.en"))
    )
    with pytest.raises(jaxmt.JaxmtError, match=r"gone\.en"):
        jaxmt.verify(run)
    assert jaxmt.verify(
        run, data={"data.train.source": shutil.copy(files / "train.en", tmp_path)}
    ).reproduces


def test_moved_data_is_found_by_its_content(files, tmp_path):
    original, found = shutil.copytree(files, tmp_path / "original"), tmp_path / "found/deep"
    run = jaxmt.train(original / "transformer.yaml", tmp_path / "run", {"train.steps": 3})
    found.mkdir(parents=True)
    for number, path in enumerate([*original.glob("*.en"), *original.glob("*.fr")]):
        as_windows = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").rstrip()
        (found / f"{number}.gz").write_bytes(gzip.compress(as_windows))
        (found.parent / path.name).write_text("A namesake.\n")
    (found / "broken.zip").write_bytes(b"PK\x03\x04")
    shutil.rmtree(original)
    assert (
        "The run reproduces" in cli("verify", run.folder, "--data", found.parent, "--full").stdout
    )
    with pytest.raises(jaxmt.JaxmtError, match=r"has the content or the name of .*train\.en"):
        jaxmt.verify(run, data=run.folder)


EDITS = [
    ("optimizer: adam", "optimizer: lion"),
    ("beta2: 0.98", "beta2: 0.95"),
    ("  dropout: 0.1", "  dropout: 0.11"),
    ("learning_rate: 0.01", "learning_rate: 0.0101"),
]


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_another_experiment_is_never_taken_for_rounding(trained, tmp_path, old, new):
    """By the numbers alone, as for a run of format 1, which has no fingerprints."""
    run = copy(trained(), tmp_path)
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace(old, new))
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["launches"][0]["computation"] = {}
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert "does not reproduce" in cli("verify", run, "--close", status=1).stdout


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_on_other_hardware_only_rounding_differs(files, tmp_path, precision):
    here, elsewhere = {"XLA_FLAGS": ""}, {"XLA_FLAGS": "--xla_cpu_max_isa=AVX"}
    cli_process(
        "train",
        files / "transformer.yaml",
        "--out",
        tmp_path,
        "--set",
        f"train.precision={precision}",
        env=here,
    )
    assert (
        json.loads(cli_process("verify", tmp_path, "--json", env=elsewhere, status=1).stdout)[
            "verdict"
        ]
        == "close"
    )
    assert (
        "within rounding"
        in cli_process("verify", tmp_path, "--close", "--full", env=elsewhere).stdout
    )
    config = (tmp_path / "config.yaml").read_text()
    for old, new in EDITS[0], *EDITS[2:]:
        (tmp_path / "config.yaml").write_text(config.replace(old, new))
        assert (
            "does not reproduce"
            in cli_process("verify", tmp_path, "--close", env=elsewhere, status=1).stdout
        )


@pytest.mark.parametrize(("error", "reproduces"), [(1e-13, True), (1e-6, False)])
def test_a_stored_score_may_differ_in_its_last_digits_as_between_pythons(
    trained, tmp_path, error, reproduces
):
    path = copy(trained(), tmp_path) / "test/scores.json"
    scores = json.loads(path.read_text())
    path.write_text(json.dumps({**scores, "bleu": scores["bleu"] + error}))
    assert jaxmt.verify(path.parents[1], full=True).reproduces == reproduces
