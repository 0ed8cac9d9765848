"""A study's report: the page, tables and figures that are written from its results."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from jaxmt.errors import JaxmtError
from jaxmt.reports import (
    columns,
    curves,
    drawing,
    figure_files,
    findings,
    footnotes,
    formats,
    plots,
    rows,
    tables,
)
from jaxmt.reports.cells import WORD_HEADINGS
from jaxmt.reports.figure_files import Figures
from jaxmt.reports.rows import Row
from jaxmt.reports.scaling import Scaling, require_known, scaling_lines
from jaxmt.reports.view import View, find_pairs, no_pair_error, views_of
from jaxmt.reports.word_diff import mark_differences
from jaxmt.runs.outputs import outside_runs
from jaxmt.studies.result_files import load_examples, load_results
from jaxmt.studies.results import Disagreement, Examples, SetResults, StudyResults
from jaxmt.system import storage
from jaxmt.system.paths import FilePath


@dataclass(frozen=True)
class Report:
    """A study's results. With several test sets, it shows the first, and `tests` has each.

    Attributes:
        page: The path of report.html.
        results: The content of results.json.
        examples: The sentences on which the variants disagree most.
        set_name: The name of the test set that it shows.
        plot: The path of the SVG that `plot` asked for, if any. A PDF lies beside it.
    """

    page: Path
    results: StudyResults
    examples: list[Disagreement]
    set_name: str
    plot: Path | None = None

    @property
    def scores(self) -> SetResults:
        """Return the scores and tests on this test set, with those of each direction."""
        return self._view.scores

    @property
    def answer(self) -> str:
        """Say which variant won, how each compares with the baseline, and what is undecided."""
        return findings.answer(self._view)

    @property
    def runs(self) -> list[Row]:
        """Return one flat row for each run, as `pandas.DataFrame` takes them."""
        return rows.run_rows(self._view)

    @property
    def variants(self) -> list[Row]:
        """Return one flat row for each variant, with its difference from the baseline."""
        return rows.variant_rows(self._view)

    @property
    def tests(self) -> dict[str, "Report"]:
        """Return a report without examples for each test set, by the set's name."""
        return {name: replace(self, examples=[], set_name=name) for name in self.results.tests}

    def compare(self, first: str, second: str, direction: str | None = None) -> dict[str, Row]:
        """Return the second variant minus the first, corrected for comparing all pairs.

        Args:
            first: The name of the variant to compare with.
            second: The name of the other variant.
            direction: A direction such as "es-gn". It is needed only if one of the two lacks some
                of the set's directions, and they share more than one.

        Returns:
            For each measure, by its name, a row with the `difference`, its 95% interval from
            `low` to `high`, its `p_value`, and whether it is `significant`.

        Raises:
            JaxmtError: If a name is not a variant's, or the results don't compare the two there.
        """
        pairs = {part.direction: pair for part, pair in find_pairs(self._view, first, second)}
        if not pairs:
            raise no_pair_error(first, second)
        if direction is None and len(pairs) == 1:
            (direction,) = pairs
        if direction not in pairs:
            choices = ", ".join(map(repr, pairs))
            raise JaxmtError(
                f"'{first}' and '{second}' are compared only with `direction` as one of: {choices}."
            )
        return {name: asdict(test) for name, test in pairs[direction].differences.items()}

    @property
    def _view(self) -> View:
        return View(self.results, self.set_name)


def write_report(
    out: FilePath, latex_columns: Sequence[str] = (), scaling: Scaling | None = None
) -> Report:
    """Write the page, tables and figures from results.json and, if it is there, examples.json."""
    folder = outside_runs(out)
    if folder.is_file():
        raise JaxmtError(f"{out} is a file. Give the study's folder.")
    study = load_results(folder)
    stored_examples = load_examples(folder)
    examples = stored_examples or Examples()
    views = views_of(study)
    if scaling:
        _require_drawable(views[0], scaling)
    for view in views:
        _write_tables(_folder_of(folder, view), view, latex_columns)
    _remove_stale_test_sets(folder, study)

    scalings = figure_files.scalings_to_draw(folder, study, scaling)
    map_figures: Figures = {}
    with drawing.style(_text_in_figures(study, examples)):
        figures = {view.set_name: _write_figures(folder, view, scalings) for view in views}
        if stored_examples:  # Without examples.json, the maps could not be drawn again.
            map_figures = figure_files.write_alignment_maps(folder, examples.maps)

    page = folder / "report.html"
    storage.write_text(page, _render_page(views, examples, scalings, figures, map_figures))
    plot = None
    if scaling:
        plot = folder / figure_files.FIGURES / f"{figure_files.scaling_name(scaling)}.svg"
    return Report(page, study, examples.disagreements, study.scored_on, plot)


def _require_drawable(view: View, scaling: Scaling) -> None:
    require_known(view.study, scaling)
    if not scaling_lines(view, scaling).curves:
        raise JaxmtError(
            f"There is nothing to plot: no variant has both these keys and a score in "
            f"{scaling.measure} on the whole of {view.set_name}. Finish the study's runs, "
            "or choose other keys."
        )


def _folder_of(folder: Path, view: View) -> Path:
    """Return the folder of a test set's tables and figures."""
    return folder if view.set_name == view.study.scored_on else folder / "tests" / view.set_name


def _write_tables(folder: Path, view: View, latex_columns: Sequence[str]) -> None:
    storage.write_text(folder / "table.tex", formats.to_latex(view, latex_columns))
    storage.write_text(folder / "table.csv", formats.to_csv(view))
    storage.write_text(folder / "table.md", formats.to_markdown(view))


def _write_figures(folder: Path, view: View, scalings: dict[str, Scaling]) -> Figures:
    wanted = plots.score_plots(view)
    wanted |= {name: plots.scaling_plot(view, scaling) for name, scaling in scalings.items()}
    if view.set_name == view.study.scored_on:
        wanted |= plots.training_plots(view)
    return figure_files.write_figures(_folder_of(folder, view), wanted)


def _text_in_figures(study: StudyResults, examples: Examples) -> str:
    """Return a text with every character of the user's that a figure may show."""
    shown = {"name", "tuning", "grid", "changes"}
    variants = [each.model_dump(include=shown) for each in [*study.variants, *study.auxiliary]]
    maps = [sentence.model_dump() for sentence in examples.maps]
    return json.dumps([variants, maps], ensure_ascii=False)


def _render_page(
    views: list[View],
    examples: Examples,
    scalings: dict[str, Scaling],
    figures: dict[str, Figures],
    map_figures: Figures,
) -> str:
    return drawing.render(
        "report.html",
        study=views[0].study,
        views=views,
        examples=examples,
        scalings=scalings,
        figures=figures,
        map_figures=list(map_figures.values()),
        word_headings=WORD_HEADINGS,
        mark_differences=mark_differences,
        scaling_lines=scaling_lines,
        columns=columns,
        curves=curves,
        findings=findings,
        footnotes=footnotes,
        tables=tables,
    )


def _remove_stale_test_sets(folder: Path, study: StudyResults) -> None:
    """Remove the tables and figures of each further test set that the study no longer has."""
    _, *further_sets = study.tests
    for path in (folder / "tests").glob("*/table.csv"):
        if path.parent.name not in further_sets:
            storage.remove(path.parent)
