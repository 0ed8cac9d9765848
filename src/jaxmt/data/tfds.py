"""Reads translation datasets from TensorFlow Datasets. A prepared one needs no TensorFlow."""

import logging
import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jaxmt.data import tfrecord
from jaxmt.data.text import Pair
from jaxmt.errors import JaxmtError, explained, suggest
from jaxmt.system.locks import locked
from jaxmt.system.paths import is_url

if TYPE_CHECKING:
    from tensorflow_datasets.core import DatasetBuilder

log = logging.getLogger(__name__)

RECORDS_AT_ONCE = 4096


class _FeatureKeys(NamedTuple):
    """Names the two features of a record that hold its text.

    Attributes:
        first: The source sentence, or in a multilingual record the list of its languages.
        second: The target sentence, or in a multilingual record the text in each language.
        is_multilingual: Whether the dataset has `TranslationVariableLanguages` features.
    """

    first: str
    second: str
    is_multilingual: bool


def pairs(name: str, split: str, source: str, target: str) -> Iterator[Pair]:
    """Stream a split's pairs in two languages. A multilingual record that lacks one is skipped."""
    builder = _prepared_builder(name)
    split = _existing_split(builder, name, split)
    from tensorflow_datasets.proto import tf_example_pb2

    with explained(f"TFDS could not read {name}"):
        for number, record in enumerate(_records(builder, split), 1):
            # TFDS's own decoding takes five times as long as parsing the record.
            features = tf_example_pb2.Example.FromString(record).features.feature
            if number == 1:
                keys = _feature_keys(name, list(features), source, target)
            first = features[keys.first].bytes_list.value
            second = features[keys.second].bytes_list.value
            if keys.is_multilingual:
                text_by_language = dict(zip(first, second, strict=True))
                if not {source.encode(), target.encode()} <= text_by_language.keys():
                    continue
                first = [text_by_language[source.encode()]]
                second = [text_by_language[target.encode()]]
            try:
                pair = first[0].decode(), second[0].decode()
            except (UnicodeDecodeError, IndexError):
                raise JaxmtError(
                    f"Example {number} of {name}, split {split}, is not UTF-8 text. "
                    "Use a dataset whose two features are sentences."
                ) from None
            yield pair


def has_split(name: str, split: str) -> bool:
    """Return whether a dataset has this split."""
    builder = _prepared_builder(name)
    return _split_name(builder, split) in builder.info.splits


def shards(name: str, split: str) -> list[Path]:
    """Return the files of a split, as TFDS's own `Path`-like objects, which may be in a bucket."""
    builder = _prepared_builder(name)
    split = _existing_split(builder, name, split)
    return builder.info.splits[split].filepaths


def _feature_keys(name: str, features: list[str], source: str, target: str) -> _FeatureKeys:
    """Find the two features to read, at whatever depth they are nested."""
    # Of two keys that end in the same name, the shorter comes later, and so it is the one kept.
    longest_first = sorted(features, key=len, reverse=True)
    by_name = {key.rpartition("/")[2]: key for key in longest_first}
    if "language" in by_name and "translation" in by_name:
        return _FeatureKeys(by_name["language"], by_name["translation"], is_multilingual=True)
    for language in source, target:
        if language not in by_name:
            raise JaxmtError(f"{name} has no language '{language}'. {suggest(language, by_name)}")
    return _FeatureKeys(by_name[source], by_name[target], is_multilingual=False)


def _split_name(builder: "DatasetBuilder", split: str) -> str:
    """Return the dataset's name for a split. Most call the validation split `validation`."""
    if split == "valid" and split not in builder.info.splits:
        return "validation"
    return split


def _existing_split(builder: "DatasetBuilder", name: str, split: str) -> str:
    """Return the dataset's name for a split that it must have."""
    split = _split_name(builder, split)
    if split not in builder.info.splits:
        raise JaxmtError(f"{name} has no split '{split}'. {suggest(split, builder.info.splits)}")
    return split


def _builder(name: str) -> "DatasetBuilder":
    """Open a dataset by name, whether or not it is prepared."""
    import tensorflow_datasets as tfds
    import tensorflow_datasets.translate  # This registers WMT and the other translation datasets.

    if ":" in name:
        raise JaxmtError(
            f"'{name}' is a community dataset. Prepare it with `tfds build`, and give its plain "
            "name."
        )
    with explained(f"TFDS could not open {name}"):
        try:
            return tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"), try_gcs=False)
        except (tfds.core.DatasetNotFoundError, ValueError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise JaxmtError(
                f"TFDS has no dataset '{name}' ({cause}). "
                "Check the name, or set TFDS_DATA_DIR to the folder where it was prepared."
            ) from None


def _prepared_builder(name: str) -> "DatasetBuilder":
    """Open a dataset, and prepare it if need be. One process does that while the others wait."""
    from tensorflow_datasets import download

    builder = _builder(name)
    if builder.is_prepared():
        return builder
    if is_url(builder.data_dir):
        # A bucket has no locks, so nothing could keep all hosts from preparing it at once.
        raise JaxmtError(
            f"{name} is not in {builder.data_dir}. Prepare it there first, with `tfds build`."
        )
    if not find_spec("tensorflow"):
        raise JaxmtError(
            f"{name} is not in {builder.data_dir}, and preparing it needs TensorFlow. Install "
            "jaxmt's extra (pip install '.[tfds-prepare]'), or set TFDS_DATA_DIR to a folder where "
            "it is prepared."
        )
    with explained(f"TFDS could not prepare {name}"):
        root = Path(builder.data_dir_root)
        root.mkdir(parents=True, exist_ok=True)
        with locked(root / f".{builder.name}.lock"):
            # The process that held the lock before may have prepared it.
            builder = _builder(name)
            if not builder.is_prepared():
                log.info(f"Downloading and preparing {name} in {builder.data_dir}")
                download_config = download.DownloadConfig(try_download_gcs=False)
                builder.download_and_prepare(download_config=download_config)
    return builder


def _records(builder: "DatasetBuilder", split: str) -> Iterator[bytes]:
    """Stream a split's serialised examples, from TFRecord files or through TFDS's data source."""
    from tensorflow_datasets.core.decode import DeserializeMethod

    file_format = builder.info.file_format
    if file_format is None or file_format.value == "tfrecord":
        for path in builder.info.splits[split].filepaths:
            yield from tfrecord.read_records(path)
        return
    records = builder.as_data_source(split, deserialize_method=DeserializeMethod.RAW_BYTES)
    for start in range(0, len(records), RECORDS_AT_ONCE):
        end = min(start + RECORDS_AT_ONCE, len(records))
        yield from records.__getitems__(range(start, end))
