"""Takes drawn projects through every command, and checks the promises on the way.

From the tests folder: python -m support.journey FIRST LAST. Each draw runs in a process of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from sacrebleu import corpus_bleu

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data.corpus import open_corpus
from jaxmt.runs.logs import read_steps
from support import draws
from support.project import overlap


class Stop(Exception):
    pass


def stop_at_3(event):
    if event.step == 3:
        raise Stop


def with_parent(drawn, folder):
    """Returns the config, changed to start from the weights of a first run."""
    if not drawn.parent:
        return drawn.config
    parent = jaxmt.train(drawn.config, folder / "parent", {"train.steps": 2}).folder
    if drawn.parent.startswith("import"):
        jaxmt.export(parent, "safetensors", folder / "parent-export")
        parent = jaxmt.import_model(folder / "parent-export", folder / "parent-import").folder
    changes = {"train.init_from": str(parent)}
    if drawn.parent.endswith("new vocabulary"):
        changes |= {
            "train.new_vocabulary": True,
            "tokenizer.vocab_size": drawn.config["tokenizer"]["vocab_size"] - 9,
        }
    return json.loads(jaxmt.load_config(drawn.config, changes).model_dump_json(exclude_unset=True))


def with_budget(drawn, config):
    """Returns the config, with epochs or FLOPs that come to the same steps."""
    if not drawn.budget:
        return config
    amount = jaxmt.plan(config)[drawn.budget] * (draws.STEPS - 0.5) / draws.STEPS
    train = {key: value for key, value in config["train"].items() if key != "steps"}
    return {**config, "train": {**train, drawn.budget: amount}}


def check_training(drawn, config, folder):
    """Promises 1, 9 and 10."""
    run = jaxmt.train(config, folder / "run")
    assert run.steps == draws.STEPS
    with suppress(Stop):
        jaxmt.train(config, folder / "resumed", callbacks=[stop_at_3])
    assert jaxmt.info(folder / "resumed")["step"] == 3
    resumed = jaxmt.train(config, folder / "resumed", drawn.on_resume)
    assert resumed.info()["params_sha256"] == run.info()["params_sha256"]
    assert (
        resumed.test_scores() == run.test_scores() and jaxmt.verify(resumed, full=True).reproduces
    )

    corpus, pairs = open_corpus(run.config.data), run.manifest.pairs
    seen = overlap(corpus)
    for split in "valid", "test":
        assert run.config.data.splits[split] or seen[split] == 0
        counted = pairs[f"{split}_in_train"]
        assert counted <= seen[split] if pairs["kept"] < corpus.size else counted == seen[split]
    scores = run.test_scores()
    assert (
        jaxmt.train(config, run.folder).test_scores() == scores
        and not (run.folder / "earlier").exists()
    )
    return run


def marked_test_sources(run):
    """Returns the test set's sources as the model reads them, with any language tokens."""
    return open_corpus(run.config.data).eval_sets["test"].sources_for(run.tokenizer)


def mean_bleu(run):
    """Returns the mean of sacreBLEU's scores of the test set's directions."""
    references = run.test_lines("reference")
    directions = open_corpus(run.config.data).eval_sets["test"].directions or [""] * len(references)
    lines = list(zip(directions, run.test_translations(), references, strict=True))
    scores = []
    for direction in set(directions):
        chosen = [line for line in lines if line[0] == direction and line[2]]
        _, translations, own_references = zip(*chosen, strict=True)
        scores.append(corpus_bleu(translations, [own_references]).score)
    return np.mean(scores)


def check_translating(drawn, run):
    """Promises 3 to 7."""
    translator, sources = jaxmt.Translator.load(run), marked_test_sources(run)
    found = [each[0] for each in translator.search(sources[::-1])][::-1]
    assert [each.text for each in found] == run.test_translations()
    assert [bool(each.text) for each in found] == list(map(bool, sources))
    assert translator.search(sources[:1])[0][0].log_prob == pytest.approx(
        found[0].log_prob, rel=1e-4
    )
    assert run.test_scores()["bleu"] == pytest.approx(mean_bleu(run))
    for source, each in zip(sources, found, strict=True):
        # A text can have other tokens than search wrote it with.
        if (
            source
            and not each.parts
            and translator.tokenizer.encode([each.text], "target") == [each.ids]
        ):
            assert translator.force([source], [each.text])[0].log_prob == pytest.approx(
                each.log_prob, rel=1e-3
            )
    paragraph = drawn.tag + "The cat sees a book. A dog wants my car."
    sentences = translator.translate(
        [drawn.tag + "The cat sees a book.", drawn.tag + "A dog wants my car."]
    )
    # A young model can write any script, and some have no space between sentences.
    assert translator.translate([paragraph], split_sentences="always")[0] in (
        " ".join(sentences),
        "".join(sentences),
    )
    if drawn.tag:
        with pytest.raises(JaxmtError, match=r"<2fr>|--to"):
            translator.translate(["The cat sees a book."])


def check_aligning(drawn, run):
    """Promise 3, for word links."""
    translator = jaxmt.Translator.load(run)
    plain, targets = map(list, zip(*draws.PAIRS[:4], strict=True))
    sources = [drawn.tag + source for source in plain]
    if drawn.config["model"].get("attention") == "none":
        with pytest.raises(JaxmtError, match="no attention"):
            jaxmt.align(translator, sources, targets)
        return
    links = jaxmt.align(translator, sources, targets).links
    assert jaxmt.align(translator, sources[::-1], targets[::-1]).links == links[::-1]
    for found, source, target in zip(links, plain, targets, strict=True):
        assert {j for _, j in found} == set(range(len(target.split())))
        assert all(i < len(source.split()) for i, _ in found)
    assert jaxmt.inspect(translator, sources[0]).translation == translator.translate(sources[:1])[0]


def check_exporting(run, folder):
    jaxmt.export(run, "safetensors", folder / "export")
    imported = jaxmt.import_model(folder / "export", folder / "imported")
    assert jaxmt.translate(imported, marked_test_sources(run)) == run.test_translations()
    try:
        jaxmt.export(run, "ctranslate2", folder / "ctranslate2")
        assert (folder / "ctranslate2/model.bin").exists()
    except JaxmtError as error:
        assert "can't express" in str(error)


def check_study(config, run, folder):
    """Promises 1, 8 and 9, for a study."""
    variants = {"base": {}, "slower": {"train.learning_rate": 0.003}}
    base = {key: value for key, value in config.items() if key != "seed"}
    study = {"base": base, "variants": variants, "seeds": [config["seed"], 1000]}
    report = jaxmt.study(study, folder / "study", workers=1)
    assert [row["status"] for row in report.runs] == ["done"] * 4, report.runs
    assert report.runs[0]["params_sha256"] == run.info()["params_sha256"]
    assert report.runs[0]["bleu"] == run.test_scores()["bleu"]
    assert report.variants[0]["training_pairs"] == run.manifest.pairs["kept"]
    assert report.variants[0]["seen_sentences"] >= run.test_scores()["sources_in_train"]
    assert "train.learning_rate: 0.003" in report.page.read_text()
    assert {job.status for job in jaxmt.plan_study(study, folder / "study")} == {"done"}


def travel(number, folder):
    draws.register_parts()
    drawn = draws.draw(number, folder)
    config = with_budget(drawn, with_parent(drawn, folder))
    run = check_training(drawn, config, folder)
    check_translating(drawn, run)
    check_aligning(drawn, run)
    check_exporting(run, folder)
    check_study(config, run, folder)
    if drawn.devices > 1:  # promise 2
        (folder / "config.json").write_text(json.dumps(config))
        in_process(1, "train", folder)
        several, one = read_steps(run.folder), read_steps(folder / "one-device")
        assert np.array_equal(several["tokens"], one["tokens"])
        assert several["loss_sum"] == pytest.approx(one["loss_sum"], rel=2e-3)


def in_process(devices, *arguments):
    """A process settles its number of devices when it starts."""
    env = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-m", "support.journey", *map(str, arguments)]
    done = subprocess.run(
        command, env=env, cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


def check_draw(number, folder):
    in_process(draws.draw(number, folder).devices, "draw", number, folder)


def main(first, *rest):
    if first == "draw":
        return travel(int(rest[0]), Path(rest[1]))
    if first == "train":
        draws.register_parts()
        return jaxmt.train(
            Path(rest[0], "config.json"), Path(rest[0], "one-device"), {"data.tests": {}}
        )
    failed = 0
    for number in range(int(first), int(rest[0]) + 1):
        with tempfile.TemporaryDirectory() as folder:
            try:
                check_draw(number, Path(folder))
                print(f"draw {number} passed", flush=True)
            except AssertionError as error:
                failed += 1
                print(f"draw {number} FAILED\n{error}", flush=True)
    sys.exit(min(failed, 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
