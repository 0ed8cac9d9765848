"""A study concludes nothing from changed data or code, a diverged run, or an unfinished trial."""

import errno
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from support import studies
from support.project import cli, copy, lines_of, snapshot, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data.corpus import open_corpus
from jaxmt.models import RNNsearch, Transformer
from jaxmt.studies import work

ONE_VARIANT = {"variants": {"base": {}}, "seeds": [1]}


@pytest.mark.parametrize("changed", ["train", "test"])
def test_a_job_fails_on_other_text_than_the_study_was_planned_with(files, tmp_path, changed):
    data = copy(files, tmp_path)
    (job,) = jaxmt.plan_study(studies.spec(data, **ONE_VARIANT), tmp_path / "study")
    for language in "en", "fr":
        test, train = lines_of(data / f"test.{language}"), lines_of(data / f"train.{language}")
        write_lines(
            data / f"{changed}.{language}", train + test if changed == "train" else train[:23]
        )
    assert f"data.{changed} has changed" in error_of_attempt(job)


def test_a_job_fails_on_another_parent_than_the_study_was_planned_with(files, trained, tmp_path):
    parent = copy(trained(), tmp_path)
    (job,) = jaxmt.plan_study(
        studies.spec(files, **ONE_VARIANT), tmp_path / "study", {"train.init_from": str(parent)}
    )
    jaxmt.train(files / "transformer.yaml", parent, {"decode.weights": "last-2"})
    assert "train.init_from" in error_of_attempt(job)


def error_of_attempt(job):
    """Do a job's work as a worker does, which reads the files for itself."""
    job.work.attempt(cache(open_corpus))
    assert job.work.status(job.work.record()) == "failed" and not job.folder.exists()
    return job.work.beside(".error").read_text()


def statuses_with_an_edit(spec, out, tmp_path, file, old, new):
    """Plans the study with an edited copy of jaxmt."""
    package = shutil.copytree(Path(jaxmt.__file__).parent, tmp_path / "edited/jaxmt")
    source = (package / file).read_text()
    assert old in source
    (package / file).write_text(source.replace(old, new))
    code = (
        "import sys, json, jaxmt; "
        "print(*(x.status for x in jaxmt.plan_study(json.loads(sys.argv[1]), sys.argv[2])))"
    )
    env = {**os.environ, "PYTHONPATH": str(package.parent)}
    done = subprocess.run(
        [sys.executable, "-c", code, json.dumps(spec), out], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "status"),
    [
        ("decoding/beam.py", "\nclass Beams", "\nEDITED = True\nclass Beams", "unscored"),
        ("decoding/beam.py", "\nclass Beams", "\n# A comment.\nclass Beams", "done"),
        ("evaluation/sacrebleu_metrics.py", "CHRF(word", "CHRF(beta=3, word", "unscored"),
        ("data/packing.py", "OPEN_ROWS = 64", "OPEN_ROWS = 1", "missing"),
        ("data/packed_batches.py", "[self.seed, epoch]", "[epoch, self.seed, 1]", "missing"),
    ],
)
def test_results_are_not_reused_after_an_edit_to_search_metrics_or_batching(
    files, shared, tmp_path, file, old, new, status
):
    spec = studies.spec(files, **ONE_VARIANT)
    assert statuses_with_an_edit(
        spec, studies.finished(shared, files), tmp_path, file, old, new
    ) == [status]


def test_a_translation_by_other_search_code_is_made_again_without_training(files, shared, tmp_path):
    out, spec = copy(studies.finished(shared, files), tmp_path), studies.spec(files, **ONE_VARIANT)
    (job,) = jaxmt.plan_study(spec, out)
    bleu = jaxmt.Run(job.folder).test_scores()["bleu"]
    record, weights = job.record.model_dump(), snapshot(job.folder / "checkpoints")
    (evaluation,) = record["evaluations"].values()
    right = evaluation["translations"]
    evaluation["code"]["search"]["traced"], evaluation["translations"] = (
        "other",
        ["Faux."] * len(right),
    )
    job.work.beside(".json").write_text(json.dumps(record))
    assert jaxmt.plan_study(spec, out)[0].status == "unscored"
    assert jaxmt.study(spec, out).runs[0]["bleu"] == bleu
    assert (
        jaxmt.plan_study(spec, out)[0].evaluations["test"].translations == right
        and snapshot(job.folder / "checkpoints") == weights
    )


def test_settings_that_change_no_experiment_train_nothing_again(files, shared):
    same = {"train.rematerialize": True, "train.log_every": 3, "train.accumulation": 2}
    (job,) = jaxmt.plan_study(
        studies.spec(files, **ONE_VARIANT), studies.finished(shared, files), same
    )
    assert job.status == "done"


def test_a_study_of_custom_subclasses_ends_in_a_report_with_their_maps(
    files, tmp_path, custom_parts
):
    jaxmt.register_model("my-transformer")(type("MyTransformer", (Transformer,), {}))
    jaxmt.register_model("my-rnn")(type("MyRNN", (RNNsearch,), {}))
    options = {
        "my-transformer": {"width": 8, "layers": 1, "heads": 2},
        "my-rnn": {"width": 8, "embedding_size": 8},
    }
    variants = {
        name: {"model": {"kind": "custom", "name": name, "options": each}}
        for name, each in options.items()
    }
    report = jaxmt.study(
        studies.spec(files, variants=variants, seeds=[1]),
        tmp_path,
        {"train.steps": 2, "decode.beam": 1},
    )
    (shown,) = json.loads((tmp_path / "examples.json").read_text())["maps"]
    assert report.page.exists() and [each["title"].split(",")[0] for each in shown["maps"]] == list(
        options
    )


def test_a_trial_that_meets_a_full_disk_holds_its_variant_up(files, tmp_path, monkeypatch):
    spec = studies.spec(files, **ONE_VARIANT, tune={"train.learning_rate": [0.0001, 0.01]})
    (tmp_path / "study.yaml").write_text(json.dumps(spec))
    command, train_run = (
        ("study", tmp_path / "study.yaml", "--out", tmp_path / "out", "--workers", 1),
        work.train_run,
    )

    def on_a_full_disk(config, *arguments, **options):
        if config.train.learning_rate == 0.01:
            raise OSError(errno.ENOSPC, "No space left on device")
        return train_run(config, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(work, "train_run", on_a_full_disk)
        assert (
            "waits for the trial base, train.learning_rate=0.01" in cli(*command, status=1).stdout
        )
    assert not list(tmp_path.glob("out/runs/*/*/test"))
    cli(*command)
    assert jaxmt.report(tmp_path / "out").variants[0]["tuned"] == "train.learning_rate: 0.01"


def test_a_variant_that_blows_up_is_called_diverged_and_gets_no_test(files, shared, tmp_path):
    out = copy(studies.finished(shared, files), tmp_path)
    report = jaxmt.study(
        studies.spec(files, variants={"base": {}, "wild": {"train.learning_rate": 30}}), out
    )
    wild, table = report.results.variants[1], (out / "table.md").read_text()
    test = report.results.tests["test"]
    assert [run["status"] for run in report.runs] == ["done"] * 4
    assert test.variants["wild"].scores["perplexity"].mean > 1e6
    assert wild.diverged == 2 and not test.variants["wild"].versus_baseline and not test.pairs
    assert "| wild | 2/2 | Diverged |" in table and "wild diverged." in report.answer
    assert max(map(len, table.splitlines()[3].split("|"))) < 40


def test_shortlists_are_not_ranked_by_loss(files, tmp_path):
    words = {"tokenizer.kind": "words", "model.tie_embeddings": "none"}
    spec = studies.spec(files, variants={"words": words}, tune={"tokenizer.vocab_size": [60, 120]})
    with pytest.raises(JaxmtError, match=r"unknown word costs nothing.*select_by to a metric"):
        jaxmt.plan_study(spec, tmp_path, {"train.select_by": "loss"})
    assert len(jaxmt.plan_study(spec, tmp_path, {"train.select_by": "chrf"})) == 4


def test_each_further_test_set_counts_as_more_comparisons(files, shared, tmp_path):
    out = copy(studies.finished(shared, files), tmp_path)
    spec = studies.spec(files, variants={"base": {}, "slow": {"train.learning_rate": 0.0005}})
    alone = jaxmt.study(spec, out).variants[1]["bleu_p_value"]
    again = {
        "data.tests.again": {"source": str(files / "test.en"), "target": str(files / "test.fr")}
    }
    assert 0 < alone < 0.5 and jaxmt.study(spec, out, again).variants[1][
        "bleu_p_value"
    ] == pytest.approx(2 * alone)
