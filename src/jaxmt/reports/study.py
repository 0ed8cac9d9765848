"""A study's report: the page, tables and figures that are written from its results."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from matplotlib.figure import Figure

from jaxmt.analysis.attention import HeatMap
from jaxmt.reports import columns, curves, drawing, findings, footnotes, formats, tables
from jaxmt.reports.drawing import EmbeddedFigure
from jaxmt.reports.maps import draw_maps
from jaxmt.reports.plots import Plot, study_plots
from jaxmt.reports.results import StudyRecord, find_pair
from jaxmt.reports.word_diff import mark_differences
from jaxmt.runs.outputs import outside_runs
from jaxmt.studies.stored import on_each_set, read_examples, read_results
from jaxmt.system import storage
from jaxmt.system.paths import FilePath

WIDE_INCHES = 7.5
PHONE_INCHES = 3.8
PLOTS_OF_EVERY_TEST_SET = ("differences", "perplexity", "length")

Figures: TypeAlias = dict[str, EmbeddedFigure | None]
"""This maps a plot's name to its figure, or to None if it had nothing to show."""


@dataclass(frozen=True)
class Report:
    """A study's results. With several test sets, they are the first's, and `tests` has each.

    Attributes:
        page: The path of report.html.
        results: The content of results.json.
        examples: The sentences on which the variants disagree most.
    """

    page: Path
    results: StudyRecord
    examples: list[StudyRecord]

    @property
    def answer(self) -> str:
        """Say which variant won, how each compares with the baseline, and what is undecided."""
        return findings.answer(self.results)

    @property
    def runs(self) -> list[StudyRecord]:
        """Return one flat row for each run, as `pandas.DataFrame` takes them."""
        rows = []
        for run in self.results["runs"]:
            rows.append({key: value for key, value in run.items() if not isinstance(value, dict)})
        return rows

    @property
    def variants(self) -> list[StudyRecord]:
        """Return one flat row for each variant, with its difference from the baseline."""
        return tables.variant_rows(self.results)

    @property
    def tests(self) -> dict[str, "Report"]:
        """Return a report without examples for each test set, by the set's name."""
        by_test_set = on_each_set(self.results)
        return {name: Report(self.page, results, []) for name, results in by_test_set.items()}

    def compare(self, first: str, second: str) -> StudyRecord:
        """Return the second variant minus the first, corrected for comparing all pairs.

        Args:
            first: The name of the variant to compare with.
            second: The name of the other variant.

        Returns:
            For each measure, such as "bleu", a record with the `difference`, its 95% interval
            from `low` to `high`, its `p_value`, and whether it is `significant`.

        Raises:
            JaxmtError: If a name is not a variant's, or the results don't compare the two.
        """
        return find_pair(self.results, first, second)["differences"]


def write_report(out: FilePath, latex_columns: Sequence[str] = ()) -> Report:
    """Write the page, tables and figures from results.json and, if it is there, examples.json."""
    folder = outside_runs(out)
    results = read_results(folder)
    examples = read_examples(folder)
    test_sets = on_each_set(results)

    figures = {}
    with drawing.style(_text_in_figures(results, examples)):
        for name, set_results in test_sets.items():
            plots = study_plots(set_results)
            set_folder = folder
            if name != results["scored_on"]:
                plots = {key: plots[key] for key in PLOTS_OF_EVERY_TEST_SET}
                set_folder = folder / "tests" / name
            _write_tables(set_folder, set_results, latex_columns)
            figures[name] = {key: _write_figure(set_folder, key, plots[key]) for key in plots}
        map_figures = _write_alignment_maps(folder, examples)

    _remove_stale_figures(folder, "tuning", figures[results["scored_on"]])
    if "maps" in examples:  # Without examples.json, the maps could not be drawn again.
        _remove_stale_figures(folder, "alignments", map_figures)
    _remove_stale_test_sets(folder, results)

    html = drawing.render(
        "report.html",
        results=results,
        test_sets=test_sets,
        examples=examples,
        figures=figures,
        map_figures=list(map_figures.values()),
        mark_differences=mark_differences,
        columns=columns,
        curves=curves,
        findings=findings,
        footnotes=footnotes,
        tables=tables,
    )
    page = folder / "report.html"
    storage.write_text(page, html)
    return Report(page, results, examples.get("disagreements", []))


def _text_in_figures(results: StudyRecord, examples: StudyRecord) -> str:
    """Return a text with every character of the user's that a figure may show."""
    variants = [[variant["name"], variant.get("tuning")] for variant in results["variants"]]
    return json.dumps([variants, examples.get("maps")], ensure_ascii=False)


def _write_tables(folder: Path, results: StudyRecord, latex_columns: Sequence[str]) -> None:
    storage.write_text(folder / "table.tex", formats.to_latex(results, latex_columns))
    storage.write_text(folder / "table.csv", formats.to_csv(results))
    storage.write_text(folder / "table.md", formats.to_markdown(results))


def _write_alignment_maps(folder: Path, examples: StudyRecord) -> Figures:
    """Write one figure for each example sentence, with every variant's map of it."""
    figures = {}
    for number, sentence in enumerate(examples.get("maps", []), 1):
        maps = [HeatMap(**stored) for stored in sentence["maps"]]
        name = f"alignments-{number}"
        figures[name] = _write_figure(folder, name, partial(_plot_maps, maps), crop=True)
    return figures


def _plot_maps(maps: Sequence[HeatMap], width: float) -> Figure:
    return draw_maps(maps, max_columns=1 if width == PHONE_INCHES else 3)


def _write_figure(folder: Path, name: str, plot: Plot, crop: bool = False) -> EmbeddedFigure | None:
    """Write a plot as PDF and SVG, and return it for the page. If it is empty, remove both."""
    pdf_path = folder / "figures" / f"{name}.pdf"
    svg_path = folder / "figures" / f"{name}.svg"
    wide = plot(WIDE_INCHES)
    narrow = plot(PHONE_INCHES)
    if wide is None or narrow is None:
        pdf_path.unlink(missing_ok=True)
        svg_path.unlink(missing_ok=True)
        return None
    storage.write_bytes(pdf_path, drawing.figure_bytes(wide, "pdf", crop))
    wide_svg = drawing.figure_bytes(wide, "svg", crop)
    storage.write_bytes(svg_path, wide_svg)
    narrow_svg = drawing.figure_bytes(narrow, "svg", crop)
    return drawing.embed_figure(wide_svg, narrow_svg)


def _remove_stale_figures(folder: Path, prefix: str, current: Figures) -> None:
    """Remove the numbered figures of an earlier report, which would be taken for this one's."""
    for path in (folder / "figures").glob("*"):
        is_numbered = re.fullmatch(rf"{prefix}-\d+\.(pdf|svg)", path.name)
        if is_numbered and path.stem not in current:
            path.unlink()


def _remove_stale_test_sets(folder: Path, results: StudyRecord) -> None:
    """Remove the tables and figures of each test set that the study no longer has."""
    for path in (folder / "tests").glob("*/table.csv"):
        if path.parent.name not in results["tests"]:
            storage.remove(path.parent)
