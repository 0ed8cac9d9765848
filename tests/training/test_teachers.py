"""`translated_by` in a plain config, and what only a study may name."""

import pytest
from support.project import lines_of, snapshot, write_lines

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data.corpus import open_corpus


@pytest.mark.slow
def test_a_student_trains_on_its_teachers_translations(files, trained, tmp_path):
    config = files / "transformer.yaml"
    sources = write_lines(tmp_path / "mono.en", lines_of(files / "train.en")[:40])
    settings = {
        "data.train": {"source": str(sources), "target": {"translated_by": str(trained())}},
        "data.test": [],
        "tokenizer.pinned": str(trained()),
        "train.epochs": 2,
    }
    plan = jaxmt.plan(config, settings)
    run = jaxmt.train(config, tmp_path / "student", settings)
    expected = list(zip(lines_of(sources), jaxmt.translate(trained(), sources), strict=True))
    assert list(open_corpus(run.config.data).train()) == expected
    assert run.progress().step == plan["steps"]

    before = snapshot(run.folder)
    jaxmt.train(config, run.folder, settings)
    settings["data.train"]["target"]["beam"] = 1
    with pytest.raises(JaxmtError, match=r"text of data\.train differs"):
        jaxmt.train(config, run.folder, settings)
    assert snapshot(run.folder) == before


def test_only_a_study_has_variants(files, tmp_path):
    with pytest.raises(JaxmtError, match="variant 'base', and only a study has variants"):
        jaxmt.train(files / "transformer.yaml", tmp_path, {"train.init_from": {"variant": "base"}})
