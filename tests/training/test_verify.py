import json
import shutil

import numpy as np
import pytest
from support.project import cli, copy, snapshot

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
    manifest["launches"][0]["environment"] |= {"cpu_threads": 999, "xla_flags": "--old", "versions": {"jax": "0.1"}}
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert jaxmt.verify(run).reproduces  # step 55 lies outside the short stretches
    output = cli("verify", run, "--full", status=1).stdout
    for expected in "first differs at step 55", "cpu_threads was 999", "xla_flags was '--old'", "jax was '0.1'":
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
    config.write_text(config.read_text().replace(str(files / "train.en"), str(tmp_path / "gone.en")))
    with pytest.raises(jaxmt.JaxmtError, match=r"gone\.en"):
        jaxmt.verify(run)
    assert jaxmt.verify(run, data={"data.train.source": shutil.copy(files / "train.en", tmp_path)}).reproduces
