"""Commands that exchange models with other programs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxmt
from jaxmt.cli import options as o

NewFolder = Annotated[Path, Option(help="A new or empty folder.")]


def import_(
    model: Annotated[
        str,
        Argument(metavar="MODEL", help="A Hugging Face name or folder, or a safetensors export."),
    ],
    out: NewFolder,
    prefix: Annotated[str, Option(help="Text to put before every source sentence.")] = "",
    revision: Annotated[
        str | None,
        Option(metavar="REF", help="A hub model's branch, commit or pull request (refs/pr/N)."),
    ] = None,
) -> None:
    """Make a run of a T5, MADLAD-400 or Marian model."""
    run = jaxmt.import_model(model, out, prefix, revision)
    print(f"{run.folder}: {run.info()['parameters']:,} parameters")


def export(
    run: o.RunFolder,
    file_format: Annotated[str, Option("--format", help="ctranslate2 or safetensors.")],
    out: NewFolder,
    weights: o.Weights = "final",
) -> None:
    """Write a run's weights and tokenizer for use elsewhere."""
    jaxmt.export(run, file_format, out, weights)
