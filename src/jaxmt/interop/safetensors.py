"""Exporting any model as safetensors with its settings, and reading that export back."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from jaxmt.config.checking import check
from jaxmt.config.data import TokenizerConfig
from jaxmt.config.yaml import dump_yaml, read_yaml
from jaxmt.data.tags import Tags
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.errors import JaxmtError
from jaxmt.interop.checkpoint_import import ImportedModel, Settings, imported_config
from jaxmt.interop.model_files import read_json, require_file
from jaxmt.interop.weight_files import SAFETENSORS, read_tensors
from jaxmt.interop.weight_mapping import build_params
from jaxmt.models.base import Params
from jaxmt.runs.checkpoints import named_leaves
from jaxmt.runs.outputs import CONFIG
from jaxmt.runs.run import Run
from jaxmt.system import storage

_INPUTS_FILE = "inputs.json"
_FOR_TRAINING_ONLY: Settings = {"pinned": None, "new_languages": {}, "new_characters": False}
"""These keys of `tokenizer` say how its file was made, so an export has their defaults."""
_SEPARATOR = "."
"""This joins the parts of a weight's name, as in `encoder_0.feed_forward.expand.kernel`."""


class _Inputs(BaseModel):
    """Describes the training sources, which decide what lines the model refuses or splits."""

    longest_source: int | None = None
    tags: Tags = Tags()


def write_safetensors(run: Run, params: Params, folder: Path) -> None:
    """Write these weights of a run into a folder, with the settings that are needed to use them."""
    from safetensors.numpy import save_file

    save_file(named_leaves(params, _SEPARATOR), folder / SAFETENSORS.file)
    sections = _portable_sections(run.config.model_dump(mode="json"))
    (folder / CONFIG).write_text(dump_yaml(sections), "utf-8")
    inputs = _Inputs(tags=run.manifest.tags, longest_source=run.manifest.longest_source)
    storage.write_json(folder / _INPUTS_FILE, inputs.model_dump())


def read_safetensors(folder: Path) -> ImportedModel:
    """Read a folder that `jaxmt export` wrote as safetensors.

    Raises:
        JaxmtError: If one of its files is missing or damaged.
    """
    try:
        sections = _portable_sections(read_yaml(folder / CONFIG))
        tokenizer_config = check(TokenizerConfig, sections["tokenizer"])
        tokenizer_path = require_file(folder, tokenizer_file(tokenizer_config))
        tokenizer = load_tokenizer(tokenizer_config, tokenizer_path.read_bytes())
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise JaxmtError(
            f"The {CONFIG} or tokenizer in {folder} is not as `jaxmt export` writes it. "
            "Export the model again."
        ) from None
    config = imported_config(tokenizer, sections)
    params = build_params(read_tensors(folder), config, tokenizer.size, _SEPARATOR)
    inputs = read_json(folder / _INPUTS_FILE, _Inputs)
    return ImportedModel(config, tokenizer.with_tags(inputs.tags), params, inputs.longest_source)


def _portable_sections(config: Mapping[str, Settings]) -> dict[str, Settings]:
    """Return the sections that translating needs, without private paths or checkpoints' names."""
    return {
        "tokenizer": {**config["tokenizer"], **_FOR_TRAINING_ONLY},
        "model": config["model"],
        "decode": {**config["decode"], "weights": "final"},
    }
