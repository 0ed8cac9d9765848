"""Converts the manifest, the scores and the optimizer state of an earlier run."""

from collections.abc import Collection, Mapping
from typing import Any

from jaxmt.assembly.fingerprints import Fingerprint
from jaxmt.config import Config
from jaxmt.data.tags import Tags

RUN_FORMAT = 3

SEARCH_OF_FORMAT = {
    1: "0.1.0",
    2: "604e4fac4260ffb216598bbab56867997aaa8e1b9f75a9f49b5f51ba91d83521",
}
"""Each release's search code, as `translation_code` hashes it. Format 1's lay in other files."""
LIKE_FORMAT_2 = "2cc7f37623d0d4649bca8af37bbb11c1c2b6bd20d0d5d2e3ee0bcc61e7a1fcbb"
"""The hash of the last code around search that gives an unsplit line the same scores as 0.2.0's did.

That doesn't hold for an imported tokenizer, whose punctuation 0.2.0 left as it was.
"""

Json = dict[str, Any]


def released_code(file_format: int, config: Config) -> Json:
    """Return the record of the code behind a translation, which these formats didn't keep."""
    around_search = "0.2.0" if config.tokenizer.kind.name == "imported" else LIKE_FORMAT_2
    hashes = {"search": SEARCH_OF_FORMAT[file_format], "around_search": around_search}
    return {name: Fingerprint.of_hash(sha256).model_dump() for name, sha256 in hashes.items()}


def upgraded_manifest(manifest: Json, config: Config) -> Json:
    """Fill in what an earlier manifest lacks, and note which format it had."""
    stored_format = manifest["jaxmt_format"]
    if stored_format >= RUN_FORMAT:
        return manifest
    if not manifest.get("imported"):  # format 2 left these empty in a run that format 1 had begun
        stated = {key: value for key, value in manifest.items() if value is not None}
        manifest = _unstated_in_format_1(config) | stated
    conditions = config.train.model_dump(include={"log_every", "rematerialize"})
    return {
        **manifest,
        "jaxmt_format": RUN_FORMAT,
        "migration": {"from_format": stored_format},
        "launches": [{**launch, **conditions} for launch in manifest["launches"]],
        "validation": {**manifest.get("validation", {}), "split_sentences": "never"},
        "tags": _tags(config).model_dump(),
    }


def _unstated_in_format_1(config: Config) -> Json:
    validation = config.decode.model_dump()
    if validation["bleu_tokenizer"] == "auto":
        validation["bleu_tokenizer"] = "13a"
    # A user's model got the learning rate of width 512.
    width = getattr(config.model, "width", 512)
    return {"validation": validation, "longest_source": config.data.max_length, "width": width}


def _tags(config: Config) -> Tags:
    """Return the run's tags. It could be validated or tested without them, and that must go on working."""
    tags = Tags.of(config.data)
    all_are_known = all(
        source.tag in tags.known for sources in config.data.splits.values() for source in sources
    )
    return Tags(known=tags.known, required=tags.required and all_are_known)


def upgraded_made_with(scores: Mapping[str, Any], config: Config) -> Json:
    """Return the whole record of how a test set was translated."""
    made_with = scores.get("made_with")
    if made_with and "code" in made_with:
        return made_with
    stored_format = 2 if made_with else 1
    if not made_with:
        decode = config.decode.model_dump(exclude={"weights", "mask_heads", "coverage_penalty"})
        decode["bleu_tokenizer"] = scores["signature"].partition("tok:")[2].partition("|")[0]
        made_with = {"decode": decode}
    decode = {**made_with["decode"], "split_sentences": "never"}
    return {**made_with, "decode": decode, "code": released_code(stored_format, config)}


def upgraded_optimizer(leaves: Json, wanted: Collection[str]) -> Json:
    """Rename the leaves of format 1, which held the optimizer one level higher in its chain."""
    if leaves.keys() == set(wanted):
        return leaves
    return {name.replace("1:", "1:0:", 1): leaf for name, leaf in leaves.items()}
