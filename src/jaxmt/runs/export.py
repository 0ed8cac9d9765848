"""`jaxmt export`: a run's weights in other programs' formats."""

from pathlib import Path

from jaxmt import storage
from jaxmt.config import dump_config
from jaxmt.data.tokenizer import tokenizer_file
from jaxmt.errors import JaxmtError, suggest
from jaxmt.models.base import Params
from jaxmt.runs.checkpoints import named_leaves
from jaxmt.runs.ctranslate import write_ctranslate2
from jaxmt.runs.outputs import output_path
from jaxmt.runs.run import Run
from jaxmt.storage import FilePath


def export(run: FilePath | Run, file_format: str, out: FilePath, weights: str | int = "final") -> None:
    """Writes the weights and the tokenizer into the new folder `out`."""
    writers = {"ctranslate2": write_ctranslate2, "safetensors": _write_safetensors}
    run, folder = Run(run), output_path(out).resolve()
    if file_format not in writers:
        raise JaxmtError(f"Unknown format '{file_format}'. {suggest(file_format, writers)}")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise JaxmtError(f"{folder} is not empty. Give --out a new folder.")
    with storage.staged(folder) as scratch:
        scratch.mkdir()
        writers[file_format](run, run.params(weights), scratch)
        (scratch / tokenizer_file(run.config.tokenizer)).write_bytes(run.tokenizer.data)


def _write_safetensors(run: Run, params: Params, folder: Path) -> None:
    from safetensors.numpy import save_file

    save_file(named_leaves(params, "."), folder / "model.safetensors")
    # Without the data section: its paths are nobody else's business.
    (folder / "config.yaml").write_text(dump_config(run.config, only=("tokenizer", "model", "decode")), "utf-8")
