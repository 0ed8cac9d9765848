"""Commands that exchange models with other programs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxmt
from jaxmt.cli import options
from jaxmt.cli.options import option

NewFolder = Annotated[Path, option("FOLDER", "A new or empty folder.")]


def import_(
    model: Annotated[
        str,
        Argument(metavar="MODEL", help="A Hugging Face name or folder, or a safetensors export."),
    ],
    out: NewFolder,
    prefix: Annotated[str, option("TEXT", "Text to put before every source sentence.")] = "",
    revision: Annotated[
        str | None, option("REF", "A hub model's branch, commit or pull request (refs/pr/N).")
    ] = None,
) -> None:
    """Make a run from an NLLB, M2M-100, T5, mT5, MADLAD-400 or Marian model."""
    run = jaxmt.import_model(model, out, prefix, revision)
    print(f"{run.folder}: {run.info()['parameters']:,} parameters")


def export(
    run: options.RunFolder,
    file_format: Annotated[
        str,
        Option("--format", metavar="NAME", help="ctranslate2, ctranslate2-int8 or safetensors."),
    ],
    out: NewFolder,
    weights: options.Weights = "final",
) -> None:
    """Write a run's weights and tokenizer for use elsewhere."""
    jaxmt.export(run, file_format, out, weights)
