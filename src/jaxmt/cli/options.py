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

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A folder that `jaxmt train` wrote.")]
RunFolders = Annotated[list[Path], Argument(metavar="RUN...", help="A run, or several as an ensemble.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Overrides a config key.")]
Source = Annotated[Path, Option(help="Source sentences, one on each line.")]
Beam = Annotated[int | None, Option(min=1, help="1 is greedy search. By default the run's decode.beam.")]
Penalty = Annotated[float | None, Option(min=0, help="By default the run's decode.length_penalty.")]
BatchSize = Annotated[int | None, Option(min=1, help="Sentences at a time, over all devices.")]
Weights = Annotated[str, Option(help="final, best, latest, average, or a checkpoint's step.")]
Encoding = Annotated[str, Option(help="Of the input. Output is UTF-8.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

_SAMPLING = "Sampling, in place of beam search"
Sample = Annotated[bool, Option("--sample", help="Implied by the next four.", rich_help_panel=_SAMPLING)]
Temperature = Annotated[float | None, Option(help="Below 1 is more careful. By default 1.", rich_help_panel=_SAMPLING)]
TopK = Annotated[int | None, Option(help="Draw from this many likeliest tokens.", rich_help_panel=_SAMPLING)]
TopP = Annotated[float | None, Option(help="Draw from the likeliest that sum to this.", rich_help_panel=_SAMPLING)]
Mbr = Annotated[
    int | None, Option(metavar="N", help="Of N samples, take the most like the rest.", rich_help_panel=_SAMPLING)
]
Seed = Annotated[int | None, Option(help="By default 1.", rich_help_panel=_SAMPLING)]

_HOSTS = "Several hosts"
Coordinator = Annotated[str | None, Option(metavar="ADDRESS:PORT", help="Of host 0.", rich_help_panel=_HOSTS)]
Hosts = Annotated[int | None, Option(min=1, help="The number of processes.", rich_help_panel=_HOSTS)]
HostId = Annotated[int | None, Option(min=0, help="This process, from 0.", rich_help_panel=_HOSTS)]
Detect = Annotated[
    bool, Option("--detect-cluster", help="Read the three from Slurm or the TPU.", rich_help_panel=_HOSTS)
]


def join_hosts(coordinator: str | None, hosts: int | None, host_id: int | None, detect: bool) -> bool:
    """Connects if asked to. Returns whether this is the host that prints."""
    if not detect and (coordinator, hosts, host_id) == (None, None, None):
        return True
    from jaxmt import parallel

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


def protect_inputs(output: Path | None, *inputs: Path | None) -> None:
    for path in inputs:
        if path and output and output.is_file() and path.exists() and output.samefile(path):
            raise JaxmtError(f"--output would replace the input {path}. Choose another file.")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, ensure_ascii=False))


def print_scores(scores: dict[str, Any]) -> None:
    print(f"BLEU {scores['bleu']:.2f}  {scores['signature']}")
    print(f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}")
    print(f"Perplexity {scores['perplexity']:.2f}")
    if known := scores.get("no_unk"):
        print(f"BLEU {known['bleu']:.2f} on the {known['sentences']} sentences without unknown words")
