"""Commands that compare systems."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import jaxmt
from jaxmt.cli import options as o
from jaxmt.errors import JaxmtError


def study(
    study: Annotated[
        str, Argument(metavar="STUDY", help="A YAML file, or the name of a shipped study.")
    ],
    out: Annotated[Path, Option(help="The study's folder.")],
    settings: o.Settings = None,
    plan: Annotated[
        bool, Option("--plan", help="Check the variants and list the jobs; train nothing.")
    ] = False,
    gpus: Annotated[
        str,
        Option(
            metavar="0,1,...", help="Spread the workers over these GPUs, by default one on each."
        ),
    ] = "",
    workers: Annotated[
        int | None, Option(min=1, help="Jobs side by side. By default as many as are faster.")
    ] = None,
    job: Annotated[
        int | None, Option(help="Run only this job of the plan, as a task of a job array.")
    ] = None,
    train: Annotated[
        bool, Option(help="With --no-train, report on the runs that have finished.")
    ] = True,
) -> None:
    """Train variants × seeds, and report their differences with error bars. The same command again resumes."""
    from jaxmt.studies.plan import describe_plan

    if sum([plan, bool(gpus or workers), job is not None, not train]) > 1:
        raise JaxmtError("Give only one of --plan, --job, --no-train, and --gpus or --workers.")
    with o.stopping_on_signals():
        if plan:
            print(describe_plan(jaxmt.plan_study(study, out, settings or [])))
        elif job is not None:
            raise Exit(int(jaxmt.study_job(study, out, job, settings or []).status != "done"))
        else:
            written = jaxmt.study(
                study, out, settings or [], gpus.split(",") if gpus else (), train, workers=workers
            )
            _print_report(written)
            raise Exit(int(any(run["status"] in ("failed", "duplicate") for run in written.runs)))


def report(
    out: Annotated[Path, Argument(metavar="DIR", help="A folder with a study's results.json.")],
    columns: Annotated[str, Option(metavar="bleu,chrf,...", help="The columns of table.tex.")] = "",
    compare: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Print variant B minus variant A.")
    ] = None,
) -> None:
    """Rebuild a study's page, tables and figures from its small result files."""
    from jaxmt.reports import findings, tables

    written = jaxmt.report(out, [name.strip() for name in columns.split(",") if name.strip()])
    if not compare:
        _print_report(written)
        return
    for name, each in written.tests.items():
        pair = tables.pair(each.results, *compare)
        print(f"On {pair['sentences']:,} sentences of {name}, corrected for comparing all pairs:")
        for key in pair["differences"]:
            _print_cells(tables.pairs(each.results, [key], [pair]))
        print("", *findings.caveats(each.results), sep="\n")


def compare(
    systems: Annotated[
        list[Path], Argument(metavar="BASELINE OTHER...", help="Files of translations.")
    ],
    reference: o.References,
    tokenize: o.Tokenize = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Score systems' outputs, and test each against the first."""
    result = jaxmt.compare(reference, systems, tokenize or "auto", o.encodings(encoding))
    if as_json:
        o.print_json(result)
        return
    baseline, rows = result["systems"][0], []
    for system in result["systems"]:
        row = {
            "System": system["name"],
            "BLEU": f"{system['bleu']:.2f}",
            "chrF": f"{system['chrf']:.2f}",
        }
        if "|norm:" in result["signature"]:
            given = system.get("as_given", system)
            row |= {
                "BLEU as given": f"{given['bleu']:.2f}",
                "chrF as given": f"{given['chrf']:.2f}",
            }
        if system is not baseline:
            interval = (
                " [{:+.2f}, {:+.2f}]".format(*system["interval"])
                if system["interval"]
                else " [too little data]"
            )
            row["Δ BLEU [95% CI]"] = f"{system['bleu'] - baseline['bleu']:+.2f}{interval}"
            row |= {"p": f"{system['p_value']:.4f}", "p, corrected": f"{system['p_corrected']:.4f}"}
        rows.append(row)
    _print_table(rows, list(rows[-1]))
    print(f"BLEU: {result['signature']}\nchrF: {result['chrf_signature']}")
    print(
        "This test covers the choice of test sentences, not of seeds. For that, use `jaxmt study`."
    )


def _print_report(written: Any) -> None:
    from jaxmt.reports import findings, formats, tables

    for example in sorted(written.examples, key=lambda example: len(example["source"]))[:1]:
        lines = [
            ("Source", example["source"]),
            *((each["variant"], each["text"]) for each in example["outputs"]),
        ]
        print(
            "A sentence on which the variants disagree",
            *(f"  {name}: {text}" for name, text in lines),
            "",
            sep="\n",
        )
    for name, each in written.tests.items():
        print(f"On {name}:\n" if len(written.tests) > 1 else "", end="")
        _print_cells(tables.table(each.results, ["runs", *formats.SCORES, "no-unk", "chrf"]))
        _print_cells(tables.table(each.results, formats.PERPLEXITIES))
        print(*findings.notes(each.results), *findings.caveats(each.results), "", sep="\n")
    if differing := tables.differing(written.results):
        _print_cells(tables.table(written.results, differing))
    for run in (run for run in written.runs if "error" in run):
        print(f"{run['variant']}, seed {run['seed']} {run['status']}: {run['error']}")
    for name, each in written.tests.items():
        print(f"On {name}: " * (len(written.tests) > 1) + each.answer)
    print(f"\nReport: {written.page}")


def _print_cells(table: Any) -> None:
    rows = [
        dict(zip(table, (cell.text for cell in row), strict=True))
        for row in zip(*table.values(), strict=True)
    ]
    _print_table(rows, list(table))
    print()


def _print_table(rows: list[dict[str, str]], columns: list[str]) -> None:
    table = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    sides = [str.ljust if column in (columns[0], "Settings") else str.rjust for column in columns]
    for cells in table:
        print(
            "  ".join(
                side(cell, width) for side, cell, width in zip(sides, cells, widths, strict=True)
            ).rstrip()
        )
