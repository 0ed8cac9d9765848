"""Commands that use a trained run."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import jaxmt
from jaxmt.cli import options as o
from jaxmt.system import storage


def translate(
    runs: o.RunFolders,
    input_path: Annotated[Path | None, Option("--input", help="By default standard input.")] = None,
    output: Annotated[Path | None, Option(help="By default standard output.")] = None,
    beam: o.Beam = None,
    batch_size: o.BatchSize = None,
    n_best: Annotated[
        int | None,
        Option(min=1, help="Print this many for each line, as LINE, SCORE and TEXT between tabs."),
    ] = None,
    length_penalty: o.Penalty = None,
    split_sentences: o.SplitSentences = None,
    weights: o.Weights = "final",
    mask_heads: o.MaskHeads = None,
    encoding: o.Encoding = None,
    jsonl: Annotated[
        bool, Option("--jsonl", help="Write a JSON object for each line, with scores.")
    ] = False,
    alignments: Annotated[
        bool, Option("--alignments", help="--jsonl, with word alignments.")
    ] = False,
    sample: o.Sample = False,
    temperature: o.Temperature = None,
    top_k: o.TopK = None,
    top_p: o.TopP = None,
    epsilon: o.Epsilon = None,
    mbr: o.Mbr = None,
    seed: o.Seed = None,
) -> None:
    """Translate text, one line for each line."""
    from jaxmt.data.inputs import stream_lines

    output = o.checked_output(output, input_path or sys.stdin)
    line_by_line = batch_size == 1 or (input_path is None and sys.stdin.isatty())
    options: dict[str, Any] = {
        "n_best": n_best or 1,
        "beam": beam,
        "batch_size": batch_size,
        "length_penalty": length_penalty,
        "split_sentences": split_sentences,
    }
    sampling: dict[str, Any] = {
        "sample": sample,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
    }
    sampling |= {"epsilon": epsilon, "mbr": mbr, "seed": seed}
    translator, lines = (
        jaxmt.Translator.load(runs, weights).masked(mask_heads),
        stream_lines(input_path, o.encodings(encoding)),
    )
    with storage.text_writer(output) if output else nullcontext(sys.stdout) as file:
        for record in jaxmt.records(
            translator, lines, alignments, line_by_line, **options, **sampling
        ):
            if jsonl or alignments:
                print(json.dumps(record, ensure_ascii=False), file=file)
            elif n_best:
                for found in record["n_best"]:
                    print(f"{record['line']}\t{found['score']:.4f}\t{found['text']}", file=file)
            else:
                print(record["text"], file=file)
            if line_by_line:
                file.flush()


def score(
    runs: o.RunFolders,
    source: o.Source,
    target: Annotated[Path, Option(help="Their translations.")],
    batch_size: o.BatchSize = None,
    weights: o.Weights = "final",
    mask_heads: o.MaskHeads = None,
    encoding: o.Encoding = None,
) -> None:
    """Print the natural-log probability of each given translation."""
    o.checked_output(None, source, target)
    for result in jaxmt.score(
        runs, source, target, weights, o.encodings(encoding), batch_size, mask_heads
    ):
        print(f"{result.log_prob:.6f}")


def evaluate(
    runs: o.RunFolders,
    source: o.Source,
    reference: o.References,
    tokenize: o.Tokenize = None,
    beam: o.Beam = None,
    batch_size: o.BatchSize = None,
    length_penalty: o.Penalty = None,
    split_sentences: o.SplitSentences = None,
    weights: o.Weights = "final",
    mask_heads: o.MaskHeads = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
    sample: o.Sample = False,
    temperature: o.Temperature = None,
    top_k: o.TopK = None,
    top_p: o.TopP = None,
    epsilon: o.Epsilon = None,
    mbr: o.Mbr = None,
    seed: o.Seed = None,
) -> None:
    """Translate a test set, and score it with sacreBLEU."""
    options: dict[str, Any] = {
        "beam": beam,
        "batch_size": batch_size,
        "length_penalty": length_penalty,
        "split_sentences": split_sentences,
        "bleu_tokenizer": tokenize,
        "mask_heads": mask_heads,
    }
    sampling: dict[str, Any] = {
        "sample": sample,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
    }
    sampling |= {"epsilon": epsilon, "mbr": mbr, "seed": seed}
    scores = jaxmt.evaluate(
        runs, source, reference, weights, o.encodings(encoding), **options, **sampling
    )
    (o.print_json if as_json else o.print_scores)(scores)


def info(run: o.RunFolder, as_json: o.Json = False) -> None:
    """Describe a run and its latest checkpoint."""
    from jaxmt.config import flatten

    facts = jaxmt.info(run)
    if as_json:
        o.print_json(facts)
        return
    for key, value in flatten(facts).items():
        if ".made_with." not in key:
            print(f"{key:<21} {_readable(value)}")


def _readable(value: object) -> str:
    """Show two decimals, or three significant digits of a small number such as a learning rate."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"
