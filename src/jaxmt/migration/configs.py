"""Converts the config.yaml of an earlier run, whether it is opened, trained from or extended."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxmt.config import Config

_FORMER_STOP = {"stop": "exact"}
"""Formats 1 and 2 had no `decode.stop`, and their search always stopped by this rule."""


def upgraded_settings(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the settings that were read from `path`, as today's jaxmt would have written them.

    They have not been validated yet, so a value may have any type.
    """
    stored_format = _format_of_run(path)
    decode = settings.get("decode")
    if stored_format in (1, 2) and isinstance(decode, dict):
        decode = settings["decode"] = _FORMER_STOP | decode
    if stored_format != 1:
        return settings
    # Format 1 wrote `13a` whether or not anyone had chosen it.
    if isinstance(decode, dict) and decode.get("bleu_tokenizer") == "13a":
        decode["bleu_tokenizer"] = "auto"
    # It read every TSV without a header and without quoting.
    for source in _data_sources(settings):
        if source.get("tsv"):
            source.setdefault("header", False)
            source.setdefault("quoted", False)
    return settings


def with_former_decoding(config: Config) -> Config:
    """Return a user's config for an earlier run or study, set to search as that release did.

    Its stored scores then stay current whatever today's default is. A `decode.stop` that the user
    has written is kept.
    """
    if "stop" in config.decode.model_fields_set:
        return config
    return config.model_copy(update={"decode": config.decode.model_copy(update=_FORMER_STOP)})


def _format_of_run(path: Path) -> int | None:
    """Return the format of the run whose config this is, or None if it is no run's config."""
    manifest = path.with_name("manifest.json")
    if path.name != "config.yaml" or not manifest.is_file():
        return None
    # A damaged manifest is reported when the run is opened, so it isn't parsed here.
    stated = re.search(rb'"jaxmt_format": ([0-9]{1,9}),', manifest.read_bytes())
    return int(stated[1]) if stated else None


def _data_sources(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the sources of all splits. A split holds one source, or a list of them."""
    data = settings.get("data")
    if not isinstance(data, dict):
        return []
    sources = []
    for split in data.values():
        sources += split if isinstance(split, list) else [split]
    return [source for source in sources if isinstance(source, dict)]
