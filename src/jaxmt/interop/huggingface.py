"""A Hugging Face model, by its name or folder. Only settings, tensors and vocabularies are read, and no code."""

import logging
import re
from pathlib import Path
from typing import Any

from jaxmt.errors import JaxmtError, brief
from jaxmt.interop import marian, t5
from jaxmt.interop.foreign import AGAIN, INDEX, Foreign
from jaxmt.system import storage

log = logging.getLogger(__name__)

ARCHITECTURES = {"t5": t5, "marian": marian}


def is_hub_name(model: str) -> bool:
    """A mistyped path is not sent anywhere, as far as one can be told from a name."""
    return bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model)) and not Path(model.split("/")[0]).exists()


def download(name: str) -> Path:
    """Into the hub's own cache, in a folder named by the commit. The settings come first, in case they are refused."""
    from huggingface_hub import snapshot_download

    def fetch(*patterns: str, revision: str | None = None) -> Path:
        try:
            return Path(snapshot_download(name, revision=revision, allow_patterns=[*patterns], ignore_patterns="*/*"))
        except Exception as error:  # its own, and those of whichever HTTP client it uses
            raise JaxmtError(
                f"'{name}' is not a folder, and could not be fetched from the Hugging Face hub "
                f"({type(error).__name__}). Check the name and the network, or download it and give its folder."
            ) from error

    folder = fetch("config.json")
    files = _architecture(_settings(folder)).FILES
    log.info(f"Fetching {name}")
    return fetch("model*.safetensors", INDEX, *files, revision=folder.name)


def read(folder: Path, prefix: str) -> Foreign:
    settings = _settings(folder)
    found = _architecture(settings).read(folder, prefix)
    tasks = (settings.get("task_specific_params") or {}).items()
    known = [repr(task["prefix"]) for name, task in tasks if name.startswith("translation") and "prefix" in task]
    codes = [piece for piece in found.tokenizer.vocabulary("source") if re.fullmatch(r">>\S+<<", piece)]
    if not prefix and (known or codes):
        log.warning(
            f"This model has to be told what to write, by a start such as {', '.join((known or codes)[:3])}. "
            "Begin each line with one, or import it with `prefix` (--prefix)."
        )
    return found


def _settings(folder: Path) -> dict[str, Any]:
    if not (folder / "config.json").is_file():
        raise JaxmtError(f"{folder} has no config.json. Give a folder that save_pretrained or `jaxmt export` wrote.")
    return storage.read_json(folder / "config.json", dict[str, Any], AGAIN)


def _architecture(settings: dict[str, Any]) -> Any:
    if (name := str(settings.get("model_type"))) not in ARCHITECTURES:
        raise JaxmtError(f"This model's architecture is {brief(name)}. jaxmt imports {' and '.join(ARCHITECTURES)}.")
    if settings.get("auto_map") or settings.get("quantization_config"):
        raise JaxmtError("This model is quantised, or needs code of its own. Import the plain one that it came from.")
    return ARCHITECTURES[name]
