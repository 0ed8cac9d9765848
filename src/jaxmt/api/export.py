"""`jaxmt export`: a run's weights in other programs' formats."""

from jaxmt.data.tokenizing.kinds import tokenizer_file
from jaxmt.errors import JaxmtError, suggest
from jaxmt.interop.ctranslate import write_ctranslate2
from jaxmt.interop.safetensors import write_safetensors
from jaxmt.runs.outputs import output_path
from jaxmt.runs.run import Run
from jaxmt.system import storage
from jaxmt.system.storage import FilePath


def export(run: FilePath | Run, file_format: str, out: FilePath, weights: str | int = "final") -> None:
    """Writes the weights and the tokenizer into the new folder `out`."""
    writers = {"ctranslate2": write_ctranslate2, "safetensors": write_safetensors}
    run, folder = Run(run), output_path(out).resolve()
    if file_format not in writers:
        raise JaxmtError(f"Unknown format '{file_format}'. {suggest(file_format, writers)}")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise JaxmtError(f"{folder} is not empty. Give `out` (--out) a new folder.")
    with storage.staged(folder) as scratch:
        scratch.mkdir()
        writers[file_format](run, run.params(weights), scratch)
        (scratch / tokenizer_file(run.config.tokenizer)).write_bytes(run.tokenizer.data)
