"""Finds the runs of an earlier study, and converts what was stored beside them."""

from typing import Any

from jaxmt.config import Config, flatten, registry
from jaxmt.data.corpus import Corpus
from jaxmt.data.tokenizing.base import UNKNOWN_WORD
from jaxmt.errors import Diverged
from jaxmt.migration.run_files import Json, released_code
from jaxmt.system import storage

_NOT_COMPARED = {
    *("seed", "train.init_from", "train.keep", "tokenizer.pinned", "data.max_dropped"),
    *("data.train", "data.valid", "data.test", "decode.split_sentences"),
}
_DEFAULTS_OF_FORMAT_1 = [("decode.bleu_tokenizer", "13a"), ("model.init", "bahdanau")]


def former_identity(
    config: Config, corpus: Corpus, params_sha256: str | None = None, tokenizer: bytes | None = None
) -> tuple[str, str]:
    """Return the hashes by which formats 1 and 2 knew a whole variant, and its training alone."""
    settled = config.settled(config.train.precision)
    chosen = flatten(
        settled.model_dump(mode="json", exclude_defaults=True, exclude={"data": {"tests"}})
    )
    chosen = {key: value for key, value in chosen.items() if key not in _NOT_COMPARED}
    is_given = config.tokenizer.pinned or registry.TOKENIZER.is_custom(config.tokenizer.kind.name)
    tokenizer_sha256 = storage.bytes_sha256(tokenizer) if tokenizer and is_given else None

    def hashed(settings: dict[str, Any]) -> str:
        content = [1, (config.model.kind, settings), corpus.sha256, params_sha256, tokenizer_sha256]
        return storage.json_sha256(content)[:12]

    afterwards = (
        "decode.",
        "train.average_last",
        *(() if config.train.patience else ["train.select_by"]),
    )
    whole = {
        key: value for key, value in chosen.items() if (key, value) not in _DEFAULTS_OF_FORMAT_1
    }
    training = {key: value for key, value in chosen.items() if not key.startswith(afterwards)}
    return hashed(whole), hashed(training)


def upgraded_job_result(result: Json, config: Config, first_key: str | None) -> Json:
    """Give each stored translation a record of its code.

    Format 1 kept one translation, of the test set. `first_key` is the key that it has today.
    """
    evaluations = {
        key: {"code": released_code(2, config), "is_migrated": True, **evaluation}
        if "code" not in evaluation
        else evaluation
        for key, evaluation in result.get("evaluations", {}).items()
    }
    if "translations" in result and first_key and first_key not in evaluations:
        evaluations[first_key] = {
            **{
                key: result[key]
                for key in ("bleu", "chrf", "perplexity", "no_unk_bleu")
                if key in result
            },
            "translations": [
                line.replace("<unk>", UNKNOWN_WORD) for line in result["translations"]
            ],
            "code": released_code(1, config),
            "is_migrated": True,
        }
    return {**result, "evaluations": evaluations}


def upgraded_error(message: str) -> str:
    """Mark the message of a job that met a non-finite value, which these formats stored like any other."""
    is_unmarked = " is non-finite (" in message and not message.startswith(Diverged.MARK)
    return Diverged.MARK + message if is_unmarked else message
