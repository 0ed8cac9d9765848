import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from support import studies
from support.project import (
    cli,
    cli_process,
    copy,
    finish,
    lines_of,
    outcome,
    snapshot,
    start,
    wait_for,
    write_lines,
)

import jaxmt
from jaxmt import JaxmtError
from jaxmt.config.loading import shipped_folder
from jaxmt.runs.logs import read_steps
from jaxmt.studies.result_files import load_results
from jaxmt.studies.spec import load_study

EXAMPLE = Path(__file__).parents[2] / "examples/cosine_attention.py"


@pytest.fixture
def done(shared, files):
    return studies.finished(shared, files)


def statuses(spec, out):
    return [(job.variant, job.seed, job.status) for job in jaxmt.plan_study(spec, out)]


def test_results_are_those_of_the_runs_and_a_failure_stays_visible(done, files, trained, tmp_path):
    report = jaxmt.report(copy(done, tmp_path))
    runs, variants = (
        pandas.DataFrame(report.runs),
        pandas.DataFrame(report.variants).set_index("variant"),
    )
    assert runs.status.tolist() == ["done", "done", "failed"] * 2 and "non-finite" in runs.error[2]
    assert (runs.bleu[0], runs.params_sha256[0]) == (
        jaxmt.info(trained())["test"]["bleu"],
        jaxmt.info(trained())["params_sha256"],
    )
    scores = runs.groupby("variant").bleu
    assert variants.bleu["base"] == pytest.approx(scores.mean()["base"])
    assert variants.bleu_sd["base"] == pytest.approx(scores.std()["base"])
    other = variants.loc[studies.AWKWARD]
    assert other.bleu_difference == pytest.approx(other.bleu - variants.bleu["base"])
    assert (
        other.bleu_low < other.bleu_difference < other.bleu_high
        and other.changes == "train.learning_rate: 0.0005"
    )
    assert not any(
        line in (done / "results.json").read_text() for line in lines_of(files / "test.en")
    )


def test_variants_with_one_seed_see_the_same_batches(done, files):
    base, other, _, next_seed = (
        read_steps(job.folder)["tokens"] for job in jaxmt.plan_study(studies.spec(files), done)[:4]
    )
    assert np.array_equal(base, other) and not np.array_equal(base, next_seed)


def test_only_new_or_edited_work_runs(done, files, trained, tmp_path):
    out = copy(done, tmp_path)
    edited = {"renamed": {}, studies.AWKWARD: {"train.learning_rate": 0.002}}
    assert [status for *_, status in statuses(studies.spec(files, variants=edited), out)] == [
        "done",
        "missing",
    ] * 2

    spec = studies.spec(files, variants={"renamed": {}}, seeds=[1, 2, 3])
    interrupted, kept, _ = jaxmt.plan_study(spec, out)
    interrupted.work.beside(".json").unlink()
    for part in "checkpoints/120", "test":
        shutil.rmtree(interrupted.folder / part)
    shutil.rmtree(kept.folder)  # its small result file is enough
    assert [status for *_, status in statuses(spec, out)] == ["interrupted", "done", "missing"]
    assert jaxmt.study(spec, out).variants[0]["runs"] == 3
    assert len(list(out.glob("earlier/*"))) == 1  # for the variant that was dropped
    jaxmt.study({**spec, "seeds": [1, 2, 3, 4]}, out, train=False)
    assert len(list(out.glob("earlier/*"))) == 1
    assert outcome(interrupted.folder) == outcome(trained()) and not kept.folder.exists()


def test_changed_data_is_never_served_from_old_runs(done, files, tmp_path):
    moved = shutil.copytree(files, tmp_path / "moved")
    assert statuses(studies.spec(moved), done)[0] == ("base", 1, "done")
    (moved / "train.fr").write_text((files / "train.fr").read_text().replace("chat", "minou"))
    assert statuses(studies.spec(moved), done)[0] == ("base", 1, "missing")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"variants": {"a": {}, "b": {"model.heads": 5}}},
            "Variant 'b': model: width 32 is not divisible",
        ),
        (
            {"variants": {"a": {}, "b": {"tokenizer.vocab_size": 90000}}},
            "Variant 'b': tokenizer.vocab_size",
        ),
        ({"variants": {"a": {}, "b": {"seed": 4}}}, "under `seeds`"),
        ({"variants": {"a": {}, "b": {"data.test": []}}}, "needs a test set"),
        ({"baseline": "bass"}, "Did you mean 'base'"),
        ({"seeds": [1, 1]}, "repeats a seed"),
        ({"varients": {}}, "Did you mean 'variants'"),
    ],
)
def test_every_variant_is_checked_before_any_trains(files, tmp_path, changes, message):
    with pytest.raises(JaxmtError, match=message):
        jaxmt.study(studies.spec(files, **changes), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_is_not_a_study_is_untouched(files, tmp_path):
    (tmp_path / "results.json").write_text("{}")
    before = snapshot(tmp_path)
    with pytest.raises(JaxmtError, match="not a jaxmt study"):
        jaxmt.study(studies.spec(files), tmp_path)
    assert snapshot(tmp_path) == before


def test_names_stay_as_typed_and_a_clash_is_refused(tmp_path):
    def load(text):
        return load_study(write_lines(tmp_path / "study.yaml", ["base: demo", text]))

    study = load(
        "baseline: 1.10\nvariants: {1: {}, 1.10: {}, 1.1: {}, 007: {}, true: {}, null: {}, "
        "2026-01-01: {}}"
    )
    assert (list(study.variants), study.baseline) == (
        ["1", "1.10", "1.1", "007", "true", "null", "2026-01-01"],
        "1.10",
    )
    for clash in (
        'variants: {1: {}, "1": {}}',
        "variants: {a b: {}, a  b: {}}",
        "grid: {model.heads: [1, 1]}",
    ):
        with pytest.raises(JaxmtError, match=r"duplicate key|twice"):
            load(clash)
    with pytest.raises(JaxmtError, match="'1' twice"):
        load_study({"base": "demo", "variants": {1: {}, "1": {}}})


def test_another_studys_results_are_never_replaced(done, files, tmp_path):
    """Promise 9."""
    out, failing = copy(done, tmp_path), {"other": {"train.learning_rate": 1e37}}
    before = snapshot(out)
    with pytest.raises(JaxmtError, match="holds the results of another study, '<b>Rates</b>'"):
        jaxmt.study(studies.spec(files, title="Other", variants=failing), out)
    assert snapshot(out) == before
    jaxmt.study(studies.spec(files, variants=failing, seeds=[1]), out)
    kept = snapshot(out / "earlier/1")
    assert Path("results.json") in kept and kept.items() <= before.items()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("runs/base-*/seed-1.json", ""),
        ("runs/base-*/seed-1.json", '{"bleu": 1}'),
        ("results.json", '{"jaxmt_results": 1}'),
        ("results.json", '{"jaxmt_results": 1, "runs": ' + "[" * 2000),
    ],
    ids=["empty", "partial", "only the format", "deep"],
)
def test_a_damaged_file_is_named_before_anything_trains(done, files, tmp_path, name, content):
    (path,) = copy(done, tmp_path).glob(name)
    path.write_text(content)
    with pytest.raises(JaxmtError, match=f"{path.name} is damaged"):
        jaxmt.study(studies.spec(files, seeds=[9, 1]), tmp_path / "copy")
    assert not list(tmp_path.glob("copy/runs/*/seed-9"))


def test_a_grid_is_every_combination():
    study = load_study(
        {"base": "demo", "grid": {"model.heads": [1, 2], "model.norm": ["pre", "post"]}}
    )
    assert list(study.variants) == [f"heads={h}, norm={n}" for h in (1, 2) for n in ("pre", "post")]
    assert (
        study.variants["heads=2, norm=post"].model.heads == 2
        and study.baseline == "heads=1, norm=pre"
    )


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in shipped_folder("experiments").glob("*.yaml"))
)
def test_shipped_studies_load_and_survive_saving(name):
    assert load_study(load_study(name).as_file()) == load_study(name)


@pytest.mark.parametrize(
    ("name", "variants"), [("wmt14-bahdanau-table-1", 5), ("wmt14-vaswani-table-3", 20)]
)
def test_the_full_size_studies_plan_a_distinct_run_for_each_row_and_seed(
    files, tmp_path, name, variants
):
    splits = "train", "valid", "test"
    local = {
        f"data.{split}": {"source": f"{files}/{split}.en", "target": f"{files}/{split}.fr"}
        for split in splits
    }
    jobs = jaxmt.plan_study(name, tmp_path, {**local, "tokenizer.vocab_size": 700})
    assert len({job.folder for job in jobs}) == 3 * variants


@pytest.mark.slow
def test_a_job_array_and_gpu_workers_give_the_same_runs(done, files, tmp_path):
    (tmp_path / "study.yaml").write_text(json.dumps(studies.spec(files, seeds=[1])))
    command = "study", tmp_path / "study.yaml", "--out", tmp_path / "out"
    cli(*command, "--job", 1)
    assert [status for *_, status in statuses(tmp_path / "study.yaml", tmp_path / "out")] == [
        "missing",
        "done",
        "missing",
    ]
    output = cli(*command, "--gpus", "0,1", "--workers", 3, status=1).stdout
    assert "diverges, seed 1 failed" in output and "seed variation is unknown" in output
    ours, theirs = (
        [run.training.params_sha256 for run in load_results(out).runs[:2]]
        for out in (tmp_path / "out", done)
    )
    assert ours == theirs


@pytest.mark.slow
def test_workers_on_their_own_cores_stop_resume_and_give_the_same_bits(files, tmp_path):
    variants = {"base": {}, "greedy": {"decode.beam": 1}}
    (tmp_path / "study.yaml").write_text(json.dumps(studies.spec(files, variants=variants)))
    env, sizes = {"XLA_FLAGS": ""}, ("--set", "train.batch_tokens=4096", "--set", "model.width=64")
    command = "study", tmp_path / "study.yaml", "--out", tmp_path / "out", "--workers", 2, *sizes
    running = start(*command, env=env)
    wait_for(lambda: len(list(tmp_path.glob("out/runs/*/*/metrics.jsonl"))) == 2, running)
    workers = Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().split()
    first, second = (os.sched_getaffinity(int(pid)) for pid in workers)
    assert first.isdisjoint(second) or len(os.sched_getaffinity(0)) == 1
    running.terminate()
    finish(running, status=143)
    assert not any(Path(f"/proc/{pid}").exists() for pid in workers)
    cli_process(*command, env=env)
    cli_process("train", files / "transformer.yaml", "--out", tmp_path / "alone", *sizes, env=env)
    (run,) = tmp_path.glob("out/runs/*/seed-1")
    assert outcome(run) == outcome(tmp_path / "alone")


@pytest.mark.slow
def test_the_example_of_a_users_own_attention(files, tmp_path):
    small = [
        f"data.{split}={{source: {files}/{split}.en, target: {files}/{split}.fr}}"
        for split in ("train", "valid", "test")
    ]
    small += [
        "model={layers: 1, width: 16}",
        "train.steps=30",
        "train.batch_tokens=256",
        "decode.beam=1",
    ]
    rows = subprocess.check_output(
        [sys.executable, EXAMPLE, tmp_path / "out", *small], text=True
    ).splitlines()
    assert [row.split()[0] for row in rows] == ["scaled", "cosine"]
    (run,) = (tmp_path / "out").glob("runs/cosine-*/seed-1")
    assert jaxmt.Run(run).params()["encoder_0"]["self_attention"]["score"]["sharpness"] != 8
    with pytest.raises(JaxmtError, match=r"Unknown attention 'cosine'.*JAXMT_PLUGINS"):
        jaxmt.translate(run, ["A cat."])
    assert (
        cli_process(
            "translate", run, text="A cat.\n", env={"JAXMT_PLUGINS": str(EXAMPLE)}
        ).stdout.count("\n")
        == 1
    )

    (edited := tmp_path / "edited.py").write_text(EXAMPLE.read_text().replace("8.0", "4.0"))
    plan = "study", tmp_path / "out/.jaxmt-study.yaml", "--out", tmp_path / "out", "--plan"
    assert "6 jobs, 3 to run" in cli_process(*plan, env={"JAXMT_PLUGINS": os.fspath(edited)}).stdout


def test_a_users_own_model(files, tmp_path):
    import flax.linen as nn

    from jaxmt.models import DecoderState, Dropout, OutputLayer, Seq2Seq, previous_tokens

    @jaxmt.register_model("bag")
    class BagOfWords(Seq2Seq):
        width: int = 8

        def setup(self):
            self.embed, self.drop = nn.Embed(self.vocab_size, self.width), Dropout(0.1)

        def encode(self, source, noise=None):
            return (self.embed(source) * (source > 0)[..., None]).sum(axis=1, keepdims=True)

        def decode(self, memory, target, noise=None):
            return self.drop(memory + self.embed(previous_tokens(target)), noise)

        def start(self, memory, beams, length):
            return DecoderState(shared=memory, per_beam=None)

        def step(self, state, previous, position):
            return state.shared + self.embed(previous), state

        def output_layer(self):
            return OutputLayer(self.embed.embedding)

    model = {"kind": "custom", "name": "bag", "options": {"width": 12}}
    run = jaxmt.train(files / "transformer.yaml", tmp_path, {"model": model})
    assert run.info()["parameters"] == 700 * 12 and run.test_scores()["perplexity"] < 100


def test_a_word_shortlist_is_also_scored_without_unknown_words(files, tmp_path):
    settings = {"tokenizer": {"kind": "words", "vocab_size": 130}, "model.tie_embeddings": "target"}
    run = jaxmt.train(files / "transformer.yaml", tmp_path, settings)
    sides = [
        (lines_of(files / f"test.{code}"), run.tokenizer.vocabulary(side))
        for code, side in (("en", "source"), ("fr", "target"))
    ]
    known = [
        i for i in range(23) if all(set(lines[i].split()) <= set(words) for lines, words in sides)
    ]
    assert 0 < len(known) == run.test_scores()["no_unk"]["sentences"] < 23
    assert "⁇" not in " ".join(jaxmt.translate(run, sides[0][0], allow_unknown=False))
    written = " ".join(run.test_translations())
    assert "⁇" in written and "<unk>" not in written
