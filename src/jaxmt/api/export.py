"""`jaxmt export`: a run's weights in other programs' formats."""

from jaxmt.data.tokenizing.kinds import tokenizer_file
from jaxmt.errors import JaxmtError, suggest
from jaxmt.interop.ctranslate import write_ctranslate2
from jaxmt.interop.safetensors import write_safetensors
from jaxmt.runs.outputs import new_folder
from jaxmt.runs.run import Run
from jaxmt.system import storage
from jaxmt.system.storage import FilePath


def export(run: FilePath | Run, file_format: str, out: FilePath, weights: str | int = "final") -> None:
    """Writes the weights and the tokenizer into the new folder `out`."""
    writers = {"ctranslate2": write_ctranslate2, "safetensors": write_safetensors}
    run, folder = Run(run), new_folder(out)
    if file_format not in writers:
        raise JaxmtError(f"Unknown format '{file_format}'. {suggest(file_format, writers)}")
    with storage.staged(folder) as scratch:
        scratch.mkdir()
        writers[file_format](run, run.params(weights), scratch)
        (scratch / tokenizer_file(run.config.tokenizer)).write_bytes(run.tokenizer.data)
