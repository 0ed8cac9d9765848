"""Reading a model's folder in whichever format it has, and writing one in a chosen format."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from jaxmt.data.tokenizing.kinds import tokenizer_file
from jaxmt.errors import JaxmtError, suggest
from jaxmt.interop import transformers_folder
from jaxmt.interop.checkpoint_import import ImportedModel
from jaxmt.interop.ctranslate import write_ctranslate2
from jaxmt.interop.safetensors import read_safetensors, write_safetensors
from jaxmt.models.base import Params
from jaxmt.runs.outputs import CONFIG, is_run
from jaxmt.runs.run import Run
from jaxmt.system import storage

_WRITERS: dict[str, Callable[[Run, Params, Path], None]] = {
    "ctranslate2": write_ctranslate2,
    "ctranslate2-int8": partial(write_ctranslate2, quantization="int8"),
    "safetensors": write_safetensors,
}


def read_folder(folder: Path, prefix: str) -> ImportedModel:
    """Read a model that transformers saved or that jaxmt exported. `prefix` goes before sources.

    Raises:
        JaxmtError: If the folder holds neither, or a model that jaxmt cannot import.
    """
    if not folder.is_dir():
        raise JaxmtError(
            f"{folder} is not a folder. "
            "Give a model's folder, or a name such as google-t5/t5-small."
        )
    if is_run(folder):
        raise JaxmtError(f"{folder} is a run already. Use it as it is.")
    is_jaxmt_export = (folder / CONFIG).exists() and not (folder / "config.json").exists()
    if not is_jaxmt_export:
        return transformers_folder.read_model(folder, prefix)

    model = read_safetensors(folder)
    if prefix and prefix != model.tokenizer.prefix:
        raise JaxmtError(
            "jaxmt's own export keeps the prefix that it was written with. "
            "Leave out `prefix` (--prefix)."
        )
    return model


def write_folder(run: Run, weights: str | int, file_format: str, folder: Path) -> None:
    """Write a run's weights and tokenizer. The folder appears whole or not at all.

    Raises:
        JaxmtError: If the format is unknown or cannot hold this model.
    """
    if file_format not in _WRITERS:
        raise JaxmtError(f"Unknown format '{file_format}'. {suggest(file_format, _WRITERS)}")
    write_weights = _WRITERS[file_format]
    params = run.params(weights)
    with storage.staged(folder) as scratch:
        scratch.mkdir()
        write_weights(run, params, scratch)
        tokenizer_path = scratch / tokenizer_file(run.config.tokenizer)
        tokenizer_path.write_bytes(run.tokenizer.data)
        # safetensors makes its file private, whereas the tokenizer's has the umask's mode.
        for path in scratch.iterdir():
            shutil.copymode(tokenizer_path, path)
