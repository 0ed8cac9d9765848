"""From a study's results to a page with error bars."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

import regex
from matplotlib.figure import Figure

from jaxmt.analysis.attention import Map
from jaxmt.data.writing_systems import is_unspaced
from jaxmt.reports import curves, drawing, findings, formats, tables
from jaxmt.reports.maps import draw_maps
from jaxmt.reports.plots import Plot, plots
from jaxmt.runs.outputs import outside_runs
from jaxmt.studies.stored import Record, on_each_set, read_examples, read_results
from jaxmt.system import storage
from jaxmt.system.storage import FilePath

WIDE_INCHES, PHONE_INCHES = 7.5, 3.8
OF_EACH_SET = "differences", "perplexity", "length"


@dataclass(frozen=True)
class Report:
    page: Path
    results: Record
    """The content of results.json."""
    examples: list[Record]
    """The sentences on which the variants disagree most."""

    @property
    def answer(self) -> str:
        return findings.answer(self.results)

    @property
    def runs(self) -> list[Record]:
        """One flat row for each run, for `pandas.DataFrame`."""
        return [
            {key: x for key, x in run.items() if not isinstance(x, dict)}
            for run in self.results["runs"]
        ]

    @property
    def variants(self) -> list[Record]:
        """One flat row for each variant, with its difference from the baseline."""
        return tables.variant_rows(self.results)

    @property
    def tests(self) -> dict[str, "Report"]:
        """The same for each test set by name. The properties above are of the first."""
        return {
            name: Report(self.page, results, [])
            for name, results in on_each_set(self.results).items()
        }

    def compare(self, first: str, second: str) -> Record:
        """The second variant minus the first, by measure, corrected for comparing all pairs."""
        return tables.pair(self.results, first, second)["differences"]


def write_report(out: FilePath, columns: Sequence[str] = ()) -> Report:
    """Rebuilds the page, tables and figures from results.json and, if it is there, examples.json."""
    folder = outside_runs(out)
    results, examples = read_results(folder), read_examples(folder)
    sets, figures = on_each_set(results), {}
    writers = {
        "tex": partial(formats.latex, columns=columns),
        "csv": formats.comma_separated,
        "md": formats.markdown,
    }
    drawn = (
        [[variant["name"], variant.get("tuning")] for variant in results["variants"]],
        examples.get("maps"),
    )
    with drawing.style(json.dumps(drawn, ensure_ascii=False)):
        for name, view in sets.items():
            place = folder if view is results else folder / "tests" / name
            for suffix, write in writers.items():
                storage.write_text(place / f"table.{suffix}", write(view))  # type: ignore[operator]
            wanted = {
                key: plot
                for key, plot in plots(view).items()
                if view is results or key in OF_EACH_SET
            }
            figures[name] = {key: _write_figure(place, key, plot) for key, plot in wanted.items()}
        kept = {*figures[results["scored_on"]]}
        for number, shown in enumerate(examples.get("maps", []), 1):
            maps = [Map(**each) for each in shown["maps"]]
            kept.add(f"alignments-{number}")
            shown["figure"] = _write_figure(
                folder, f"alignments-{number}", partial(_maps, maps), "tight"
            )
    _remove_stale(
        folder, kept, "tuning|alignments" if "maps" in examples else "tuning", {*results["tests"]}
    )
    modules = {"tables": tables, "findings": findings, "curves": curves, "formats": formats}
    page = drawing.render(
        "report.html",
        results=results,
        sets=sets,
        figures=figures,
        examples=examples,
        marked=marked,
        **modules,
    )
    storage.write_text(folder / "report.html", page)
    return Report(folder / "report.html", results, examples.get("disagreements", []))


def _maps(maps: Sequence[Map], width: float) -> Figure:
    return draw_maps(maps, 1 if width == PHONE_INCHES else 3)


def _write_figure(folder: Path, name: str, plot: Plot, crop: str | None = None) -> Record | None:
    """Returns it in the forms that the page embeds."""
    figure, paths = (
        plot(WIDE_INCHES),
        {kind: folder / "figures" / f"{name}.{kind}" for kind in ("pdf", "svg")},
    )
    for kind, path in paths.items():
        if figure:
            storage.write_bytes(path, drawing.figure_bytes(figure, kind, crop))
        else:
            path.unlink(missing_ok=True)
    if not (narrow := figure and plot(PHONE_INCHES)):
        return None
    forms = {"wide": paths["svg"].read_bytes(), "narrow": drawing.figure_bytes(narrow, "svg", crop)}
    return {form: drawing.svg_address(svg) for form, svg in forms.items()}


def _remove_stale(folder: Path, figures: set[str], numbered: str, tests: set[str]) -> None:
    """What an earlier report had, and would now be taken for this one's."""
    for path in (folder / "figures").glob("*"):
        if re.fullmatch(rf"({numbered})-\d+\.(pdf|svg)", path.name) and path.stem not in figures:
            path.unlink()
    for path in (folder / "tests").glob("*/table.csv"):
        if path.parent.name not in tests:
            storage.remove(path.parent)


def marked(text: str, reference: str) -> list[tuple[str, bool]]:
    """`text` in pieces, each with whether it differs from the reference."""
    pattern = r"\X" if is_unspaced([reference]) else r"[\w\p{M}\p{Cf}]+|\s+|\X"
    pieces, theirs = (
        regex.findall(pattern, text),
        [x for x in regex.findall(pattern, reference) if not x.isspace()],
    )
    places = [i for i, piece in enumerate(pieces) if not piece.isspace()]
    blocks = SequenceMatcher(
        None, [pieces[i] for i in places], theirs, autojunk=False
    ).get_matching_blocks()
    same = {places[start + i] for start, _, size in blocks for i in range(size)}
    return [(piece, i not in same and not piece.isspace()) for i, piece in enumerate(pieces)]
