"""`jaxmt import`: a model from elsewhere becomes a run."""

from pathlib import Path

from jaxmt.config import dump_config
from jaxmt.data.text import clean, has_surrogates
from jaxmt.data.tokenizing.kinds import tokenizer_file
from jaxmt.errors import JaxmtError
from jaxmt.interop import huggingface
from jaxmt.interop.checkpoint_import import Foreign
from jaxmt.interop.safetensors import read_safetensors
from jaxmt.runs.checkpoints import Checkpoints, Progress
from jaxmt.runs.manifest import Launch, Manifest, Origin, current_environment
from jaxmt.runs.outputs import CONFIG, MANIFEST, is_run, new_folder
from jaxmt.runs.run import Run
from jaxmt.system import runtime, storage
from jaxmt.system.storage import FilePath


def import_model(
    model: FilePath, out: FilePath, prefix: str = "", revision: str | None = None
) -> Run:
    """Make a run of a T5, MADLAD-400 or Marian model, or of jaxmt's own safetensors export.

    Args:
        model: A name on the Hugging Face hub, or a folder.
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
    out = new_folder(out)
    if isinstance(model, str) and huggingface.is_hub_name(model):
        folder = huggingface.download(model, revision)
        origin = Origin(name=model, revision=folder.name)
    elif revision is not None:
        raise JaxmtError(
            f"{model} is a path on this machine, and only a model on the hub has revisions. "
            "Leave out `revision` (--revision), or give the model's name on the hub."
        )
    else:
        folder = storage.local_path(model)
        origin = Origin(name=folder.resolve().name)
    _write_run(out, _read(folder, clean(prefix)), origin)
    return Run(out)


def _read(folder: Path, prefix: str) -> Foreign:
    if not folder.is_dir():
        raise JaxmtError(
            f"{folder} is not a folder. Give a model's folder, or a name such as google-t5/t5-small."
        )
    if is_run(folder):
        raise JaxmtError(f"{folder} is a run already. Use it as it is.")
    if (folder / "config.json").exists() or not (folder / CONFIG).exists():
        return huggingface.read(folder, prefix)
    found = read_safetensors(folder)
    if prefix and prefix != found.tokenizer.prefix:
        raise JaxmtError(
            "jaxmt's own export is read as it was written. Leave out `prefix` (--prefix)."
        )
    return found


def _write_run(out: Path, model: Foreign, origin: Origin) -> None:
    manifest = Manifest(
        data_sha256={},
        tokenizer_sha256=storage.bytes_sha256(model.tokenizer.data),
        pairs={},
        launches=[Launch(after_step=0, steps=0, environment=current_environment())],
        longest_source=model.longest_source,
        tags=model.tokenizer.tags,
        imported=origin,
    )
    with storage.staged(out) as scratch:
        storage.write_json(scratch / MANIFEST, manifest.model_dump())
        storage.write_bytes(scratch / tokenizer_file(model.config.tokenizer), model.tokenizer.data)
        storage.write_text(scratch / CONFIG, dump_config(model.config))
        Checkpoints(scratch / "checkpoints").save(Progress(), model.params, None)
