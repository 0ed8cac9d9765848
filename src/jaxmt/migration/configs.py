"""Converts the config.yaml of an earlier run, whether it is opened, trained from or extended."""

from pathlib import Path
from typing import Any


def upgraded_settings(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the settings that were read from `path`, as today's jaxmt would have written them."""
    manifest = path.with_name("manifest.json")
    if (
        path.name != "config.yaml"
        or not manifest.is_file()
        or b'"jaxmt_format": 1,' not in manifest.read_bytes()
    ):
        return settings
    # Format 1 wrote `13a` whether or not anyone had chosen it.
    decode = settings.get("decode")
    if isinstance(decode, dict) and decode.get("bleu_tokenizer") == "13a":
        decode["bleu_tokenizer"] = "auto"
    # It read every TSV without a header and without quoting.
    data = settings.get("data")
    for sources in data.values() if isinstance(data, dict) else ():
        for source in sources if isinstance(sources, list) else [sources]:
            if isinstance(source, dict) and source.get("tsv"):
                source.setdefault("header", False)
                source.setdefault("quoted", False)
    return settings
