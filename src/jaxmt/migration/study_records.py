"""Gives the folders of an earlier study the records by which today's variants find them."""

import logging
from pathlib import Path

from jaxmt.config import Config
from jaxmt.migration.configs import with_former_decoding
from jaxmt.migration.data_rules import changed_batches, changed_tokenizer
from jaxmt.migration.run_files import Json
from jaxmt.migration.study_folders import former_identity
from jaxmt.studies.identity import evaluation_key
from jaxmt.studies.stored import RECORD, FolderRecord
from jaxmt.studies.variants import Variant
from jaxmt.system import storage
from jaxmt.system.fingerprint import Fingerprint, Fingerprints

log = logging.getLogger(__name__)

SOURCE_OF_FORMAT_2 = "37dcb5c7213e51b1c98fb28d7459f6bc34884cd69589ad33959f235e5e3daea4"
"""This is the hash of 0.2.0's model and training code.

Once JAX has been upgraded too, traces cannot be compared, and this hash alone decides.
"""
SOURCE_LIKE_FORMAT_2 = "b3cd6c244e6ce41242d32e567a09f0e87c7a2364e7c18f1e1726da0b9cf13d3f"
"""This is the hash of the latest such code that computes what 0.2.0's did."""


StoredRecords = dict[Path, Json | None]
"""This has each folder's variant.json, or None where it has none, as in format 1."""


def read_folder_records(runs: Path) -> StoredRecords:
    """Return the stored record of each variant's folder."""
    records: StoredRecords = {}
    for folder in sorted(path for path in runs.glob("*") if path.is_dir()):
        path = folder / RECORD
        records[folder] = storage.read_json(path, FolderRecord) if path.exists() else None
    return records


def as_formerly_decoded(stored: StoredRecords, config: Config) -> Config:
    """Return a config that searches as an earlier release did, if that release began the study."""
    for folder, record in stored.items():
        if record:
            is_former = record.get("is_migrated") or "batches" not in record["computation"]
        else:  # An ensemble's folder has no record either, but its result has a stamp.
            is_former = any("stamp" not in storage.read_json(x) for x in folder.glob("seed-*.json"))
        if is_former:
            return with_former_decoding(config)
    return config


def upgraded_records(
    stored: StoredRecords, name: str, variant: Variant
) -> dict[Path, FolderRecord]:
    """Return today's records for the folders in which earlier releases trained a variant."""
    start = variant.start
    former = former_identity(
        variant.config, variant.corpus, start.params_sha256, start.tokenizer.data
    )
    records = {}
    for folder, record in stored.items():
        same_variant = folder.name.endswith(former.whole)
        same_training = record["training"] == former.training if record else same_variant
        if not same_training or not _trains_as_before(name, variant, folder):
            continue
        has_keyless = same_variant and variant.corpus.test
        records[folder] = FolderRecord(
            training=variant.key,
            computation=_todays_computation(variant, record),
            is_migrated=True,
            first_key=_former_evaluation_key(variant) if has_keyless else None,
        )
    return records


def _former_evaluation_key(variant: Variant) -> str:
    """Return today's key for an earlier translation of the test set, which split no lines."""
    unsplit = variant.config.decode.model_copy(update={"split_sentences": "never"})
    config = variant.config.model_copy(update={"decode": unsplit})
    return evaluation_key(config, variant.corpus.eval_sets["test"])


def _todays_computation(variant: Variant, record: Json | None) -> Fingerprints:
    """Convert the fingerprints in a folder's record.

    Code that the earlier release didn't fingerprint is taken to compute what it does today. The
    tests check that it does.
    """
    computation = dict(variant.computation)
    for name, stored in record["computation"].items() if record else ():
        # Frozen weights have since left the optimizer. That changes the trace, but no weight.
        is_as_released = stored["jaxmt_source"] == SOURCE_OF_FORMAT_2
        has_same_parts = stored["own_source"] == computation[name].own_source
        is_frozen = name == "training" and variant.config.train.freeze
        if not (is_frozen and is_as_released and has_same_parts):
            computation[name] = Fingerprint(**_with_latest_source(stored))
    return computation


def _with_latest_source(fingerprint: Json) -> Json:
    """Replace the hash of 0.2.0's source by that of the latest source that computes the same."""
    # A user's part may compute something else now, because 0.2.0 set its dropout flags.
    has_custom_code = fingerprint["own_source"] != ""
    if fingerprint["jaxmt_source"] != SOURCE_OF_FORMAT_2 or has_custom_code:
        return fingerprint
    return {**fingerprint, "jaxmt_source": SOURCE_LIKE_FORMAT_2}


def _trains_as_before(name: str, variant: Variant, folder: Path) -> bool:
    """Return whether today's rules train the variant as earlier ones did, and warn if not."""
    too_long = variant.data.counts["too_long"]
    rules = changed_batches(variant.corpus, variant.start.tokenizer, too_long)
    rules += changed_tokenizer(variant.config, variant.corpus)
    if rules:
        log.warning(
            f"Variant '{name}' can't use the runs of an earlier release, "
            f"because now {'; '.join(rules)}. They are kept in {folder}."
        )
    return not rules
