"""Converts the config.yaml of an earlier run, whether it is opened, trained from or extended."""

from pathlib import Path
from typing import Any


def upgraded_settings(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the settings that were read from `path`, as today's jaxmt would have written them.

    They have not been validated yet, so a value may have any type.
    """
    if not _is_config_of_format_1(path):
        return settings
    # Format 1 wrote `13a` whether or not anyone had chosen it.
    decode = settings.get("decode")
    if isinstance(decode, dict) and decode.get("bleu_tokenizer") == "13a":
        decode["bleu_tokenizer"] = "auto"
    # It read every TSV without a header and without quoting.
    for source in _data_sources(settings):
        if source.get("tsv"):
            source.setdefault("header", False)
            source.setdefault("quoted", False)
    return settings


def _is_config_of_format_1(path: Path) -> bool:
    manifest = path.with_name("manifest.json")
    if path.name != "config.yaml" or not manifest.is_file():
        return False
    return b'"jaxmt_format": 1,' in manifest.read_bytes()


def _data_sources(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the sources of all splits. A split holds one source, or a list of them."""
    data = settings.get("data")
    if not isinstance(data, dict):
        return []
    sources = []
    for split in data.values():
        sources += split if isinstance(split, list) else [split]
    return [source for source in sources if isinstance(source, dict)]
