import csv
import json
import re
import shutil

import numpy as np
import pytest
from markdown_it import MarkdownIt
from support import studies
from support.browser import opened
from support.project import cli, copy

import jaxmt
from jaxmt.config.loading import shipped_folder
from jaxmt.reports import tables


def test_the_page_opens_offline_and_text_stays_text(shared, files, tmp_path):
    out = copy(studies.finished(shared, files), tmp_path)
    examples = json.loads((out / "examples.json").read_text())
    examples["disagreements"][0]["source"] = "<img src=x onerror=alert(1)>"
    (out / "examples.json").write_text(json.dumps(examples))
    with opened(jaxmt.report(out).page) as page:
        assert page.inner_text("h1") == "<b>Rates</b>"
        assert page.locator("#results tbody b").all_inner_texts() == ["base", studies.AWKWARD, "diverges"]
        assert "train.learning_rate: 0.0005" in page.inner_text("#results")
        assert "non-finite" in page.inner_text("#failures") and "tok:13a" in page.inner_text("body")
        assert page.locator(".example b").first.inner_text() == "<img src=x onerror=alert(1)>"
        assert page.eval_on_selector_all(".plot", "plots => plots.map(plot => plot.naturalWidth > 0)") == [True] * 3
        assert page.eval_on_selector_all(".map", "maps => maps.map(map => map.naturalWidth > 0)") == [True]
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_names_are_escaped_in_each_table_and_figure(shared, files):
    out = studies.finished(shared, files)
    assert list(csv.DictReader((out / "table.csv").open()))[1]["variant"] == "'" + studies.AWKWARD
    cells = [token for token in MarkdownIt().enable("table").parse((out / "table.md").read_text()) if token.children]
    assert [("text", studies.AWKWARD)] in [[(part.type, part.content) for part in cell.children] for cell in cells]
    row = next(line for line in (out / "table.tex").read_text().splitlines() if "script" in line)
    assert (
        row.startswith(r"=\_\textless{}script\textgreater{}alert(1)")
        and r"\$x\$ \& 50\% \textbar{} \textbackslash{}b" in row
    )
    assert len(re.findall(r"(?<!\\)&", row)) == 10
    for name in "differences", "length", "learning-curves", "alignments-1":
        figure = (out / f"figures/{name}.svg").read_text()
        assert "<script" not in figure and "$x$" in figure and "Oblique" not in figure  # mathematics would be italic
        assert (out / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_the_report_is_rebuilt_from_the_small_files_alone(shared, files, tmp_path):
    out = studies.finished(shared, files)
    shutil.copy(out / "results.json", tmp_path)
    assert "report.html" in cli("report", tmp_path).stdout
    assert (tmp_path / "table.md").read_text() == (out / "table.md").read_text()
    with pytest.raises(jaxmt.JaxmtError, match="No run has finished"):
        jaxmt.study(studies.spec(files), tmp_path, train=False)
    shutil.copy(out / "examples.json", tmp_path)
    assert jaxmt.report(tmp_path).page.read_text() == (out / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "compares", "one_seed"),
    [("small-model", False, False), ("small-model-choice", True, True), ("demo", True, False)],
)
def test_notes_explain_only_what_the_table_shows(name, compares, one_seed):
    notes = " ".join(tables.notes(json.loads((shipped_folder("experiments") / name / "results.json").read_bytes())))
    assert ("Differences are from" in notes, "†" in notes) == (compares, one_seed)


def test_a_variant_that_trained_on_test_sentences_is_named(shared, files):
    results = json.loads((studies.finished(shared, files) / "results.json").read_bytes())
    assert "flatters" not in " ".join(tables.notes(results))
    results["runs"][0]["test_in_parent"] = results["runs"][3]["test_in_parent"] = 23
    assert "base: 23 of the test sources are also in the training data behind" in " ".join(tables.notes(results))


def test_each_variant_shows_its_own_map_even_after_its_runs_are_deleted(shared, files, trained, tmp_path):
    out, text = copy(studies.finished(shared, files), tmp_path), "My dog hides a red bag."
    spec = studies.spec(files, show=[text])
    jaxmt.study(spec, out, train=False)
    before = (out / "examples.json").read_text()
    (shown,) = json.loads(before)["maps"]
    assert [each["title"].split(", seed 1")[0] for each in shown["maps"]] == ["base", studies.AWKWARD]
    expected = jaxmt.inspect(trained(), text).views[0].map()
    assert shown["maps"][0]["rows"] == expected.rows and shown["maps"][0]["columns"] == [*text.split(), "</s>"]
    np.testing.assert_allclose(shown["maps"][0]["weights"], expected.weights, atol=1e-3)

    for run in out.glob("runs/*/seed-?"):
        shutil.rmtree(run)
    jaxmt.study(spec, out, train=False)
    assert (out / "examples.json").read_text() == before
    jaxmt.study(studies.spec(files, show=["A cat."]), out, train=False)
    assert not list(out.glob("figures/alignments-*"))
