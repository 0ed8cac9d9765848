"""Commands that read a run's attention."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxmt
from jaxmt.cli import options as o
from jaxmt.errors import JaxmtError
from jaxmt.system import storage

READING = "A word's attention is that of the step which predicts it (output) or reads it (input)."


def inspect(
    run: o.RunFolder,
    text: Annotated[str, Argument(metavar="TEXT", help="A source sentence.")],
    out: Annotated[Path, Option(help="A .html page, or a .png, .svg or .pdf figure.")],
    target: Annotated[
        str | None, Option(help="Its translation. By default the model's own.")
    ] = None,
    beside: Annotated[
        str | None, Option(metavar="RUN", help="A second run, on the same sentence.")
    ] = None,
    kind: Annotated[str, Option(help="cross, encoder or decoder.")] = "cross",
    layer: Annotated[
        int | None, Option(help="From 1. By default one that suits the reading.")
    ] = None,
    head: Annotated[int | None, Option(help="From 1. By default the mean of all.")] = None,
    subwords: Annotated[bool, Option("--subwords", help="Show tokens, not whole words.")] = False,
    reading: Annotated[str, Option(help=READING)] = "output",
    by_norm: Annotated[
        bool, Option("--by-norm", help="Weight attention by the size of what it carries.")
    ] = False,
    beam: o.Beam = None,
    weights: o.Weights = "final",
) -> None:
    """Show what a model attends to in one sentence, and print its translation."""
    from jaxmt.reports.inspection import format_of

    format_of(out)
    o.checked_output(out)
    seen = jaxmt.inspect(run, text, target, beside, beam, weights)
    seen.save(
        out, kind=kind, layer=layer, head=head, words=not subwords, reading=reading, by_norm=by_norm
    )
    for view in seen.views:
        print(view.translation)


def align(
    run: o.RunFolder,
    source: o.Source,
    target: Annotated[Path, Option(help="Their translations.")],
    gold: Annotated[
        Path | None, Option(help="Correct links: i-j sure, ipj possible. Prints scores.")
    ] = None,
    output: Annotated[
        Path | None, Option(help="For the links. By default standard output, without --gold.")
    ] = None,
    reading: Annotated[
        str | None, Option(help=f"{READING} By default the model's behaviour decides.")
    ] = None,
    layer: Annotated[
        int | None, Option(help="From 1. By default the model's behaviour decides.")
    ] = None,
    reverse: Annotated[
        str | None, Option(metavar="RUN", help="A run in the other direction, to combine.")
    ] = None,
    symmetrize: Annotated[
        str | None, Option(help="How: weights (the default), intersect, grow-diag or union.")
    ] = None,
    gold_base: Annotated[
        int | None, Option(help="0 or 1. Needed only if the gold links fit both.")
    ] = None,
    gold_swapped: Annotated[
        bool, Option("--gold-swapped", help="Gold links give the target's index first.")
    ] = False,
    batch_size: o.BatchSize = None,
    weights: o.Weights = "final",
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Align the words of sentence pairs by attention, as i-j from 0, source first."""
    output = o.checked_output(output, source, target, gold)
    found = jaxmt.align(
        run,
        source,
        target,
        gold,
        reading=reading,
        layer=layer,
        reverse=reverse,
        symmetrize=symmetrize,
        gold_base=gold_base,
        gold_swapped=gold_swapped,
        weights=weights,
        encoding=o.encodings(encoding),
        batch_size=batch_size,
    )
    lines = found.lines
    text = "".join(line + "\n" for line in lines)
    if output:
        storage.write_text(output, text)
    if as_json:
        o.print_json({**found.scores, **found.settings, "alignments": lines})
    elif gold:
        print(
            "AER {aer:.2f}  precision {precision:.2f}  recall {recall:.2f}".format_map(found.scores)
        )
        print(
            "|".join(
                f"{key}:{value}" for key, value in found.settings.items() if "shares" not in key
            )
        )
    elif not output:
        print(text, end="")


def heads(
    run: o.RunFolder,
    source: o.Source,
    reference: Annotated[Path, Option(help="Their correct translations.")],
    out: Annotated[
        Path | None, Option(help="A .html page, or a .png, .svg or .pdf of the curves.")
    ] = None,
    test_source: Annotated[
        Path | None, Option(help="To score pruning on. By default every second pair.")
    ] = None,
    test_reference: Annotated[Path | None, Option(help="Its correct translations.")] = None,
    points: Annotated[
        int, Option(help="On each pruning curve. With 0, nothing is translated.")
    ] = 10,
    random_orders: Annotated[int, Option(help="Curves in a random order, to compare with.")] = 3,
    beam: Annotated[int, Option(min=1, help="For the curves.")] = 1,
    weights: o.Weights = "final",
    encoding: o.Encoding = None,
    as_json: o.Json = False,
) -> None:
    """Rank a Transformer's heads, say what each looks at, and prune them."""
    from jaxmt.reports.heads import role_of
    from jaxmt.reports.inspection import format_of

    o.checked_output(out, source, reference, test_source, test_reference)
    if out and format_of(out) != "html" and not points:
        raise JaxmtError("With --points 0 there is no curve to draw. Write a .html page.")
    found = jaxmt.heads(
        run,
        source,
        reference,
        test_source=test_source,
        test_reference=test_reference,
        points=points,
        random_orders=random_orders,
        beam=beam,
        weights=weights,
        encoding=o.encodings(encoding),
    )
    if as_json:
        o.print_json(asdict(found))
    else:
        print("Head             Importance  Entropy  Looks often at")
        for head in sorted(found.heads, key=lambda head: -head["importance"]):
            name = "{kind}:{layer}:{head}".format_map(head)
            print(
                f"{name:<17}{head['importance']:>10.4f}{head['entropy']:>9.2f}  {role_of(head)}".rstrip()
            )
    if found.pruning and not as_json:
        print("\nPruned    BLEU  At random")
        for point in found.pruning["curve"]:
            print(
                f"{point['pruned']:>6}{point['by_importance']:>8.2f} ",
                *(f"{x:6.2f}" for x in point["at_random"]),
            )
        print(f"\n{found.answer}")
        if found.pruning["spare"]["heads"]:
            print("--mask-heads", ",".join(found.pruning["spare"]["heads"]))
    if out:
        found.save(out)
