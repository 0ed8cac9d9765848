"""Commands that read a run's attention."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import jaxmt
from jaxmt.cli import options
from jaxmt.cli.options import option, parse_encodings
from jaxmt.cli.output import checked_output, print_json
from jaxmt.errors import JaxmtError
from jaxmt.system import storage

if TYPE_CHECKING:
    from jaxmt.reports.heads import HeadReport

READING = "Give a word the attention of the step that predicts it (output) or reads it (input)."
AUTOMATIC = "By default it is chosen from the model's attention."


def inspect(
    run: options.RunFolder,
    text: Annotated[str, Argument(metavar="TEXT", help="A source sentence.")],
    out: Annotated[Path, option("FILE", "A .html page, or a .png, .svg or .pdf figure.")],
    target: Annotated[
        str | None, option("TEXT", "The sentence's translation. By default the model's.")
    ] = None,
    to: options.To = None,
    from_: options.From = None,
    beside: Annotated[str | None, option("RUN", "A second run, on the same sentence.")] = None,
    kind: Annotated[str, option("cross|encoder|decoder", "The attention to show.")] = "cross",
    layer: Annotated[
        int | None, option("N", "The layer, from 1. By default one that suits --reading.")
    ] = None,
    head: Annotated[
        int | None, option("N", "The head, from 1. By default the mean of all.")
    ] = None,
    subwords: Annotated[bool, Option("--subwords", help="Show tokens, not whole words.")] = False,
    reading: Annotated[str, option("output|input", READING)] = "output",
    by_norm: Annotated[
        bool, Option("--by-norm", help="Weight attention by the norm of the vector it carries.")
    ] = False,
    beam: options.Beam = None,
    weights: options.Weights = "final",
) -> None:
    """Show what a model attends to in one sentence, and print its translation."""
    from jaxmt.reports.drawing import format_of

    format_of(out)  # A bad name is refused before the model is loaded.
    checked_output(out)
    inspection = jaxmt.inspect(run, text, target, beside, beam, weights, to=to, from_=from_)
    inspection.save(
        out, kind=kind, layer=layer, head=head, words=not subwords, reading=reading, by_norm=by_norm
    )
    for view in inspection.views:
        print(view.translation)


def align(
    run: options.RunFolder,
    source: options.Source,
    target: options.Target,
    to: options.To = None,
    from_: options.From = None,
    gold: Annotated[
        Path | None, option("FILE", "Print scores against these links: i-j is sure, ipj possible.")
    ] = None,
    output: Annotated[
        Path | None,
        option(
            "FILE", "Write the links here. By default they are printed, unless --gold is given."
        ),
    ] = None,
    reading: Annotated[str | None, option("output|input", f"{READING} {AUTOMATIC}")] = None,
    layer: Annotated[int | None, option("N", f"The layer, from 1. {AUTOMATIC}")] = None,
    reverse: Annotated[
        str | None, option("RUN", "A run in the other direction, to symmetrize with.")
    ] = None,
    symmetrize: Annotated[
        str | None, option("METHOD", "weights (the default), intersect, grow-diag or union.")
    ] = None,
    gold_base: Annotated[
        int | None, option("0|1", "The first word's number in --gold. Needed only if both fit.")
    ] = None,
    gold_swapped: Annotated[
        bool, Option("--gold-swapped", help="Gold links give the target's index first.")
    ] = False,
    batch_size: options.BatchSize = None,
    weights: options.Weights = "final",
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Align the words of sentence pairs by attention, as i-j from 0, source first."""
    output = checked_output(output, source, target, gold)
    result = jaxmt.align(
        run,
        source,
        target,
        gold,
        to=to,
        from_=from_,
        reading=reading,
        layer=layer,
        reverse=reverse,
        symmetrize=symmetrize,
        gold_base=gold_base,
        gold_swapped=gold_swapped,
        weights=weights,
        encoding=parse_encodings(encoding),
        batch_size=batch_size,
    )
    lines = result.lines
    text = "".join(line + "\n" for line in lines)
    if output:
        storage.write_text(output, text)
    if as_json:
        print_json({**result.scores, **result.settings, "alignments": lines})
    elif gold:
        template = "AER {aer:.2f}  precision {precision:.2f}  recall {recall:.2f}"
        print(template.format_map(result.scores))
        signature = [
            f"{key}:{value}" for key, value in result.settings.items() if "shares" not in key
        ]
        print("|".join(signature))
    elif not output:
        print(text, end="")


def heads(
    run: options.RunFolder,
    source: options.Source,
    reference: Annotated[Path, option("FILE", "The correct translations of --source.")],
    out: Annotated[
        Path | None, option("FILE", "A .html page, or a .png, .svg or .pdf of the pruning curves.")
    ] = None,
    to: options.To = None,
    from_: options.From = None,
    test_source: Annotated[
        Path | None, option("FILE", "Sentences to score pruning on. By default every second pair.")
    ] = None,
    test_reference: Annotated[
        Path | None, option("FILE", "The correct translations of --test-source.")
    ] = None,
    points: Annotated[
        int, option("N", "Points on each pruning curve. With 0, nothing is translated.")
    ] = 10,
    random_orders: Annotated[
        int, option("N", "Curves that prune in a random order, to compare with.")
    ] = 3,
    beam: Annotated[int, option("N", "The beam size for the pruning curves.", minimum=1)] = 1,
    metric: Annotated[
        str | None, option("NAME", "The metric that scores pruning. By default the run's first.")
    ] = None,
    tolerance: Annotated[
        float, option("X", "Heads are spare if masking them costs less than this.")
    ] = 1.0,
    weights: options.Weights = "final",
    encoding: options.Encoding = None,
    as_json: options.Json = False,
) -> None:
    """Rank a Transformer's heads, say what each looks at, and prune them."""
    from jaxmt.reports.drawing import format_of

    checked_output(out, source, reference, test_source, test_reference)
    if out and format_of(out) != "html" and not points:
        raise JaxmtError("With --points 0 there is no curve to draw. Write a .html page.")
    report = jaxmt.heads(
        run,
        source,
        reference,
        to=to,
        from_=from_,
        test_source=test_source,
        test_reference=test_reference,
        points=points,
        random_orders=random_orders,
        beam=beam,
        metric=metric,
        tolerance=tolerance,
        weights=weights,
        encoding=parse_encodings(encoding),
    )
    if as_json:
        print_json(asdict(report))
    else:
        _print_heads(report)
        _print_pruning(report)
    if out:
        report.save(out)


def _print_heads(report: HeadReport) -> None:
    from jaxmt.reports.heads import name_of, role_of

    print("Head             Importance  Entropy  Looks often at")
    for head in sorted(report.heads, key=lambda head: -head["importance"]):
        numbers = f"{head['importance']:>10.4f}{head['entropy']:>9.2f}"
        print(f"{name_of(head):<17}{numbers}  {role_of(head)}".rstrip())


def _print_pruning(report: HeadReport) -> None:
    from jaxmt.evaluation.registry import format_score, label_of

    if not report.pruning:
        return
    metric = report.pruning["metric"]
    width = max(6, len(label_of(metric)))
    print(f"\nPruned  {label_of(metric):>{width}}  At random")
    for point in report.pruning["curve"]:
        at_random = [f"{format_score(metric, score):>6}" for score in point["at_random"]]
        by_importance = format_score(metric, point["by_importance"])
        print(f"{point['pruned']:>6}  {by_importance:>{width}} ", *at_random)
    print(f"\n{report.answer}")
    spare = report.pruning["spare"]["heads"]
    if spare:
        print("--mask-heads", ",".join(spare))
