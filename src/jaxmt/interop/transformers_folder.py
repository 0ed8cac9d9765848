"""Reading a folder that transformers saved. No code from the folder is ever run."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel, JsonValue

from jaxmt.data.tokenizing.base import SPECIAL_TOKENS
from jaxmt.data.tokenizing.imported import LANGUAGE_CODE
from jaxmt.errors import JaxmtError, brief, suggest
from jaxmt.interop.added_tokens import read_added_tokens
from jaxmt.interop.checkpoint_import import ImportedModel
from jaxmt.interop.m2m_100 import M2M100Importer
from jaxmt.interop.marian import MarianImporter
from jaxmt.interop.model_files import read_json
from jaxmt.interop.t5 import MT5Config, T5Importer
from jaxmt.interop.vocabularies import Vocabularies, Vocabulary

log = logging.getLogger(__name__)


class Importer(Protocol):
    """Reads one architecture from a folder.

    It checks config.json when it is made, and reads the weights last. So a download can stop early
    for a model that will be refused.
    """

    tokenizer_files: tuple[str, ...]
    """`read_vocabularies` may need these, beside `ADDED_TOKEN_FILES`."""

    def read_vocabularies(self) -> Vocabularies:
        """Return the tokens of both sides."""

    def read_model(self, vocabularies: Vocabularies, prefix: str) -> ImportedModel:
        """Read the weights, and return the model. `prefix` goes before each source."""


_IMPORTERS: dict[str, Callable[[Path], Importer]] = {
    "t5": T5Importer,
    "mt5": partial(T5Importer, schema=MT5Config),
    "marian": MarianImporter,
    "m2m_100": M2M100Importer,
}
"""These are known by the `model_type` of config.json. NLLB's is `m2m_100`."""


class _ConfigJson(BaseModel):
    """Holds the keys of config.json that matter for every architecture."""

    model_type: JsonValue = None
    auto_map: JsonValue = None
    quantization_config: JsonValue = None
    tokenizer_class: JsonValue = None
    task_specific_params: dict[str, JsonValue] | None = None


class _TokenizerConfigJson(BaseModel):
    tokenizer_class: JsonValue = None


def read_model(folder: Path, prefix: str) -> ImportedModel:
    """Read the model in a folder. `prefix` goes before each source.

    Raises:
        JaxmtError: If the model is damaged, or jaxmt cannot compute what it does.
    """
    importer = importer_for(folder)
    vocabularies = checked_vocabularies(folder, importer)
    _check_prefix(folder, vocabularies.source, prefix)
    return importer.read_model(vocabularies, prefix)


def importer_for(folder: Path) -> Importer:
    """Return the importer for a model's architecture. This needs only its config.json.

    Raises:
        JaxmtError: If that file is missing or damaged, or describes a model that jaxmt lacks.
    """
    if not (folder / "config.json").is_file():
        raise JaxmtError(
            f"{folder} has no config.json. "
            "Give a folder that save_pretrained or `jaxmt export` wrote."
        )
    config = read_json(folder / "config.json", _ConfigJson)
    architecture = str(config.model_type)
    if architecture not in _IMPORTERS:
        supported = ", ".join(_IMPORTERS)
        raise JaxmtError(
            f"This model's architecture is {brief(architecture)}. jaxmt imports {supported}."
        )
    if config.auto_map or config.quantization_config:
        raise JaxmtError(
            "This model is quantised, or needs code of its own. "
            "Import the plain one that it came from."
        )
    return _IMPORTERS[architecture](folder)


def checked_vocabularies(folder: Path, importer: Importer) -> Vocabularies:
    """Return the vocabularies of both sides. This does not need the weights.

    Raises:
        JaxmtError: If jaxmt cannot split text as the model's tokenizer does.
    """
    config = read_json(folder / "config.json", _ConfigJson)
    tokenizer_config = read_json(folder / "tokenizer_config.json", _TokenizerConfigJson)
    if "ByT5Tokenizer" in (config.tokenizer_class, tokenizer_config.tokenizer_class):
        raise JaxmtError(
            "This model is ByT5, which reads bytes, and jaxmt imports only models with a "
            "SentencePiece vocabulary. For many languages, import NLLB, MADLAD-400 or mT5."
        )
    vocabularies = importer.read_vocabularies()

    known = {*SPECIAL_TOKENS, *vocabularies.source.pieces.values()}
    added = read_added_tokens(folder).keys() - known
    # T5's sentinels do no harm: they are read as text, and never written.
    unsupported = [token for token in added if not token.startswith("<extra_id_")]
    if unsupported:
        raise JaxmtError(
            f"Tokens such as {min(unsupported)} were added to the tokenizer, and jaxmt can't split "
            "text by them. Import a version of the model without added tokens."
        )
    return vocabularies


def _check_prefix(folder: Path, source: Vocabulary, prefix: str) -> None:
    """Refuse a language code that the model lacks, and warn if the model expects another prefix."""
    if source.languages and prefix:
        raise JaxmtError(
            "This model takes no `prefix` (--prefix). Leave it out, and name the languages when "
            "you translate, with --from and --to."
        )
    codes = [piece for piece in source.pieces.values() if LANGUAGE_CODE.fullmatch(piece)]
    code = LANGUAGE_CODE.match(prefix)
    if code and code[0] not in codes:
        raise JaxmtError(f"This model has no language code {code[0]}. {suggest(code[0], codes)}")

    expected = _translation_prefixes(folder)
    if not expected:
        expected = codes
    if expected and prefix not in expected:
        examples = ", ".join(map(repr, expected[:3]))
        remedy = "name the language with --to" if len(codes) > 1 else "begin each line like that"
        log.warning(
            f"This model was trained on sources that start as in {examples}. To translate, "
            f"{remedy}, or import it with such a start as `prefix` (--prefix)."
        )


def _translation_prefixes(folder: Path) -> list[str]:
    """Return the prefixes of the translation tasks that a T5's config.json lists."""
    config = read_json(folder / "config.json", _ConfigJson)
    tasks = config.task_specific_params or {}
    prefixes = []
    for name, task in tasks.items():
        if name.startswith("translation") and isinstance(task, dict) and "prefix" in task:
            prefixes.append(str(task["prefix"]).strip())
    return prefixes
