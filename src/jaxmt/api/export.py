"""`jaxmt export`: write a run's weights in another program's format."""

from jaxmt.interop.folders import write_folder
from jaxmt.runs.outputs import new_folder
from jaxmt.runs.run import Run
from jaxmt.system.paths import FilePath


def export(
    run: FilePath | Run, file_format: str, out: FilePath, weights: str | int = "final"
) -> None:
    """Write a run's weights and tokenizer in another program's format.

    Args:
        run: The run, as a folder, a URL or a `Run`.
        file_format: `safetensors`, which holds any model; `ctranslate2`; or
            `ctranslate2-int8`, whose matrices are rounded to 8 bits.
        out: A new or empty folder. It appears whole or not at all.
        weights: Which checkpoints to export, as for `translate`.

    Raises:
        JaxmtError: If the format is unknown or cannot hold this model, or `out` cannot be written.
    """
    write_folder(Run(run), weights, file_format, new_folder(out))
