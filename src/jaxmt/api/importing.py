"""`jaxmt import`: make a run of a model from elsewhere."""

from jaxmt.data.text import clean, has_surrogates
from jaxmt.errors import JaxmtError
from jaxmt.interop import huggingface
from jaxmt.interop.checkpoint_import import write_run
from jaxmt.interop.folders import read_folder
from jaxmt.runs.manifest import Origin
from jaxmt.runs.outputs import new_folder
from jaxmt.runs.run import Run
from jaxmt.system import runtime
from jaxmt.system.paths import FilePath, local_path


def import_model(
    model: FilePath, out: FilePath, prefix: str = "", revision: str | None = None
) -> Run:
    """Make a run of an NLLB, M2M-100, T5, mT5, MADLAD-400 or Marian model, or of an export.

    Args:
        model: A name on the Hugging Face hub, or a folder that transformers saved or that
            `export` wrote as safetensors.
        out: A new or empty folder for the run.
        prefix: Text to put before each source, such as T5's task or a language code.
        revision: A branch, tag, commit or pull request (`refs/pr/N`) of a model on the hub. By
            default, its main branch.

    Returns:
        The run, which has one checkpoint and no data.

    Raises:
        JaxmtError: If the model can't be fetched or read, if jaxmt can't compute what it does, or
            if a revision is given with a folder.
    """
    if has_surrogates(prefix):
        raise JaxmtError("The prefix is not UTF-8 text. Set your terminal's encoding to UTF-8.")
    runtime.configure()
    run_folder = new_folder(out)
    if isinstance(model, str) and huggingface.is_hub_name(model):
        model_folder = huggingface.download(model, revision)
        origin = Origin(name=model, revision=model_folder.name)
    elif revision is not None:
        raise JaxmtError(
            f"{model} is a path on this machine, and only a model on the hub has revisions. "
            "Leave out `revision` (--revision), or give the model's name on the hub."
        )
    else:
        model_folder = local_path(model)
        origin = Origin(name=model_folder.resolve().name)
    imported = read_folder(model_folder, clean(prefix))
    write_run(run_folder, imported, origin)
    return Run(run_folder)
