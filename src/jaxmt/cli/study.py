"""Commands that compare systems."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import jaxmt
from jaxmt.cli import options
from jaxmt.cli.options import option
from jaxmt.cli.output import print_table
from jaxmt.cli.process import stopping_on_signals
from jaxmt.errors import JaxmtError

if TYPE_CHECKING:
    from jaxmt.reports.cells import Table
    from jaxmt.reports.study import Report
    from jaxmt.reports.view import View
    from jaxmt.studies.results import Disagreement


def study(
    study: Annotated[
        str, Argument(metavar="STUDY", help="A YAML file, or the name of a shipped study.")
    ],
    out: Annotated[Path, option("DIR", "The study's folder.")],
    settings: options.Settings = None,
    plan: Annotated[
        bool, Option("--plan", help="Check the variants and list the jobs; train nothing.")
    ] = False,
    gpus: Annotated[
        str, option("0,1,...", "Spread the workers over these GPUs, by default one on each.")
    ] = "",
    workers: Annotated[
        int | None, option("N", "Jobs to run at once. By default as many as save time.", minimum=1)
    ] = None,
    job: Annotated[
        int | None, option("N", "Run only this job of the plan, as a task of a job array.")
    ] = None,
    train: Annotated[
        bool, Option(help="With --no-train, report on the runs that have finished.")
    ] = True,
) -> None:
    """Train variants × seeds, and report their differences with error bars.

    Run the same command again to resume.
    """
    from jaxmt.studies.jobs import describe_plan

    modes = [plan, job is not None, not train, bool(gpus or workers)]
    if sum(modes) > 1:
        raise JaxmtError("Give only one of --plan, --job, --no-train, and --gpus or --workers.")
    overrides = settings or []
    with stopping_on_signals():
        if plan:
            jobs = jaxmt.plan_study(study, out, overrides)
            command = ["jaxmt", "study", study, "--out", str(out)]
            command += [f"--set={override}" for override in overrides]
            print(describe_plan(jobs, shlex.join(command)))
            return
        if job is not None:
            has_failed = jaxmt.study_job(study, out, job, overrides).status != "done"
        else:
            gpu_ids = gpus.split(",") if gpus else []
            result = jaxmt.study(study, out, overrides, gpu_ids, train, workers=workers)
            _print_report(result)
            has_failed = result.results.has_failures
    raise Exit(1 if has_failed else 0)


def report(
    out: Annotated[Path, Argument(metavar="DIR", help="A folder with a study's results.json.")],
    columns: Annotated[str, option("NAME,...", "The columns of table.tex.")] = "",
    compare: Annotated[
        tuple[str, str] | None, option("A B", "Print variant B minus variant A.")
    ] = None,
    plot: Annotated[
        str | None, option("MEASURE", "Draw a metric or a perplexity against --x.")
    ] = None,
    x: Annotated[
        str | None,
        Option("--x", metavar="KEY", help="A config key, or pairs, parameters or flops."),
    ] = None,
    by: Annotated[str | None, option("KEY", "Draw a line for each value of this key.")] = None,
) -> None:
    """Rebuild a study's page, tables and figures from its small result files."""
    column_names = [name.strip() for name in columns.split(",") if name.strip()]
    result = jaxmt.report(out, column_names, plot, x, by)
    if compare:
        _print_pair(result, *compare)
    else:
        _print_report(result)
    if result.plot:
        print(f"Plot: {result.plot}")


def _print_report(report: Report) -> None:
    """Print an example, each test set's tables, any failed runs, and last the answer."""
    from jaxmt.reports import columns, findings, footnotes, tables
    from jaxmt.reports.view import views_of

    if report.examples:
        _print_example(min(report.examples, key=lambda example: len(example.source)))
    views = views_of(report.results)
    for view in views:
        if len(views) > 1:
            print(f"On {view.set_name}:")
        _print_test_set(view)
    differing = columns.differing_columns(views[0])
    if differing:
        _print_cells(columns.variant_table(views[0], differing))
    _print_cells(tables.auxiliary_table(views[0]))
    for run in footnotes.unfinished_runs(report.results):
        if run.error:
            print(f"{run.variant}, seed {run.seed} {run.status}: {run.error}")
    for view in views:
        prefix = f"On {view.set_name}: " if len(views) > 1 else ""
        print(prefix + findings.answer(view))
    print(f"\nReport: {report.page}")


def _print_example(example: Disagreement) -> None:
    print("A sentence on which the variants disagree")
    print(f"  Source: {example.source}")
    for output in example.outputs:
        print(f"  {output.variant}: {output.text}")
    print()


def _print_test_set(view: View) -> None:
    from jaxmt.reports import footnotes, tables

    _print_cells(tables.direction_table(view))
    _print_cells(tables.score_table(view, detectable=False))
    _print_cells(tables.direction_test_table(view))
    _print_cells(tables.perplexity_table(view))
    for line in footnotes.notes(view) + footnotes.caveats(view):
        print(line)
    print()


def _print_pair(report: Report, first: str, second: str) -> None:
    """Print the second variant minus the first, on each test set and in each measure."""
    from jaxmt.reports import footnotes, tables
    from jaxmt.reports.view import find_pairs, no_pair_error, views_of

    pairs_by_set = [(view, find_pairs(view, first, second)) for view in views_of(report.results)]
    compared = [(view, pairs) for view, pairs in pairs_by_set if pairs]
    if not compared:
        raise no_pair_error(first, second)
    for view, pairs in compared:
        for part, pair in pairs:
            place = f"{part.set_name}, {part.direction}" if part.direction else part.set_name
            print(f"On {pair.sentences:,} sentences of {place}, corrected for comparing all pairs:")
            for measure in view.study.measures:
                if measure in pair.differences:
                    _print_cells(tables.pair_table([(part, pair)], [measure]))
        print()
        for caveat in footnotes.caveats(view):
            print(caveat)


def _print_cells(table: Table) -> None:
    """Print a table and a blank line, unless it is empty."""
    if not table:
        return
    texts = {}
    for heading, cells in table.items():
        texts[heading] = [cell.text for cell in cells]
    print_table(texts)
    print()
