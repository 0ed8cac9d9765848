"""Translation datasets from TensorFlow Datasets. A prepared one is read without TensorFlow."""

import logging
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxmt.errors import JaxmtError, suggest

log = logging.getLogger(__name__)


def pairs(name: str, split: str, source: str, target: str) -> Iterator[tuple[str, str]]:
    builder = _prepared(name)
    split = _split_name(builder, split)
    if split not in builder.info.splits:
        raise JaxmtError(f"{name} has no split '{split}'. {suggest(split, builder.info.splits)}")
    for number, example in enumerate(_examples(builder, split), 1):
        texts = _by_language(example)
        for language in (source, target):
            if language not in texts and texts is example:
                raise JaxmtError(f"{name} has no language '{language}'. {suggest(language, texts)}")
        try:
            if source in texts and target in texts:
                yield texts[source].decode(), texts[target].decode()
        except (UnicodeDecodeError, AttributeError):
            raise JaxmtError(f"Example {number} of {name}, split {split}, is not UTF-8 text.") from None


def has_split(name: str, split: str) -> bool:
    builder = _prepared(name)
    return _split_name(builder, split) in builder.info.splits


def _split_name(builder: Any, split: str) -> str:
    return "validation" if split == "valid" and split not in builder.info.splits else split


def _by_language(example: dict[str, Any]) -> dict[str, Any]:
    """Looks through nesting, and through multilingual examples that list only the languages they have."""
    for feature in (example, *example.values()):
        if isinstance(feature, dict) and feature.keys() == {"language", "translation"}:
            return {code.decode(): text for code, text in zip(*map(feature.get, sorted(feature)), strict=True)}
    nested = example.get("translation")
    return nested if isinstance(nested, dict) else example


def _prepared(name: str) -> Any:
    import tensorflow_datasets as tfds
    import tensorflow_datasets.translate  # registers WMT and its kin

    if ":" in name:
        raise JaxmtError(f"'{name}' is a community dataset. Prepare it with `tfds build`, and give its plain name.")
    folder = os.environ.get("TFDS_DATA_DIR")
    try:
        builder = tfds.builder(name, data_dir=folder, try_gcs=False)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise JaxmtError(
            f"TFDS has no dataset '{name}' ({str(error).splitlines()[0].rstrip('.')}). "
            "Check the name, or set TFDS_DATA_DIR to the folder where it was prepared."
        ) from None
    if not builder.is_prepared():
        try:
            import tensorflow  # noqa: F401
        except ImportError:
            raise JaxmtError(
                f"{name} is not in {builder.data_dir}, and preparing it needs TensorFlow. Install jaxmt's "
                "extra (pip install '.[tfds-prepare]'), or set TFDS_DATA_DIR to a folder where it is prepared."
            ) from None
        log.info(f"Downloading and preparing {name} in {builder.data_dir}")
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder


def _examples(builder: Any, split: str) -> Iterator[dict[str, Any]]:
    file_format = builder.info.file_format
    if file_format is not None and file_format.value != "tfrecord":
        yield from builder.as_data_source(split)
        return
    for path in builder.info.splits[split].filepaths:
        yield from map(builder.info.features.deserialize_example_np, _tf_records(Path(path)))


def _tf_records(path: Path) -> Iterator[bytes]:
    """TFDS reads this format only through TensorFlow. A record is a length, data, and a checksum of each."""
    import google_crc32c

    def checked(size: int) -> bytes:
        data, stored = file.read(size), file.read(4)
        crc = google_crc32c.value(data)
        if stored != struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32):
            raise JaxmtError(f"{path} is damaged near byte {file.tell()}. Prepare or copy the dataset again.")
        return data

    with path.open("rb") as file:
        while file.peek(1):
            yield checked(*struct.unpack("<Q", checked(8)))
