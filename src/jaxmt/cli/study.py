"""Commands that compare systems."""

from __future__ import annotations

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
    from jaxmt.reports.results import StudyRecord
    from jaxmt.reports.study import Report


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
    from jaxmt.studies.plan import describe_plan

    modes = [plan, job is not None, not train, bool(gpus or workers)]
    if sum(modes) > 1:
        raise JaxmtError("Give only one of --plan, --job, --no-train, and --gpus or --workers.")
    overrides = settings or []
    with stopping_on_signals():
        if plan:
            jobs = jaxmt.plan_study(study, out, overrides)
            print(describe_plan(jobs))
            return
        if job is not None:
            has_failed = jaxmt.study_job(study, out, job, overrides).status != "done"
        else:
            gpu_ids = gpus.split(",") if gpus else []
            result = jaxmt.study(study, out, overrides, gpu_ids, train, workers=workers)
            _print_report(result)
            has_failed = any(run["status"] in ("failed", "duplicate") for run in result.runs)
    raise Exit(1 if has_failed else 0)


def report(
    out: Annotated[Path, Argument(metavar="DIR", help="A folder with a study's results.json.")],
    columns: Annotated[str, option("bleu,chrf,...", "The columns of table.tex.")] = "",
    compare: Annotated[
        tuple[str, str] | None, option("A B", "Print variant B minus variant A.")
    ] = None,
) -> None:
    """Rebuild a study's page, tables and figures from its small result files."""
    column_names = [name.strip() for name in columns.split(",") if name.strip()]
    result = jaxmt.report(out, column_names)
    if compare:
        _print_pair(result, *compare)
    else:
        _print_report(result)


def _print_report(report: Report) -> None:
    """Print an example, each test set's tables, any failed runs, and last the answer."""
    from jaxmt.reports import columns

    if report.examples:
        _print_example(min(report.examples, key=lambda example: len(example["source"])))
    test_sets = report.tests
    for name, test_set in test_sets.items():
        if len(test_sets) > 1:
            print(f"On {name}:")
        _print_test_set(test_set.results)
    differing = columns.differing_columns(report.results)
    if differing:
        _print_cells(columns.variant_table(report.results, differing))
    for run in report.runs:
        if "error" in run:
            print(f"{run['variant']}, seed {run['seed']} {run['status']}: {run['error']}")
    for name, test_set in test_sets.items():
        prefix = f"On {name}: " if len(test_sets) > 1 else ""
        print(prefix + test_set.answer)
    print(f"\nReport: {report.page}")


def _print_example(example: StudyRecord) -> None:
    print("A sentence on which the variants disagree")
    print(f"  Source: {example['source']}")
    for output in example["outputs"]:
        print(f"  {output['variant']}: {output['text']}")
    print()


def _print_test_set(results: StudyRecord) -> None:
    from jaxmt.reports import columns, footnotes

    _print_cells(columns.variant_table(results, ["runs", *columns.BLEU_COLUMNS, "no-unk", "chrf"]))
    _print_cells(columns.variant_table(results, columns.PERPLEXITY_COLUMNS))
    for line in footnotes.notes(results) + footnotes.caveats(results):
        print(line)
    print()


def _print_pair(report: Report, first: str, second: str) -> None:
    """Print the second variant minus the first, on each test set and in each measure."""
    from jaxmt.reports import footnotes, tables
    from jaxmt.reports.results import find_pair

    for name, test_set in report.tests.items():
        pair = find_pair(test_set.results, first, second)
        print(f"On {pair['sentences']:,} sentences of {name}, corrected for comparing all pairs:")
        for measure in pair["differences"]:
            _print_cells(tables.pair_table(test_set.results, [pair], [measure]))
        print()
        for caveat in footnotes.caveats(test_set.results):
            print(caveat)


def _print_cells(table: Table) -> None:
    texts = {}
    for heading, cells in table.items():
        texts[heading] = [cell.text for cell in cells]
    print_table(texts)
    print()
