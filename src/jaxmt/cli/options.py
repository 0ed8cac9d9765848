"""Arguments and output that several commands share."""

import json
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import jaxmt
from jaxmt.errors import Interrupted, JaxmtError

RunFolder = Annotated[
    str, Argument(metavar="RUN", help="A folder or URL that `train` or `import` wrote.")
]
RunFolders = Annotated[
    list[str], Argument(metavar="RUN...", help="A run, or several as an ensemble.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Overrides a config key.")
]
Source = Annotated[Path, Option(help="Source sentences, one on each line.")]
Beam = Annotated[
    int | None, Option(min=1, help="1 is greedy search. By default the run's decode.beam.")
]
Penalty = Annotated[float | None, Option(min=0, help="By default the run's decode.length_penalty.")]
BatchSize = Annotated[int | None, Option(min=1, help="Sentences at a time, over all devices.")]
Weights = Annotated[
    str,
    Option(
        help="final, best, best-loss, latest, a checkpoint's step, or a mean: last-3 or 80,120."
    ),
]
Encoding = Annotated[
    list[str] | None,
    Option(
        metavar="[FILE=]NAME",
        help="Of the input, or of one file; by default UTF-8, which the output always is.",
    ),
]
References = Annotated[
    list[Path], Option("--reference", help="Correct translations. Repeat it for several.")
]
Tokenize = Annotated[
    str | None, Option(help="One of sacreBLEU's tokenizers. By default it suits the references.")
]
MaskHeads = Annotated[
    str | None,
    Option(
        metavar="KIND:LAYER:HEAD,...",
        help="Heads to switch off, from 1, as in cross:2:1,encoder:1:3.",
    ),
]
SplitSentences = Annotated[
    str | None,
    Option(
        metavar="auto|always|never",
        help="Translate a line's sentences one by one. By default the run's.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

_SAMPLING = "Sampling, in place of beam search"
Sample = Annotated[
    bool, Option("--sample", help="Implied by the next five.", rich_help_panel=_SAMPLING)
]
Temperature = Annotated[
    float | None, Option(help="Below 1 is more careful. By default 1.", rich_help_panel=_SAMPLING)
]
TopK = Annotated[
    int | None, Option(help="Draw from this many likeliest tokens.", rich_help_panel=_SAMPLING)
]
TopP = Annotated[
    float | None,
    Option(help="Draw from the likeliest that sum to this.", rich_help_panel=_SAMPLING),
]
Epsilon = Annotated[
    float | None,
    Option(help="Draw no token less likely. With --mbr alone, 0.05.", rich_help_panel=_SAMPLING),
]
Mbr = Annotated[
    int | None,
    Option(
        metavar="N", help="Of N samples, take the most like the rest.", rich_help_panel=_SAMPLING
    ),
]
Seed = Annotated[int | None, Option(help="By default 1.", rich_help_panel=_SAMPLING)]

_HOSTS = "Several hosts"
Coordinator = Annotated[
    str | None, Option(metavar="ADDRESS:PORT", help="Of host 0.", rich_help_panel=_HOSTS)
]
Hosts = Annotated[
    int | None, Option(min=1, help="The number of processes.", rich_help_panel=_HOSTS)
]
HostId = Annotated[int | None, Option(min=0, help="This process, from 0.", rich_help_panel=_HOSTS)]
Detect = Annotated[
    bool,
    Option(
        "--detect-cluster", help="Read the three from Slurm or the TPU.", rich_help_panel=_HOSTS
    ),
]


def join_hosts(
    coordinator: str | None, hosts: int | None, host_id: int | None, detect: bool
) -> bool:
    """Connects if asked to. Returns whether this is the host that prints."""
    if not detect and (coordinator, hosts, host_id) == (None, None, None):
        return True
    from jaxmt.system import parallel

    # Gloo announces its connections on standard output, which is for results.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    jaxmt.connect(coordinator, hosts, host_id, detect)
    if not parallel.is_main_host():
        logging.getLogger("jaxmt").setLevel(logging.ERROR)
    return parallel.is_main_host()


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    # Outside the training loop nothing is unsaved, so Ctrl-C need not wait for a library call to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    except Interrupted as interruption:
        print(interruption, file=sys.stderr)
        raise Exit(128 + interruption.signal_number) from None


def encodings(given: list[str] | None) -> dict[Any, str]:
    """From `NAME` and `FILE=NAME`, as the Python functions take them."""
    named: dict[Any, str] = {}
    for file, _, name in (text.rpartition("=") for text in given or []):
        if named.setdefault(file or None, name) != name:
            raise JaxmtError(
                "--encoding is given twice for the same files. For one file, write --encoding FILE=NAME."
            )
    return named


def checked_output(output: Path | None, *inputs: Any) -> Path | None:
    """None is standard output."""
    from jaxmt.runs.outputs import output_file, require_apart

    path = output and output_file(output)
    require_apart(path or sys.stdout, *inputs)
    return path


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, ensure_ascii=False))


def print_scores(scores: dict[str, Any]) -> None:
    print(f"BLEU {scores['bleu']:.2f}  {scores['signature']}")
    print(f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}")
    if given := scores.get("as_given"):
        print(f"As given, BLEU {given['bleu']:.2f}  {given['signature']}")
        print(f"As given, chrF {given['chrf']:.2f}  {given['chrf_signature']}")
    print(f"Perplexity {scores['perplexity']:.2f}")
    if each := scores.get("character_perplexity"):
        print(f"Per character {each:.3f}")
    if known := scores.get("no_unk"):
        print(
            f"BLEU {known['bleu']:.2f} on the {known['sentences']} sentences without unknown words"
        )
    for key, text in (
        ("train", "this run's training data"),
        ("parent", "the training data behind train.init_from"),
    ):
        if count := scores.get(f"sources_in_{key}"):
            print(
                f"Overlap: {count} of the {scores['sentences']} pairs share a sentence with {text}"
            )
    if count := scores.get("split_lines"):
        print(f"Split into sentences: {count} of the {scores['sentences']} lines")
    if heads := scores.get("mask_heads"):
        print(f"Masked heads: {heads}")
    if weights := scores.get("weights"):
        print(f"Weights: {weights}")
