"""From a study's results to a page with error bars."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from jaxmt.analysis.attention import Map
from jaxmt.reports import drawing, plots, tables
from jaxmt.reports.maps import draw_maps
from jaxmt.runs.outputs import outside_runs
from jaxmt.studies.stored import Record, read_examples, read_results
from jaxmt.system import storage
from jaxmt.system.storage import FilePath

PLOTS = {"differences": plots.differences, "learning-curves": plots.learning_curves, "length": plots.bleu_by_length}


@dataclass(frozen=True)
class Report:
    page: Path
    results: Record
    """The content of results.json."""
    examples: list[Record]
    """The sentences on which the variants disagree most."""

    @property
    def runs(self) -> list[Record]:
        """One flat row for each run, for `pandas.DataFrame`."""
        return [{key: x for key, x in run.items() if not isinstance(x, dict)} for run in self.results["runs"]]

    @property
    def variants(self) -> list[Record]:
        """One flat row for each variant, with its difference from the baseline."""
        return tables.variant_rows(self.results)


def write_report(out: FilePath) -> Report:
    """Rebuilds the page, tables and figures from results.json and, if it is there, examples.json."""
    folder = outside_runs(out)
    results, examples = read_results(folder), read_examples(folder)
    for suffix, write in ("csv", tables.comma_separated), ("md", tables.markdown), ("tex", tables.latex):
        storage.write_text(folder / f"table.{suffix}", write(results))
    drawn = [variant["name"] for variant in results["variants"]], [each["maps"] for each in examples.get("maps", [])]
    with drawing.style(json.dumps(drawn, ensure_ascii=False)):
        figures = {name: _write_figure(folder, name, plot(results)) for name, plot in PLOTS.items()}
        for stale in (folder / "figures").glob("alignments-*") if "maps" in examples else ():
            if re.fullmatch(r"alignments-\d+\.(pdf|svg)", stale.name):
                stale.unlink()
        for number, shown in enumerate(examples.get("maps", []), 1):
            figure = draw_maps([Map(**each) for each in shown["maps"]])
            shown["figure"] = _write_figure(folder, f"alignments-{number}", figure)
    page = drawing.render("report.html", results=results, tables=tables, figures=figures, examples=examples)
    storage.write_text(folder / "report.html", page)
    return Report(folder / "report.html", results, examples.get("disagreements", []))


def _write_figure(folder: Path, name: str, figure: Figure | None) -> str | None:
    """Returns it in the form that the page embeds."""
    for file_format in "pdf", "svg":
        path = folder / "figures" / f"{name}.{file_format}"
        if figure:
            storage.write_bytes(path, drawing.figure_bytes(figure, file_format))
        else:
            path.unlink(missing_ok=True)
    return drawing.svg_address(path.read_bytes()) if figure else None
