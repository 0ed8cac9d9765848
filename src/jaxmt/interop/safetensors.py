"""Any model's weights as one safetensors file, with its settings and tokenizer; and back."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from jaxmt.config.checking import check
from jaxmt.config.data import TokenizerConfig
from jaxmt.config.yaml import dump_yaml, read_yaml
from jaxmt.data.tags import Tags
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.errors import JaxmtError
from jaxmt.interop import checkpoint_import
from jaxmt.interop.weight_files import SAFETENSORS, read_tensors
from jaxmt.models.base import Params
from jaxmt.runs.checkpoints import named_leaves
from jaxmt.runs.outputs import CONFIG
from jaxmt.runs.run import Run
from jaxmt.system import storage

INPUTS = "inputs.json"


class _Inputs(BaseModel):
    """What the model's training sources were like, which decides the lines that it refuses or splits."""

    tags: Tags = Tags()
    longest_source: int | None = None


def write_safetensors(run: Run, params: Params, folder: Path) -> None:
    from safetensors.numpy import save_file

    save_file(named_leaves(params, "."), folder / SAFETENSORS.file)
    (folder / CONFIG).write_text(
        dump_yaml(_standing_alone(run.config.model_dump(mode="json"))), "utf-8"
    )
    storage.write_json(folder / INPUTS, run.manifest.model_dump(include=set(_Inputs.model_fields)))


def read_safetensors(folder: Path) -> checkpoint_import.Foreign:
    try:
        settings = _standing_alone(read_yaml(folder / CONFIG))
        kind = check(TokenizerConfig, settings["tokenizer"])
        tokenizer = load_tokenizer(
            kind, checkpoint_import.required(folder, tokenizer_file(kind)).read_bytes()
        )
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise JaxmtError(
            f"The {CONFIG} or tokenizer in {folder} is not as `jaxmt export` writes it."
        ) from None
    config = checkpoint_import.config_of(tokenizer, **settings)
    params = checkpoint_import.as_params(config, tokenizer.size, read_tensors(folder), ".")
    inputs = (
        _Inputs(**storage.read_json(folder / INPUTS, _Inputs))
        if (folder / INPUTS).exists()
        else _Inputs()
    )
    return checkpoint_import.Foreign(
        config, tokenizer.with_tags(inputs.tags), params, inputs.longest_source
    )


def _standing_alone(settings: dict[str, Any]) -> dict[str, Any]:
    """Without paths, which are nobody else's business, and without the names of checkpoints."""
    return {
        "tokenizer": {**settings["tokenizer"], "pinned": None},
        "model": settings["model"],
        "decode": {**settings["decode"], "weights": "final"},
    }
