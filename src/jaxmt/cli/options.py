"""Arguments and output that several commands share."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxmt

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A folder that `jaxmt train` wrote.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Overrides a config key.")]
Source = Annotated[Path, Option(help="Source sentences, one on each line.")]
Beam = Annotated[int | None, Option(min=1, help="1 is greedy search. By default the run's decode.beam.")]
Penalty = Annotated[float | None, Option(min=0, help="By default the run's decode.length_penalty.")]
BatchSize = Annotated[int | None, Option(min=1, help="Sentences at a time, over all devices.")]
Weights = Annotated[str, Option(help="final, best, latest, average, or a checkpoint's step.")]
Encoding = Annotated[str, Option(help="Of the input. Output is UTF-8.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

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

    jaxmt.connect(coordinator, hosts, host_id, detect)
    if not parallel.is_main_host():
        logging.getLogger("jaxmt").setLevel(logging.ERROR)
    return parallel.is_main_host()


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, ensure_ascii=False))


def print_scores(scores: dict[str, Any]) -> None:
    print(f"BLEU {scores['bleu']:.2f}  {scores['signature']}")
    print(f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}")
    print(f"Perplexity {scores['perplexity']:.2f}")
    if known := scores.get("no_unk"):
        print(f"BLEU {known['bleu']:.2f} on the {known['sentences']} sentences without unknown words")
