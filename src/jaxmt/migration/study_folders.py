"""Finds the runs of an earlier study, and converts what was stored beside them."""

from pathlib import Path
from typing import NamedTuple

from jaxmt.config import Config, flatten, registry
from jaxmt.data.corpus import Corpus
from jaxmt.data.locate_data import shared_ending
from jaxmt.data.tokenizing.base import UNKNOWN_WORD
from jaxmt.migration.run_files import Json, released_code
from jaxmt.studies.identity import search_settings
from jaxmt.system import hashing, storage

_NOT_HASHED = {
    "seed",
    "data.train",
    "data.valid",
    "data.test",
    "data.max_dropped",
    "tokenizer.pinned",
    "train.init_from",
    "train.keep",
    "decode.split_sentences",
}
_DEFAULTS_OF_FORMAT_1 = [("decode.bleu_tokenizer", "13a"), ("model.init", "bahdanau")]
_SCORES_OF_FORMAT_1 = ("bleu", "chrf", "perplexity", "no_unk_bleu")


class FormerIdentity(NamedTuple):
    """The hashes by which formats 1 and 2 knew a variant.

    Attributes:
        whole: The hash of all its settings, which ends the name of its folder.
        training: The hash of those that affect training.
    """

    whole: str
    training: str


def former_identity(
    config: Config, corpus: Corpus, params_sha256: str | None = None, tokenizer: bytes | None = None
) -> FormerIdentity:
    """Hash a variant as formats 1 and 2 did.

    Args:
        config: The variant's config.
        corpus: Its data.
        params_sha256: The hash of the weights that it starts from, if it has a parent.
        tokenizer: The content of its tokenizer's file.
    """
    resolved = config.resolved(config.train.precision)
    dumped = resolved.model_dump(mode="json", exclude_defaults=True, exclude={"data": {"tests"}})
    dumped.pop("decode", None)
    dumped |= {f"decode.{key}": value for key, value in search_settings(config.decode).items()}
    chosen = {key: value for key, value in flatten(dumped).items() if key not in _NOT_HASHED}

    tokenizer_sha256 = None
    is_custom = registry.TOKENIZER.is_custom(config.tokenizer.kind.name)
    if tokenizer and (config.tokenizer.pinned or is_custom):
        tokenizer_sha256 = hashing.bytes_sha256(tokenizer)

    def hashed(settings: Json) -> str:
        content = [1, (config.model.kind, settings), corpus.sha256, params_sha256, tokenizer_sha256]
        return hashing.json_sha256(content)[:12]

    after_training: tuple[str, ...] = ("decode.", "train.average_last")
    if not config.train.patience:  # only early stopping lets validation affect training
        after_training += ("train.select_by",)
    whole = {
        key: value for key, value in chosen.items() if (key, value) not in _DEFAULTS_OF_FORMAT_1
    }
    training = {key: value for key, value in chosen.items() if not key.startswith(after_training)}
    return FormerIdentity(hashed(whole), hashed(training))


def formerly_borrowed(
    runs: Path, config: Config, corpus: Corpus, paths: list[str]
) -> tuple[Path, str | None] | None:
    """Return the folder in which format 2 kept a variant's start, and its weights' hash.

    It found a deleted parent by the end of its path, and of several it took the latest.
    """
    settings = former_identity(config, corpus).training
    known = []
    for record in runs.glob("*/variant.json"):
        borrowed = storage.read_json(record).get("borrowed")
        if borrowed and borrowed["settings"] == settings and len(borrowed["paths"]) == len(paths):
            likeness = list(map(shared_ending, map(Path, paths), map(Path, borrowed["paths"])))
            if all(likeness):
                known.append((likeness, record.stat().st_mtime, record, borrowed["params_sha256"]))
    if not known:
        return None
    *_, record, params_sha256 = max(known)
    return record.parent, params_sha256


def upgraded_run_record(result: Json, first_key: str | None) -> Json:
    """Give each stored translation a record of its code.

    Format 1 kept one translation, of the test set. `first_key` is the key that it has today.
    """
    evaluations = {}
    for key, evaluation in result.get("evaluations", {}).items():
        if "code" not in evaluation:
            evaluation = {"code": released_code(2), "is_migrated": True, **evaluation}
        evaluations[key] = _with_no_unk(evaluation)
    if "translations" in result and first_key and first_key not in evaluations:
        evaluations[first_key] = _with_no_unk(_evaluation_of_format_1(result))
    return {**result, "evaluations": evaluations}


def _with_no_unk(evaluation: Json) -> Json:
    if "no_unk_bleu" not in evaluation:
        return evaluation
    return {**evaluation, "no_unk": {"bleu": evaluation["no_unk_bleu"]}}


def _evaluation_of_format_1(result: Json) -> Json:
    scores = {key: result[key] for key in _SCORES_OF_FORMAT_1 if key in result}
    translations = [line.replace("<unk>", UNKNOWN_WORD) for line in result["translations"]]
    code = released_code(1)
    return {**scores, "translations": translations, "code": code, "is_migrated": True}
