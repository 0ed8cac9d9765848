"""Commands that use a trained run."""

from __future__ import annotations

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import jaxmt
from jaxmt.cli import options
from jaxmt.cli.options import option, parse_encodings
from jaxmt.cli.output import checked_output, print_json, print_scores
from jaxmt.system import storage

if TYPE_CHECKING:
    from jaxmt.api.records import LineRecord


def translate(
    runs: options.RunFolders,
    input_path: Annotated[
        Path | None,
        Option("--input", metavar="FILE", help="Read this, in place of standard input."),
    ] = None,
    output: Annotated[
        Path | None, option("FILE", "Write this, in place of standard output.")
    ] = None,
    beam: options.Beam = None,
    batch_size: options.BatchSize = None,
    n_best: Annotated[
        int | None,
        option(
            "N",
            "Print N translations of each line, as LINE, SCORE and TEXT between tabs.",
            minimum=1,
        ),
    ] = None,
    length_penalty: options.LengthPenalty = None,
    coverage_penalty: options.CoveragePenalty = None,
    stop: options.Stop = None,
    precision: options.Precision = None,
    split_sentences: options.SplitSentences = None,
    weights: options.Weights = "final",
    mask_heads: options.MaskHeads = None,
    encoding: options.Encoding = None,
    jsonl: Annotated[
        bool, Option("--jsonl", help="Write a JSON object for each line, with scores.")
    ] = False,
    alignments: Annotated[
        bool, Option("--alignments", help="Write as --jsonl does, with word alignments.")
    ] = False,
    sample: options.Sample = False,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    epsilon: options.Epsilon = None,
    mbr: options.Mbr = None,
    seed: options.Seed = None,
) -> None:
    """Translate text, one line for each line."""
    from jaxmt.data.inputs import stream_lines

    output = checked_output(output, input_path or sys.stdin)
    is_interactive = input_path is None and sys.stdin.isatty()
    line_by_line = batch_size == 1 or is_interactive
    translator = jaxmt.Translator.load(runs, weights).masked(mask_heads)
    lines = stream_lines(input_path, parse_encodings(encoding))
    records = jaxmt.records(
        translator,
        lines,
        alignments,
        line_by_line,
        n_best=n_best or 1,
        beam=beam,
        batch_size=batch_size,
        length_penalty=length_penalty,
        coverage_penalty=coverage_penalty,
        stop=stop,
        precision=precision,
        split_sentences=split_sentences,
        sample=sample,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        epsilon=epsilon,
        mbr=mbr,
        seed=seed,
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
    batch_size: options.BatchSize = None,
    weights: options.Weights = "final",
    mask_heads: options.MaskHeads = None,
    encoding: options.Encoding = None,
) -> None:
    """Print the natural-log probability of each given translation."""
    checked_output(None, source, target)
    encodings = parse_encodings(encoding)
    results = jaxmt.score(runs, source, target, weights, encodings, batch_size, mask_heads)
    for result in results:
        print(f"{result.log_prob:.6f}")


def evaluate(
    runs: options.RunFolders,
    source: options.Source,
    reference: options.References,
    tokenize: options.Tokenize = None,
    beam: options.Beam = None,
    batch_size: options.BatchSize = None,
    length_penalty: options.LengthPenalty = None,
    coverage_penalty: options.CoveragePenalty = None,
    stop: options.Stop = None,
    precision: options.Precision = None,
    split_sentences: options.SplitSentences = None,
    weights: options.Weights = "final",
    mask_heads: options.MaskHeads = None,
    encoding: options.Encoding = None,
    as_json: options.Json = False,
    sample: options.Sample = False,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    epsilon: options.Epsilon = None,
    mbr: options.Mbr = None,
    seed: options.Seed = None,
) -> None:
    """Translate a test set, and score it with sacreBLEU."""
    scores = jaxmt.evaluate(
        runs,
        source,
        reference,
        weights,
        parse_encodings(encoding),
        beam=beam,
        batch_size=batch_size,
        length_penalty=length_penalty,
        coverage_penalty=coverage_penalty,
        stop=stop,
        precision=precision,
        split_sentences=split_sentences,
        bleu_tokenizer=tokenize,
        mask_heads=mask_heads,
        sample=sample,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        epsilon=epsilon,
        mbr=mbr,
        seed=seed,
    )
    if as_json:
        print_json(scores)
    else:
        print_scores(scores)


def info(run: options.RunFolder, as_json: options.Json = False) -> None:
    """Describe a run and its latest checkpoint."""
    from jaxmt.config import flatten

    facts = jaxmt.info(run)
    if as_json:
        print_json(facts)
        return
    for key, value in flatten(facts).items():
        if ".made_with." not in key:
            print(f"{key:<21} {_format_value(value)}")


def _format_value(value: object) -> str:
    """Show two decimals, or three significant digits of a small number such as a learning rate."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"
