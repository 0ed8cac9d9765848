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
"""The hash of 0.2.0's model and training code, which decides alone once JAX has been upgraded too."""
SOURCE_LIKE_FORMAT_2 = "0eb669f18a97a4466504ebfb2b9d55ab6b94b61a52dd9cd17f68b38ba90cb35d"
"""The hash of the last such code that computes what 0.2.0's did."""


def upgraded_records(
    stored: dict[Path, Json | None], variants: Iterable[Variant]
) -> dict[Path, Json]:
    """Return the record of each folder that has one, or that an earlier release trained for one of these variants.

    `stored` has each folder's variant.json, which format 1 didn't write.
    """
    records = {folder: record for folder, record in stored.items() if record}
    for variant in variants:
        start = variant.start
        whole, training = former_identity(
            variant.config, variant.corpus, start.params_sha256, start.tokenizer.data
        )
        for folder, record in stored.items():
            is_its_own = folder.name.endswith(whole)
            is_its_training = record["training"] == training if record else is_its_own
            if is_its_training and _trains_as_before(variant, folder):
                upgraded = {**records.get(folder, {}), **_todays_record(variant, record)}
                if is_its_own and variant.corpus.test:
                    unsplit = variant.config.decode.model_copy(update={"split_sentences": "never"})
                    config = variant.config.model_copy(update={"decode": unsplit})
                    upgraded["first_key"] = evaluation_key(config, variant.corpus.held["test"])
                records[folder] = upgraded
    return records


def _todays_record(variant: Variant, record: Json | None) -> Json:
    """What the earlier release didn't fingerprint is taken to be as it is today, which the tests check."""
    today = {name: each.model_dump() for name, each in variant.computation().items()}
    recorded = record["computation"] if record else {}
    computation = today | {name: _with_latest_source(each) for name, each in recorded.items()}
    return {"training": variant.identity.training, "computation": computation}


def _with_latest_source(fingerprint: Json) -> Json:
    if fingerprint["jaxmt_source"] != SOURCE_OF_FORMAT_2:
        return fingerprint
    return {**fingerprint, "jaxmt_source": SOURCE_LIKE_FORMAT_2}


def _trains_as_before(variant: Variant, folder: Path) -> bool:
    rules = changed_batches(
        variant.corpus, variant.start.tokenizer, variant.data.counts["too_long"]
    )
    rules += changed_tokenizer(variant.config, variant.corpus)
    if rules:
        log.warning(
            f"Variant '{variant.name}' can't use the runs of an earlier release, because now {'; '.join(rules)}. "
            f"They are kept in {folder}."
        )
    return not rules
