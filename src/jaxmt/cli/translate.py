"""Commands that use a trained run."""

from __future__ import annotations

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import jaxmt
from jaxmt.cli import options
from jaxmt.cli.options import option, parse_encodings
from jaxmt.cli.output import checked_output, print_json, print_scores
from jaxmt.system import storage

if TYPE_CHECKING:
    from jaxmt.api.records import LineRecord


@options.with_search_options
def translate(
    runs: options.RunFolders,
    input_path: Annotated[
        Path | None,
        Option("--input", metavar="FILE", help="Read this, in place of standard input."),
    ] = None,
    output: Annotated[
        Path | None, option("FILE", "Write this, in place of standard output.")
    ] = None,
    n_best: Annotated[
        int | None,
        option(
            "N",
            "Print N translations of each line, as LINE, SCORE and TEXT between tabs.",
            minimum=1,
        ),
    ] = None,
    weights: options.Weights = "final",
    encoding: options.Encoding = None,
    jsonl: Annotated[
        bool, Option("--jsonl", help="Write a JSON object for each line, with tokens and scores.")
    ] = False,
    alignments: Annotated[
        bool, Option("--alignments", help="Write as --jsonl does, with word alignments.")
    ] = False,
    **search: Any,
) -> None:
    """Translate text, one line for each line."""
    from jaxmt.data.inputs import stream_lines

    output = checked_output(output, input_path or sys.stdin)
    is_interactive = input_path is None and sys.stdin.isatty()
    line_by_line = search["batch_size"] == 1 or is_interactive
    translator = jaxmt.Translator.load(runs, weights).masked(search["mask_heads"])
    lines = stream_lines(input_path, parse_encodings(encoding))
    records = jaxmt.records(
        translator, lines, alignments, line_by_line, n_best=n_best or 1, **search
    )
    writer = storage.text_writer(output) if output else nullcontext(sys.stdout)
    with writer as file:
        for record in records:
            if jsonl or alignments:
                print(json.dumps(record, ensure_ascii=False), file=file)
            elif n_best:
                print(_format_n_best(record), file=file)
            else:
                print(record["text"], file=file)
            if line_by_line:
                file.flush()


def _format_n_best(record: LineRecord) -> str:
    """Return one row for each hypothesis: the line's number, the score and the text."""
    rows = []
    for hypothesis in record["n_best"]:
        rows.append(f"{record['line']}\t{hypothesis['score']:.4f}\t{hypothesis['text']}")
    return "\n".join(rows)


def score(
    runs: options.RunFolders,
    source: options.Source,
    target: options.Target,
    tokens: Annotated[
        bool, Option("--tokens", help="Print a JSON object for each line, with each token's score.")
    ] = False,
    to: options.To = None,
    from_: options.From = None,
    batch_size: options.BatchSize = None,
    weights: options.Weights = "final",
    mask_heads: options.MaskHeads = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the natural-log probability of each given translation."""
    checked_output(None, source, target)
    arguments = runs, source, target, weights, parse_encodings(encoding), batch_size, mask_heads
    if tokens:
        for scores in jaxmt.score_tokens(*arguments, to=to, from_=from_):
            print(json.dumps(scores._asdict(), ensure_ascii=False))
    else:
        for result in jaxmt.score(*arguments, to=to, from_=from_):
            print(f"{result.log_prob:.6f}")


@options.with_search_options
def evaluate(
    runs: options.RunFolders,
    source: options.Source,
    reference: options.References,
    metric: options.Metrics = None,
    tokenize: options.Tokenize = None,
    weights: options.Weights = "final",
    encoding: options.Encoding = None,
    as_json: options.Json = False,
    **search: Any,
) -> None:
    """Translate a test set, and score the translations."""
    scores = jaxmt.evaluate(
        runs,
        source,
        reference,
        weights,
        parse_encodings(encoding),
        metrics=metric,
        bleu_tokenizer=tokenize,
        **search,
    )
    if as_json:
        print_json(scores)
    else:
        print_scores(scores)
