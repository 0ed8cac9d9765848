"""Converts the manifest, the scores and the optimizer state of an earlier run."""

from collections.abc import Collection, Mapping
from typing import Any

from jaxmt.config import Config
from jaxmt.config.schema import DECODE_WHEN_UNRECORDED
from jaxmt.data.tags import Tags
from jaxmt.system.fingerprint import Fingerprint

RUN_FORMAT = 3

RELEASE_OF_FORMAT = {1: "0.1.0", 2: "0.2.0"}

Json = dict[str, Any]
"""A stored JSON object has this type. Its keys depend on the format that wrote it."""


def released_code(file_format: int) -> Json:
    """Return the record of the code behind a translation, which earlier formats didn't keep.

    Search has been rewritten since those releases, so a version stands in for each hash.
    """
    release = Fingerprint.of_hash(RELEASE_OF_FORMAT[file_format]).model_dump()
    return {"search": release, "around_search": release}


def upgraded_manifest(manifest: Json, config: Config) -> Json:
    """Fill in what an earlier manifest lacks, and note which format it had."""
    stored_format = manifest["jaxmt_format"]
    if stored_format >= RUN_FORMAT:
        return manifest
    if not manifest.get("imported"):
        # Format 2 stored None for these keys in a run that format 1 had begun.
        stated = {key: value for key, value in manifest.items() if value is not None}
        manifest = _missing_in_format_1(config) | stated
    conditions = config.train.model_dump(include={"log_every", "rematerialize"})
    validation = DECODE_WHEN_UNRECORDED | manifest.get("validation", {})
    return {
        **manifest,
        "jaxmt_format": RUN_FORMAT,
        "migration": {"from_format": stored_format},
        "launches": [{**launch, **conditions} for launch in manifest["launches"]],
        "validation": {**validation, "split_sentences": "never"},
        "tags": _tags(config).model_dump(),
    }


def _missing_in_format_1(config: Config) -> Json:
    """Return the keys that a manifest of format 1 lacks, with the values that it worked by."""
    validation = config.decode.model_dump()
    if validation["bleu_tokenizer"] == "auto":
        validation["bleu_tokenizer"] = "13a"
    # A custom model got the learning rate of width 512.
    width = getattr(config.model, "width", 512)
    return {"validation": validation, "longest_source": config.data.max_length, "width": width}


def _tags(config: Config) -> Tags:
    """Return the run's tags. They are optional if it was validated or tested without them."""
    tags = Tags.of(config.data)
    used_tags: set[str | None] = set()
    for sources in config.data.splits.values():
        used_tags.update(source.tag for source in sources)
    return Tags(known=tags.known, required=tags.required and used_tags.issubset(tags.known))


def upgraded_made_with(scores: Mapping[str, Any], config: Config) -> Json:
    """Return the whole record of how a test set was translated.

    Format 2's record lacks the code, and format 1 kept no record.
    """
    made_with = scores.get("made_with")
    if made_with and "code" in made_with:
        return made_with
    stored_format = 2 if made_with else 1
    if not made_with:
        decode = config.decode.model_dump(exclude={"weights", *DECODE_WHEN_UNRECORDED})
        decode["bleu_tokenizer"] = _tokenizer_in(scores["signature"])
        made_with = {"decode": decode}
    decode = {**made_with["decode"], "split_sentences": "never"}
    return {**made_with, "decode": decode, "code": released_code(stored_format)}


def _tokenizer_in(signature: str) -> str:
    """Return the tokenizer that a sacreBLEU signature names, as in "...|tok:13a|..."."""
    _, _, rest = signature.partition("tok:")
    tokenizer, _, _ = rest.partition("|")
    return tokenizer


def upgraded_optimizer(leaves: Json, wanted: Collection[str]) -> Json:
    """Return the leaves of an optimizer's state as they are stored today, if they can be.

    Format 1 held the optimizer one level higher in its chain. Released formats kept state for
    frozen weights, which is left out.
    """
    if not leaves.keys() >= set(wanted):
        leaves = {name.replace("1:", "1:0:", 1): leaf for name, leaf in leaves.items()}
    return {name: leaf for name, leaf in leaves.items() if name in wanted}
