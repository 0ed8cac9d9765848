"""Commands that compare systems."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import jaxmt
from jaxmt.cli import options as o
from jaxmt.errors import JaxmtError


def study(
    study: Annotated[str, Argument(metavar="STUDY", help="A YAML file, or the name of a shipped study.")],
    out: Annotated[Path, Option(help="The study's folder.")],
    settings: o.Settings = None,
    plan: Annotated[bool, Option("--plan", help="Check the variants and list the jobs; train nothing.")] = False,
    gpus: Annotated[str, Option(metavar="0,1,...", help="Run one job at a time on each of these GPUs.")] = "",
    job: Annotated[int | None, Option(help="Run only this job of the plan, as a task of a job array.")] = None,
    train: Annotated[bool, Option(help="With --no-train, report on the runs that have finished.")] = True,
) -> None:
    """Train variants × seeds, and report their differences with error bars. The same command again resumes."""
    from jaxmt.studies.plan import describe_plan

    if sum([plan, bool(gpus), job is not None, not train]) > 1:
        raise JaxmtError("Give only one of --plan, --gpus, --job and --no-train.")
    with o.stopping_on_signals():
        if plan:
            print(describe_plan(jaxmt.plan_study(study, out, settings or [])))
        elif job is not None:
            raise Exit(int(jaxmt.study_job(study, out, job, settings or []).status != "done"))
        else:
            written = jaxmt.study(study, out, settings or [], gpus.split(",") if gpus else (), train)
            _print_report(written)
            raise Exit(int(any(run["status"] == "failed" for run in written.runs)))


def report(out: Annotated[Path, Argument(metavar="DIR", help="A folder with a study's results.json.")]) -> None:
    """Rebuild a study's page, tables and figures from its small result files."""
    _print_report(jaxmt.report(out))


def compare(
    systems: Annotated[list[Path], Argument(metavar="BASELINE OTHER...", help="Files of translations.")],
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
        row = {"System": system["name"], "BLEU": f"{system['bleu']:.2f}", "chrF": f"{system['chrf']:.2f}"}
        if "|norm:" in result["signature"]:
            given = system.get("as_given", system)
            row |= {"BLEU as given": f"{given['bleu']:.2f}", "chrF as given": f"{given['chrf']:.2f}"}
        if system is not baseline:
            interval = " [{:+.2f}, {:+.2f}]".format(*system["interval"]) if system["interval"] else " [too little data]"
            row["Δ BLEU [95% CI]"] = f"{system['bleu'] - baseline['bleu']:+.2f}{interval}"
            row |= {"p": f"{system['p_value']:.4f}", "p, corrected": f"{system['p_corrected']:.4f}"}
        rows.append(row)
    _print_table(rows, list(rows[-1]))
    print(f"BLEU: {result['signature']}\nchrF: {result['chrf_signature']}")
    print("This test covers the choice of test sentences, not of seeds. For that, use `jaxmt study`.")


def _print_report(written: Any) -> None:
    from jaxmt.reports import tables

    rows = tables.rows(written.results)
    for example in sorted(written.examples, key=lambda example: len(example["source"]))[:1]:
        lines = [("Source", example["source"]), *((each["variant"], each["text"]) for each in example["outputs"])]
        print("A sentence on which the variants disagree", *(f"  {name}: {text}" for name, text in lines), "", sep="\n")
    _print_table(rows, [key for key in rows[0] if key not in ("Detectable", "Parameters", "Tokens")])
    print("", *tables.notes(written.results), sep="\n")
    for run in written.runs:
        if run["status"] == "failed":
            print(f"{run['variant']}, seed {run['seed']} failed: {run['error']}")
    print(f"\nReport: {written.page}")


def _print_table(rows: list[dict[str, str]], columns: list[str]) -> None:
    table = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
