"""`jaxmt export`: a run's weights in other programs' formats."""

import shutil

from jaxmt.data.tokenizing.kinds import tokenizer_file
from jaxmt.errors import JaxmtError, suggest
from jaxmt.interop.ctranslate import write_ctranslate2
from jaxmt.interop.safetensors import write_safetensors
from jaxmt.runs.outputs import new_folder
from jaxmt.runs.run import Run
from jaxmt.system import storage
from jaxmt.system.storage import FilePath


def export(
    run: FilePath | Run, file_format: str, out: FilePath, weights: str | int = "final"
) -> None:
    """Write a run's weights and tokenizer in another program's format.

    Args:
        run: The run, as a folder, a URL or a `Run`.
        file_format: `ctranslate2` or `safetensors`.
        out: A new or empty folder. It appears whole or not at all.
        weights: Which checkpoints to export, as for `translate`.

    Raises:
        JaxmtError: If the format is unknown or cannot hold this model, or `out` cannot be written.
    """
    writers = {"ctranslate2": write_ctranslate2, "safetensors": write_safetensors}
    run = Run(run)
    folder = new_folder(out)
    if file_format not in writers:
        raise JaxmtError(f"Unknown format '{file_format}'. {suggest(file_format, writers)}")
    params = run.params(weights)
    with storage.staged(folder) as scratch:
        scratch.mkdir()
        writers[file_format](run, params, scratch)
        tokenizer = scratch / tokenizer_file(run.config.tokenizer)
        tokenizer.write_bytes(run.tokenizer.data)
        # safetensors makes its file private, whereas the tokenizer's has the umask's mode.
        for file in scratch.iterdir():
            shutil.copymode(tokenizer, file)
