"""Gives the folders of an earlier study the records by which today's variants find them."""

import logging
from collections.abc import Iterable
from pathlib import Path

from jaxmt.migration.data_rules import changed_batches, changed_tokenizer
from jaxmt.migration.run_files import Json
from jaxmt.migration.study_folders import former_identity
from jaxmt.studies.identity import evaluation_key
from jaxmt.studies.variants import Variant

log = logging.getLogger(__name__)

SOURCE_OF_FORMAT_2 = "37dcb5c7213e51b1c98fb28d7459f6bc34884cd69589ad33959f235e5e3daea4"
"""This is the hash of 0.2.0's model and training code.

Once JAX has been upgraded too, traces cannot be compared, and this hash alone decides.
"""
SOURCE_LIKE_FORMAT_2 = "2a17f82e85f6db76776f9ff110ce0f8d1011e5ef184db604cf4dc547ac8b6a22"
"""This is the hash of the latest such code that computes what 0.2.0's did."""


def upgraded_records(
    stored: dict[Path, Json | None], variants: Iterable[Variant]
) -> dict[Path, Json]:
    """Return the folders' records, with new ones for what earlier releases trained.

    Args:
        stored: Each folder's variant.json, or None, since format 1 didn't write that file.
        variants: The variants whose folders are looked for.
    """
    records = {folder: record for folder, record in stored.items() if record}
    for variant in variants:
        start = variant.start
        former = former_identity(
            variant.config, variant.corpus, start.params_sha256, start.tokenizer.data
        )
        for folder, record in stored.items():
            same_variant = folder.name.endswith(former.whole)
            same_training = record["training"] == former.training if record else same_variant
            if not same_training or not _trains_as_before(variant, folder):
                continue
            upgraded = {**records.get(folder, {}), **_todays_record(variant, record)}
            if same_variant and variant.corpus.test:
                upgraded["first_key"] = _former_evaluation_key(variant)
            records[folder] = upgraded
    return records


def _former_evaluation_key(variant: Variant) -> str:
    """Return today's key for an earlier translation of the test set, which split no lines."""
    unsplit = variant.config.decode.model_copy(update={"split_sentences": "never"})
    config = variant.config.model_copy(update={"decode": unsplit})
    return evaluation_key(config, variant.corpus.eval_sets["test"])


def _todays_record(variant: Variant, record: Json | None) -> Json:
    """Convert a folder's record.

    Code that the earlier release didn't fingerprint is taken to compute what it does today. The
    tests check that it does.
    """
    computation = {name: today.model_dump() for name, today in variant.computation().items()}
    if record:
        for name, fingerprint in record["computation"].items():
            computation[name] = _with_latest_source(fingerprint)
    return {"training": variant.identity.training, "computation": computation}


def _with_latest_source(fingerprint: Json) -> Json:
    """Replace the hash of 0.2.0's source by that of the latest source that computes the same."""
    # A user's part may compute something else now, because 0.2.0 set its dropout flags.
    has_custom_code = fingerprint["own_source"] != ""
    if fingerprint["jaxmt_source"] != SOURCE_OF_FORMAT_2 or has_custom_code:
        return fingerprint
    return {**fingerprint, "jaxmt_source": SOURCE_LIKE_FORMAT_2}


def _trains_as_before(variant: Variant, folder: Path) -> bool:
    """Return whether today's rules train the variant as earlier ones did, and warn if not."""
    too_long = variant.data.counts["too_long"]
    rules = changed_batches(variant.corpus, variant.start.tokenizer, too_long)
    rules += changed_tokenizer(variant.config, variant.corpus)
    if rules:
        log.warning(
            f"Variant '{variant.name}' can't use the runs of an earlier release, "
            f"because now {'; '.join(rules)}. They are kept in {folder}."
        )
    return not rules
