"""Earlier runs keep the exact stop, and their scores, whatever today's default is."""

import tarfile
from pathlib import Path

import pytest

import jaxmt


@pytest.mark.parametrize(("archive", "name"), [("format-1", "transformer"), ("format-2", "tagged")])
def test_an_earlier_run_stops_exactly_until_its_user_says_otherwise(
    archive, name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(next(Path(__file__).parent.glob(f"{archive}.tar*"))) as files:
        files.extractall(filter="data")
    run = jaxmt.Run(name)
    assert run.config.decode.stop == run.manifest.validation.stop == "exact"
    scores = run.test_scores()

    # The command line passes a loaded config, in which `stop` has today's default.
    run = jaxmt.train(jaxmt.load_config(f"{name}.yaml"), name)
    assert run.config.decode.stop == "exact" and not Path(name, "earlier").exists()
    assert run.test_scores()["bleu"] == pytest.approx(scores["bleu"], rel=1e-12)

    run = jaxmt.train(f"{name}.yaml", name, {"decode.stop": "early"})
    assert run.test_scores()["made_with"]["decode"]["stop"] == "early"
    assert run.manifest.validation.stop == "exact"
