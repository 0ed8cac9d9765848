"""The arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from jaxmt.errors import JaxmtError
from jaxmt.system.paths import FilePath


def option(metavar: str, help_text: str, minimum: float | None = None) -> Any:
    """Return an option that takes a value, which the help calls `metavar`.

    The option's name comes from the parameter that it annotates.
    """
    return Option(metavar=metavar, help=help_text, min=minimum)


def parse_encodings(values: list[str] | None) -> dict[FilePath | None, str]:
    """Return the encoding of each file from `--encoding FILE=NAME`, and under None the default."""
    encodings: dict[FilePath | None, str] = {}
    for value in values or []:
        file, _, name = value.rpartition("=")
        key = file if file else None
        if encodings.get(key, name) != name:
            raise JaxmtError(
                "--encoding is given twice for the same files. "
                "For one file, write --encoding FILE=NAME."
            )
        encodings[key] = name
    return encodings


# Runs, configs and files
RunFolder = Annotated[
    str, Argument(metavar="RUN", help="A folder or URL that `train` or `import` wrote.")
]
RunFolders = Annotated[list[str], Argument(metavar="RUN", help="A run, or several as an ensemble.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a config key.")
]
Weights = Annotated[
    str,
    option(
        "NAME",
        "final, best, best-METRIC, latest, a checkpoint's step, or an average: last-3 or 80,120.",
    ),
]
Source = Annotated[Path, option("FILE", "Source sentences, one on each line.")]
Target = Annotated[Path, option("FILE", "The translations of the source sentences.")]
References = Annotated[
    list[Path],
    Option("--reference", metavar="FILE", help="Correct translations. Repeat it for several."),
]
OptionalReferences = Annotated[
    list[Path] | None,
    Option("--reference", metavar="FILE", help="Correct translations. By default the runs' own."),
]
To = Annotated[
    str | None, option("LANGUAGE", "The target language, for a model that writes several.")
]
From = Annotated[
    str | None,
    Option("--from", metavar="LANGUAGE", help="The source language, for a model that needs it."),
]
Metrics = Annotated[
    list[str] | None,
    Option(
        "--metric",
        metavar="NAME",
        help="bleu, chrf, chrf++, ter, exact_match or a registered name. Repeat it for several.",
    ),
]
Encoding = Annotated[
    list[str] | None,
    option(
        "[FILE=]NAME",
        "The encoding of all input, or of one file. By default UTF-8. Output is always UTF-8.",
    ),
]
Tokenize = Annotated[
    str | None,
    option("NAME", "One of sacreBLEU's tokenizers. By default one that suits the references."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

# Search
Beam = Annotated[
    int | None,
    option("N", "The beam size; 1 is greedy search. By default the run's decode.beam.", minimum=1),
]
LengthPenalty = Annotated[
    float | None, option("X", "GNMT's α. By default the run's decode.length_penalty.", minimum=0)
]
CoveragePenalty = Annotated[
    float | None, option("X", "GNMT's β. By default the run's decode.coverage_penalty.", minimum=0)
]
Stop = Annotated[
    str | None, option("exact|early", "When beam search ends. By default the run's decode.stop.")
]
Precision = Annotated[
    str | None,
    option("float32|bfloat16", "That of search. By default the run's decode.precision."),
]
BatchSize = Annotated[int | None, option("N", "Sentences at a time, over all devices.", minimum=1)]
MaskHeads = Annotated[
    str | None,
    option(
        "KIND:LAYER:HEAD,...", "Heads to switch off, counted from 1, as in cross:2:1,encoder:1:3."
    ),
]
SplitSentences = Annotated[
    str | None,
    option(
        "auto|always|never",
        "Translate a line's sentences one by one. By default the run's decode.split_sentences.",
    ),
]

# Sampling
Sample = Annotated[
    bool,
    Option("--sample", help="Sample, in place of beam search. The next five options imply it."),
]
Temperature = Annotated[
    float | None, option("X", "Sample at this temperature; below 1 is less random. By default 1.")
]
TopK = Annotated[int | None, option("N", "Sample from this many likeliest tokens.")]
TopP = Annotated[
    float | None, option("X", "Sample from the likeliest tokens whose probabilities sum to this.")
]
Epsilon = Annotated[
    float | None, option("X", "Sample no token with a lower probability. With --mbr alone, 0.05.")
]
Mbr = Annotated[
    int | None, option("N", "Draw N samples, and take the one most like the rest (MBR decoding).")
]
Seed = Annotated[int | None, option("N", "The seed for sampling. By default 1.")]

# Several hosts
Coordinator = Annotated[
    str | None, option("ADDRESS:PORT", "With several hosts: the address of host 0.")
]
Hosts = Annotated[
    int | None, option("N", "With several hosts: the number of processes.", minimum=1)
]
HostId = Annotated[
    int | None, option("N", "With several hosts: this process's number, from 0.", minimum=0)
]
DetectCluster = Annotated[
    bool,
    Option(
        "--detect-cluster", help="Read --coordinator, --hosts and --host-id from Slurm or the TPU."
    ),
]


@dataclass(kw_only=True)
class _Search:
    """Lists the options of every command that searches, each named as in `Translator.search`."""

    to: To = None
    from_: From = None
    beam: Beam = None
    batch_size: BatchSize = None
    length_penalty: LengthPenalty = None
    coverage_penalty: CoveragePenalty = None
    stop: Stop = None
    precision: Precision = None
    split_sentences: SplitSentences = None
    mask_heads: MaskHeads = None
    sample: Sample = False
    temperature: Temperature = None
    top_k: TopK = None
    top_p: TopP = None
    epsilon: Epsilon = None
    mbr: Mbr = None
    seed: Seed = None


def with_search_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the options of search in place of a command's last parameter, `**search`."""
    *own, _ = inspect.signature(command, eval_str=True).parameters.values()
    shared = inspect.signature(_Search).parameters.values()
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return command
