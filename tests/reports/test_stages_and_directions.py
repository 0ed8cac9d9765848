"""The tables of studies with several languages, stages or a grid, from made-up results."""

import csv
import json
import shutil
import subprocess

import pytest
from support import results as made
from support.browser import WIDTHS, cut_off, opened
from support.project import cli

import jaxmt


def reported(folder, results, *options):
    """Write a report, and return what the command printed, with single spaces."""
    (folder / "results.json").write_text(json.dumps(results))
    printed = cli("report", folder, *options).stdout
    return [" ".join(line.split()) for line in printed.splitlines()]


def csv_rows(folder):
    with (folder / "table.csv").open() as file:
        return {row["variant"]: row for row in csv.DictReader(file)}


def test_a_bilingual_baseline_shows_and_is_compared_only_on_its_own_direction(tmp_path):
    lines = reported(tmp_path, made.multilingual_study())
    assert lines[:4] == [
        "Variant Runs es-aym es-gn Mean chrF++ [95% CI]",
        "base 3/3 18.00",
        "joint 3/3 30.00 20.00 25.00 [23.00, 27.00]",
        "warm 3/3 35.00 19.00 27.00 [25.00, 29.00]",
    ]
    assert "joint es-gn +2.00 [+1.00, +3.00] 0.010" in lines
    assert (
        "Mean of 2 directions: warm wins, with 27.00 chrF++: it is significantly better than "
        "joint. On es-gn: Against base, joint is better by 2.00 chrF++. chrF++ can't tell warm"
    ) in lines[-3]
    assert "| base | 3/3 |  | 18.00 |  |" in (tmp_path / "table.md").read_text()
    latex = (tmp_path / "table.tex").read_text()
    assert r"base &  & 18.00 &  \\" in latex and r"joint & es-{}gn & \textbf" in latex
    rows = csv_rows(tmp_path)
    assert (rows["base"]["chrf++"], rows["base"]["es-gn_chrf++"]) == ("", "18.0")
    assert rows["joint"]["es-gn_chrf++_difference"] == "2.0"

    report = jaxmt.report(tmp_path)
    assert report.compare("joint", "base")["chrf++"]["difference"] == -2
    assert report.compare("joint", "warm")["chrf++"]["difference"] == 2
    with pytest.raises(jaxmt.JaxmtError, match="one of: 'es-gn'"):
        report.compare("base", "joint", "es-aym")
    assert "of test, es-gn" in cli("report", tmp_path, "--compare", "base", "warm").stdout
    with opened(report.page, min(WIDTHS)) as page:
        assert page.locator("#directions tbody bdi").all_inner_texts() == ["base", "joint", "warm"]
        assert cut_off(page) == []


def test_stages_are_told_in_words_with_their_cost_and_in_the_studys_own_measure(tmp_path):
    lines = reported(tmp_path, made.pipeline_study())
    assert {
        "back-translated 5.00T adds mono.fr back-translated by reverse",
        "distilled 5.00T starts from base; trains only on train.en translated by base (beam: 1)",
        "together 5.00T ensemble of the seeds of base",
        "reverse 2/3 3.00T model.layers: 2",
        "reverse, seed 3 failed: The disk is full.",
    } <= set(lines)
    assert lines[-3].startswith("back-translated wins, with 1.0000 length_error")
    assert "distilled is worse by 1.0000" in lines[-3]
    for name in "table.md", "table.tex", "table.csv", "report.html":
        text = (tmp_path / name).read_text()
        assert "translated by reverse" in text, name
        assert "bleu" not in text.lower().split("base64")[0], name
    assert float(csv_rows(tmp_path)["distilled"]["total_flops"]) == 5e12


def test_the_keys_of_a_grid_are_columns_in_every_format(tmp_path):
    lines = reported(tmp_path, made.grid_study([64, 128], [1000]))
    assert lines[0].startswith("Variant model.width data.max_pairs Runs chrF++")
    assert "| Variant | model.width | data.max\\_pairs |" in (tmp_path / "table.md").read_text()
    assert r"Variant & model.width & data.max\_pairs &" in (tmp_path / "table.tex").read_text()
    assert [row["model.width"] for row in csv_rows(tmp_path).values()] == ["64", "128"]
    report = jaxmt.report(tmp_path, ["model.width", "chrf++"])
    assert [row["model.width"] for row in report.runs] == [64] * 3 + [128] * 3
    assert "also differ in: data.max" in (tmp_path / "table.tex").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize("results", [made.multilingual_study, made.pipeline_study])
def test_their_latex_compiles(tmp_path, results):
    reported(tmp_path, results())
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "paper"]
    subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
