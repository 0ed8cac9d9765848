"""Translation datasets from TensorFlow Datasets. A prepared one is read without TensorFlow."""

import logging
import os
import struct
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jaxmt.errors import JaxmtError, explained, suggest
from jaxmt.system import storage
from jaxmt.system.locks import locked

log = logging.getLogger(__name__)

RECORDS_AT_ONCE = 4096


def pairs(name: str, split: str, source: str, target: str) -> Iterator[tuple[str, str]]:
    builder, split = _with_split(name, split)
    from tensorflow_datasets.proto import tf_example_pb2

    with explained(f"TFDS could not read {name}"):
        # TFDS's own decoding takes five times as long as parsing the record.
        for number, record in enumerate(_records(builder, split), 1):
            features = tf_example_pb2.Example.FromString(record).features.feature
            if number == 1:
                keys, is_multilingual = _keys(name, list(features), source, target)
            first, second = features[keys[0]].bytes_list.value, features[keys[1]].bytes_list.value
            if is_multilingual:  # it lists the languages that it has, and their texts
                texts = dict(zip(first, second, strict=True))
                if source.encode() not in texts or target.encode() not in texts:
                    continue
                first, second = [texts[source.encode()]], [texts[target.encode()]]
            try:
                yield first[0].decode(), second[0].decode()
            except (UnicodeDecodeError, IndexError):
                raise JaxmtError(
                    f"Example {number} of {name}, split {split}, is not UTF-8 text."
                ) from None


def _keys(name: str, features: list[str], source: str, target: str) -> tuple[list[str], bool]:
    """The two features to read, at whatever depth of nesting."""
    by_name = {key.rpartition("/")[2]: key for key in sorted(features, key=len, reverse=True)}
    if "language" in by_name and "translation" in by_name:
        return [by_name["language"], by_name["translation"]], True
    for language in source, target:
        if language not in by_name:
            raise JaxmtError(f"{name} has no language '{language}'. {suggest(language, by_name)}")
    return [by_name[source], by_name[target]], False


def has_split(name: str, split: str) -> bool:
    builder = _prepared(name)
    return _split_name(builder, split) in builder.info.splits


def shards(name: str, split: str) -> list[Any]:
    """TFDS's own paths, which may be in a bucket."""
    builder, split = _with_split(name, split)
    return builder.info.splits[split].filepaths


def _with_split(name: str, split: str) -> tuple[Any, str]:
    builder = _prepared(name)
    if (split := _split_name(builder, split)) not in builder.info.splits:
        raise JaxmtError(f"{name} has no split '{split}'. {suggest(split, builder.info.splits)}")
    return builder, split


def _split_name(builder: Any, split: str) -> str:
    return "validation" if split == "valid" and split not in builder.info.splits else split


def _builder(name: str) -> Any:
    import tensorflow_datasets as tfds
    import tensorflow_datasets.translate  # registers WMT and its kin

    if ":" in name:
        raise JaxmtError(
            f"'{name}' is a community dataset. Prepare it with `tfds build`, and give its plain name."
        )
    with explained(f"TFDS could not open {name}"):
        try:
            return tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"), try_gcs=False)
        except (tfds.core.DatasetNotFoundError, ValueError) as error:
            raise JaxmtError(
                f"TFDS has no dataset '{name}' ({str(error).splitlines()[0].rstrip('.')}). "
                "Check the name, or set TFDS_DATA_DIR to the folder where it was prepared."
            ) from None


def _prepared(name: str) -> Any:
    from tensorflow_datasets import download

    if (builder := _builder(name)).is_prepared():
        return builder
    if storage.is_url(builder.data_dir):  # no lock there could keep the hosts from all preparing it
        raise JaxmtError(
            f"{name} is not in {builder.data_dir}. Prepare it there first, with `tfds build`."
        )
    if not find_spec("tensorflow"):
        raise JaxmtError(
            f"{name} is not in {builder.data_dir}, and preparing it needs TensorFlow. Install jaxmt's "
            "extra (pip install '.[tfds-prepare]'), or set TFDS_DATA_DIR to a folder where it is prepared."
        )
    with explained(f"TFDS could not prepare {name}"):
        (root := Path(builder.data_dir_root)).mkdir(parents=True, exist_ok=True)
        with locked(root / f".{builder.name}.lock"):
            if not (builder := _builder(name)).is_prepared():  # by whoever held the lock
                log.info(f"Downloading and preparing {name} in {builder.data_dir}")
                builder.download_and_prepare(
                    download_config=download.DownloadConfig(try_download_gcs=False)
                )
    return builder


def _records(builder: Any, split: str) -> Iterator[bytes]:
    from tensorflow_datasets.core.decode import DeserializeMethod

    file_format = builder.info.file_format
    if file_format is None or file_format.value == "tfrecord":
        for path in builder.info.splits[split].filepaths:
            yield from _tf_records(path)
        return
    records = builder.as_data_source(split, deserialize_method=DeserializeMethod.RAW_BYTES)
    for start in range(0, len(records), RECORDS_AT_ONCE):
        yield from records.__getitems__(range(start, min(start + RECORDS_AT_ONCE, len(records))))


def _tf_records(path: Any) -> Iterator[bytes]:
    """TFDS reads this format only through TensorFlow. A record is a length, data, and a checksum of each."""
    import google_crc32c

    def checked(data: bytes) -> bytes:
        crc = google_crc32c.value(data)
        if file.read(4) != struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32):
            raise JaxmtError(
                f"{path} is damaged near byte {file.tell()}. Prepare or copy the dataset again."
            )
        return data

    with path.open("rb") as file:
        while length := file.read(8):
            yield checked(file.read(*struct.unpack("<Q", checked(length))))
