"""Studies whose variants need other models: teachers, parents, and the members of ensembles."""

import json
import random
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support.project import (
    CONFIG,
    MODELS,
    cli,
    cli_process,
    copy,
    lines_of,
    short_pairs,
    start,
    write_lines,
)

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data import generated
from jaxmt.lifecycle import generated_text
from jaxmt.studies.jobs import describe_plan
from jaxmt.studies.result_files import load_results
from jaxmt.studies.spec import load_study

EXAMPLE = Path(__file__).parents[2] / "examples/back_translation.yaml"
STUDY = """\
base: base.yaml
seeds: [1, 2]
measure: chrf++
auxiliary:
  reverse: {data.train: {source: train.fr, target: train.en}, \
data.valid: {source: val.fr, target: val.en}}
variants:
  base: {}
  back-translated:
    data.train:
      - {source: train.en, target: train.fr}
      - {source: {translated_by: reverse}, target: mono.fr, tag: <bt>}
  distilled: {data.train: {source: train.en, target: {translated_by: base}}}
  fine-tuned: {train.init_from: {variant: base}}
"""
MODELS_OF_STUDY = "reverse", "base", "back-translated", "distilled", "fine-tuned"


def write_project(folder):
    """Write the study and its files. Three test pairs are among the training pairs."""
    folder.mkdir(exist_ok=True)
    pairs = short_pairs(400)
    splits = {"val": pairs[:7], "test": pairs[7:37], "train": pairs[34:330], "mono": pairs[330:]}
    for split, part in splits.items():
        for side, language in enumerate(("en", "fr")):
            write_lines(folder / f"{split}.{language}", [pair[side] for pair in part])
    config = CONFIG.replace("valid.", "val.").replace("700", "330").replace("120", "80")
    (folder / "base.yaml").write_text(f"{config}model: {MODELS['transformer']}\n")
    (folder / "study.yaml").write_text(STUDY)
    return folder / "study.yaml"


@pytest.fixture
def project(tmp_path):
    return write_project(tmp_path / "project")


@pytest.fixture(scope="session")
def finished(shared):
    """A folder with the study's files, and the finished study in `out`."""
    return shared("stages", lambda folder: jaxmt.study(write_project(folder), folder / "out"))


@pytest.fixture
def done(finished, tmp_path):
    """The file and the folder of a copy of the finished study."""
    folder = copy(finished, tmp_path)
    return folder / "study.yaml", folder / "out"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def model_jobs(study, out):
    jobs = jaxmt.plan_study(study, out)
    return {(job.variant, job.seed): job for job in jobs if job.kind != "translate"}


def trainings(out):
    return {path.parent: path.stat().st_mtime_ns for path in out.glob("runs/*/*/steps.bin")}


def names_of(folders):
    return {folder.parent.name[:-13] for folder in folders}


def figures(out):
    """Return all of the results but the times."""

    def timeless(pairs):
        return {key: value for key, value in pairs if key != "seconds"}

    return json.loads((out / "results.json").read_text(), object_pairs_hook=timeless)


def test_the_plan_has_stages_and_says_how_to_chain_arrays(project, tmp_path):
    jobs = jaxmt.plan_study(project, tmp_path / "out")
    assert [job.stage for job in jobs] == [1] * 4 + [2] * 6 + [3] * 4
    assert [job.status for job in jobs] == ["missing"] * 4 + ["waiting"] * 10
    for job in jobs[4:]:
        (need,) = job.needs
        assert jobs[need].seed == job.seed and jobs[need].stage == job.stage - 1
    with pytest.raises(JaxmtError, match="Job 13 needs other jobs"):
        jaxmt.study_job(project, tmp_path / "out", 13)
    assert not (tmp_path / "out").exists()

    # A shell function stands in for sbatch, and answers as it does on a cluster with a name.
    calls = tmp_path / "calls"
    sbatch = f'sbatch() {{ printf "%s|" "$@" >> {shlex.quote(str(calls))}; echo "7;here"; }}'
    lines = [line for line in describe_plan(jobs, "run 'a b'").splitlines() if "sbatch" in line]
    subprocess.run(["bash", "-c", "\n".join([sbatch, *lines])], check=True)
    task = "--wrap|run 'a b' --job $SLURM_ARRAY_TASK_ID|"
    after = "--dependency=afterany:7|"
    assert calls.read_text() == (
        f"--parsable|--array=0-3|{task}--parsable|{after}--array=4-9|{task}"
        f"--parsable|{after}--array=10-13|{task}{after}--wrap|run 'a b' --no-train|"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("base: {}", "base: {train.init_from: {variant: distilled}}", "cycle: .*'distilled'"),
        ("{variant: base}", "{variant: fine-tuned}", "'fine-tuned' needs 'fine-tuned'"),
        ("{variant: base}", "{variant: bass}", "Did you mean 'base'"),
        ("translated_by: base", "translated_by: bass", "Did you mean 'base'"),
        ("translated_by: reverse", "translated_by: base", "No variant uses .* 'reverse'"),
        ("translated_by: base", "translated_by: base, beam: 2, top_k: 5", "Sampling uses no beam"),
        ("{variant: base}", "base", "write {variant: base}"),
        ("chrf++", "perplexity", "takes a metric of translations"),
        ("mono.fr", "none.fr", "none.fr"),
        ("{variant: base}", "{variant: base}, model.width: 16", "'base' won't fit"),
        ("  base: {}", "  base: {}\n  all: {ensemble: base, model.width: 8}", "only `decode`"),
        ("  base: {}", "  base: {}\n  all: {ensemble: distilled}", "tokenizer.pinned"),
        ("  base: {}", "  first: {}\n  base: {ensemble: first}", "one ensemble for all seeds"),
        ("  base: {}", "  base: {}\n  reverse: {}", "'reverse' twice"),
        ("chrf++", "chrf+++", r"chrf\+\+'"),
    ],
)
def test_a_faulty_pipeline_is_refused_before_anything_trains(project, tmp_path, old, new, message):
    edit(project, old, new)
    with pytest.raises(JaxmtError, match=message):
        jaxmt.study(project, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_grid_keeps_each_pipeline_at_its_own_point_and_the_file_survives_saving(project):
    project.write_text(
        STUDY + "  all: {ensemble: base, decode.beam: 1}\ngrid: {model.heads: [1, 2]}"
    )
    study = load_study(project)
    assert study.variants["fine-tuned, heads=2"].train.init_from.variant == "base, heads=2"
    (teacher,) = study.variants["distilled, heads=1"].data.teachers
    assert teacher.translated_by.variant == "base, heads=1"
    assert study.entries["all, heads=2"].ensemble == "base, heads=2"
    assert load_study(study.as_file()) == study


@pytest.mark.slow
def test_each_seed_is_made_from_the_same_seed_and_the_table_counts_its_teachers(finished):
    study, out = finished / "study.yaml", finished / "out"
    jobs, results = model_jobs(study, out), load_results(out)
    for seed in 1, 2:
        runs = {name: jaxmt.Run(jobs[name, seed].folder) for name in MODELS_OF_STUDY}
        for student, teacher, text in (
            ("back-translated", "reverse", "mono.fr"),
            ("distilled", "base", "train.en"),
        ):
            file = Path(runs[student].config.data.teachers[0].file)
            assert file.is_relative_to(out)
            assert lines_of(file) == jaxmt.translate(runs[teacher], finished / text)
        parent = runs["base"].checkpoints.progress(*runs["base"].weight_steps())
        assert runs["fine-tuned"].checkpoints.progress(0).params_sha256 == parent.params_sha256

    variants = {each.name: each for each in [*results.variants, *results.auxiliary]}
    own = {name: each.flops.mean for name, each in variants.items()}
    assert [each.name for each in results.auxiliary] == ["reverse"]
    for name, teacher in ("back-translated", "reverse"), ("distilled", "base"):
        assert variants[name].total_flops.mean == pytest.approx(own[name] + own[teacher])
    assert variants["base"].total_flops.mean == own["base"]

    test = results.tests["test"].variants
    paired = {name: each.versus_baseline.paired for name, each in test.items() if name != "base"}
    assert paired == {"back-translated": False, "distilled": True, "fine-tuned": True}
    base, tuned = ([run.scores["chrf++"] for run in test[x].runs] for x in ("base", "fine-tuned"))
    found = test["fine-tuned"].versus_baseline.differences["chrf++"]
    assert found.difference == pytest.approx(np.mean(tuned) - np.mean(base))
    assert found.p_value >= min(1, 3 * stats.ttest_rel(tuned, base).pvalue) - 1e-9
    assert results.measure == "chrf++" and "chrF++" in jaxmt.report(out).answer


@pytest.mark.slow
def test_what_a_teacher_saw_counts_as_seen_by_its_student(done):
    study, out = done
    edit(study, "{source: train.en, target: {translated_by: base}}", "{source: mono.en, target: X}")
    edit(study, "X}", "{translated_by: base}}, tokenizer.vocab_size: 300")
    edit(study, "[1, 2]", "[1]")
    scores = jaxmt.study(study, out).results.tests["test"].variants
    assert scores["distilled"].seen_sentences >= scores["base"].seen_sentences == 3


@pytest.mark.slow
def test_a_change_to_a_teacher_retrains_only_it_and_its_students(done):
    study, out = done
    before = trainings(out)
    edit(study, "reverse: {", "reverse: {train.learning_rate: 0.02, ")
    jaxmt.study(study, out)
    after = trainings(out)
    assert before.items() <= after.items() and len(after) == len(before) + 4
    assert names_of(after.keys() - before.keys()) == {"reverse", "back-translated"}


@pytest.mark.slow
def test_deleted_runs_are_trained_again_only_for_new_work_and_an_ensemble_trains_nothing(done):
    study, out = done
    members = [model_jobs(study, out)["base", seed].folder for seed in (1, 2)]
    test = study.with_name("test.en"), study.with_name("test.fr")
    expected = jaxmt.evaluate(members, *test)
    earlier = figures(out)
    for folder in trainings(out):
        shutil.rmtree(folder)
    jaxmt.study(study, out)
    assert figures(out) == earlier and not trainings(out)

    study.write_text(STUDY + "  all: {ensemble: base}\n")
    results = jaxmt.study(study, out).results
    assert names_of(trainings(out)) == {"base"}
    scores = results.tests["test"].variants["all"]
    assert [run.scores["chrf"] for run in scores.runs] == [expected["chrf"]]
    assert scores.versus_baseline.differences["chrf"].significant is None
    assert results.variants[-1].total_flops.mean == pytest.approx(
        2 * results.variants[0].flops.mean
    )

    for folder in trainings(out):
        shutil.rmtree(folder)
    edit(study, "{variant: base}", "{variant: base}, train.learning_rate: 0.001")
    assert not jaxmt.study(study, out).results.has_failures
    assert names_of(trainings(out)) == {"base", "fine-tuned"}


@pytest.mark.slow
def test_a_child_starts_from_its_own_parents_weights_in_a_shared_run(done):
    study, out = done
    variants = {
        "base": {},
        "mean": {"decode.weights": "last-2"},
        "child": {"train.init_from": {"variant": "mean"}, "train.steps": 0},
    }
    spec = {"base": str(study.with_name("base.yaml")), "variants": variants, "seeds": [1]}
    base, mean, child = jaxmt.study({**spec, "title": "study"}, out).runs
    assert mean["params_sha256"] == base["params_sha256"]
    assert child["perplexity"] == mean["perplexity"] != base["perplexity"]


@pytest.mark.slow
def test_a_failed_teacher_holds_up_only_its_students(done):
    study, out = done
    edit(study, "reverse: {", "reverse: {train.learning_rate: 1e38, ")
    output = cli("study", study, "--out", out, "--workers", 1, status=1).stdout
    runs = load_results(out).runs
    assert {run.variant for run in runs if run.status != "done"} == {"back-translated"}
    assert "back-translated, seed 2 failed" in output and "non-finite" in runs[1].error


def test_a_plain_config_has_its_text_written_once_and_resumes_it(
    files, trained, tmp_path, monkeypatch
):
    monkeypatch.setenv("JAXMT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(generated_text, "LINES_IN_A_PART", 8)
    sources = lines_of(files / "test.en")
    sources[3] = ""
    side = {"translated_by": str(trained()), "top_k": 3}
    source = {"source": str(write_lines(tmp_path / "mono.en", sources)), "target": side}
    config = jaxmt.load_config(files / "transformer.yaml", {"data.train": source, "seed": 5})
    expected = jaxmt.translate(trained(), sources, top_k=3, seed=5)
    search, asked = jaxmt.Translator.search, []

    def interrupted_once(self, lines, first_line, **options):
        asked.append(first_line)
        if asked == [1, 9]:
            raise KeyboardInterrupt
        return search(self, lines, first_line=first_line, **options)

    monkeypatch.setattr(jaxmt.Translator, "search", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        generated_text.with_generated_text(config)
    for _ in range(2):
        (teacher,) = generated_text.with_generated_text(config).data.teachers
        assert lines_of(Path(teacher.file)) == expected and asked == [1, 9, 9, 17]


@pytest.mark.slow
def test_the_example_runs_at_a_tiny_size(tmp_path, monkeypatch):
    pairs = [{"en": source, "fr": target} for source, target in short_pairs(330)]
    corpus = {"valid": pairs[:7], "test": pairs[7:30], "train": pairs[30:]}
    monkeypatch.setattr(generated, "_corpus", lambda: corpus)
    monkeypatch.setenv("JAXMT_CACHE", str(tmp_path / "cache"))
    study = tmp_path / "example.yaml"
    study.write_text(EXAMPLE.read_text().replace("[1, 2, 3]", "[1, 2]"))
    tiny = {
        "tokenizer.vocab_size": 330,
        "model": {"layers": 1, "width": 32, "heads": 2},
        "train": {"steps": 80, "batch_tokens": 384, "learning_rate": 0.01},
        "decode.beam": 2,
    }
    report = jaxmt.study(study, tmp_path / "out", tiny)
    assert [row["runs"] for row in report.variants] == [2, 2, 2, 2, 1]


@pytest.mark.slow
def test_a_study_that_is_killed_at_random_points_ends_with_the_same_results(finished, project):
    out = project.with_name("out")
    command = "study", project, "--out", out, "--workers", 1
    rng = random.Random(0)
    # Each process is killed shortly after it has begun one of these stages.
    for sign in "runs/*/seed-1", "translations/*/code.json", "runs/distilled-*/seed-1/config.yaml":
        running = start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while running.poll() is None and not any(out.glob(sign)):
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 1))
        running.kill()
        running.communicate()
        assert running.returncode == -9 and not (out / "results.json").exists()
    cli_process("study", project, "--out", out, "--workers", 2)
    assert figures(out) == figures(finished / "out")
