"""A Hugging Face model, by its name or folder. Only settings, tensors and vocabularies are read, and no code."""

import logging
import re
from pathlib import Path
from typing import Any

from jaxmt.data.tokenizing.base import SPECIAL_TOKENS
from jaxmt.data.tokenizing.imported import LANGUAGE_CODE
from jaxmt.errors import JaxmtError, brief, explained, suggest
from jaxmt.interop import checkpoint_import, marian, t5
from jaxmt.interop.checkpoint_import import ADDED_TOKENS, AGAIN, Foreign, Vocabulary, optional_json
from jaxmt.interop.weight_files import PYTORCH, SAFETENSORS, require_torch
from jaxmt.system import storage

log = logging.getLogger(__name__)

ARCHITECTURES = {"t5": t5, "marian": marian}


def is_hub_name(model: str) -> bool:
    """A mistyped path is not sent anywhere, as far as one can be told from a name."""
    return (
        bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model))
        and not Path(model.split("/")[0]).exists()
    )


def download(name: str, revision: str | None = None) -> Path:
    """Fetch a model into the hub's own cache. Small files come first, in case they are refused.

    Args:
        name: The model's name on the hub.
        revision: A branch, tag, commit or pull request (`refs/pr/N`). By default, the main branch.

    Returns:
        The model's folder, which is named by its commit.

    Raises:
        JaxmtError: If the hub doesn't give the model, or jaxmt can't import it.
    """
    from huggingface_hub import snapshot_download

    at_revision = "" if revision is None else f" at revision '{revision}'"
    failure = f"'{name}' is not a folder, and could not be fetched from the Hugging Face hub"

    def fetch(revision: str | None, *patterns: str) -> Path:
        # Always with config.json, because the hub's client warns of patterns that match nothing.
        wanted = ["config.json", *patterns]
        with explained(failure + at_revision):
            path = snapshot_download(
                name,
                revision=revision,
                allow_patterns=wanted,
                ignore_patterns="*/*",
            )
        return Path(path)

    folder = fetch(revision)
    commit = folder.name  # so that all the files belong together, even if a branch moves
    architecture, settings = _architecture(folder)
    log.info(f"Fetching {name}{at_revision}")
    fetch(commit, *ADDED_TOKENS, *architecture.FILES)
    _vocabularies(folder, architecture, settings)
    fetch(commit, *SAFETENSORS.patterns)
    if not SAFETENSORS.is_in(folder):
        require_torch()
        fetch(commit, *PYTORCH.patterns)
    return folder


def read(folder: Path, prefix: str) -> Foreign:
    """Read the model that transformers saved in a folder. `prefix` goes before each source."""
    architecture, settings = _architecture(folder)
    sides = _vocabularies(folder, architecture, settings)
    _check_prefix(folder, sides[0], prefix)
    return architecture.read(folder, settings, sides, prefix)


def _vocabularies(folder: Path, architecture: Any, settings: Any) -> list[Vocabulary]:
    """Return each side's vocabulary, or raise if jaxmt can't split text as the tokenizer does."""
    for name in "config.json", "tokenizer_config.json":
        if optional_json(folder, name).get("tokenizer_class") == "ByT5Tokenizer":
            raise JaxmtError(
                "This model is ByT5, which reads bytes, and jaxmt imports only models with a "
                "SentencePiece vocabulary. For many languages, import MADLAD-400 or an opus-mt model."
            )
    sides = architecture.vocabularies(folder, settings)
    checkpoint_import.require_no_added_tokens(folder, [*SPECIAL_TOKENS, *sides[0].pieces.values()])
    return sides


def _check_prefix(folder: Path, source: Vocabulary, prefix: str) -> None:
    """Refuse a language code that the model lacks, and warn if the model expects another prefix."""
    codes = [piece for piece in source.pieces.values() if LANGUAGE_CODE.fullmatch(piece)]
    code = LANGUAGE_CODE.match(prefix)
    if code and code[0] not in codes:
        raise JaxmtError(f"This model has no language code {code[0]}. {suggest(code[0], codes)}")
    tasks = (_settings(folder).get("task_specific_params") or {}).items()
    known = [
        x["prefix"].strip() for name, x in tasks if name.startswith("translation") and "prefix" in x
    ] or codes
    if known and prefix not in known:
        log.warning(
            f"This model was trained on sources that start as in {', '.join(map(repr, known[:3]))}. "
            "To translate, begin each line with such a start, or import it with one as `prefix` (--prefix)."
        )


def _settings(folder: Path) -> dict[str, Any]:
    if not (folder / "config.json").is_file():
        raise JaxmtError(
            f"{folder} has no config.json. Give a folder that save_pretrained or `jaxmt export` wrote."
        )
    return storage.read_json(folder / "config.json", dict[str, Any], AGAIN)


def _architecture(folder: Path) -> tuple[Any, Any]:
    """Its module and its settings, which are checked as far as they can be without the weights."""
    settings = _settings(folder)
    if (name := str(settings.get("model_type"))) not in ARCHITECTURES:
        raise JaxmtError(
            f"This model's architecture is {brief(name)}. jaxmt imports {' and '.join(ARCHITECTURES)}."
        )
    if settings.get("auto_map") or settings.get("quantization_config"):
        raise JaxmtError(
            "This model is quantised, or needs code of its own. Import the plain one that it came from."
        )
    module: Any = ARCHITECTURES[name]
    theirs = module.Settings(**storage.read_json(folder / "config.json", module.Settings, AGAIN))
    module.model_settings(theirs)
    return module, theirs
