"""Through real TFDS, with datasets built here."""

import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader
from support.project import short_pairs
from tensorboardX.record_writer import RecordWriter

import jaxmt
from jaxmt import JaxmtError
from jaxmt.data import tfds as reader
from jaxmt.data.corpus import open_corpus

PAIRS = short_pairs(640)
SPLITS = {"train": PAIRS[:600], "validation": PAIRS[600:620], "test": PAIRS[620:]}


def tiny(variable=False):
    with tfds.core.registered.skip_registration():

        class Tiny(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                feature = (
                    tfds.features.TranslationVariableLanguages
                    if variable
                    else tfds.features.Translation
                )
                features = feature(["fr", "en"])
                features = (
                    tfds.features.FeaturesDict({"translations": features}) if variable else features
                )
                return tfds.core.DatasetInfo(builder=self, features=features)

            def _split_generators(self, manager):
                return {split: self._generate_examples(pairs) for split, pairs in SPLITS.items()}

            def _generate_examples(self, pairs):
                for key, (en, fr) in enumerate(pairs):
                    yield (
                        key,
                        {"translations": {"en": en, "fr": fr}}
                        if variable
                        else {"en": en, "fr": fr},
                    )

    return Tiny


def build(folder, file_format, variable=False):
    builder = tiny(variable)(data_dir=folder, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    if (
        file_format == "tfrecord"
    ):  # TFDS writes this format only with TensorFlow, so reframe its records
        for split in SPLITS:
            (path,) = builder.info.splits[split].filepaths
            writer = RecordWriter(str(path).replace("array_record-", "tfrecord-"))
            for record in ArrayRecordReader(str(path)).read_all():
                writer.write(record)
            writer.close()
            path.unlink()
        info = builder.data_path / "dataset_info.json"
        info.write_text(info.read_text().replace('"array_record"', '"tfrecord"'))


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))


@pytest.mark.parametrize("variable", [False, True])
@pytest.mark.parametrize("file_format", ["array_record", "tfrecord"])
def test_a_prepared_dataset_reads_in_either_direction(tmp_path, file_format, variable):
    build(tmp_path, file_format, variable)
    assert sorted(reader.pairs("tiny", "valid", "en", "fr")) == sorted(SPLITS["validation"])
    assert sorted(reader.pairs("tiny", "test", "fr", "en")) == sorted(
        pair[::-1] for pair in SPLITS["test"]
    )


def test_training_takes_all_three_splits(files, tmp_path):
    build(tmp_path, "array_record")
    settings = {
        "data": {"train": {"tfds": "tiny", "source": "en", "target": "fr"}, "valid": [], "test": []}
    }
    run = jaxmt.train(files / "transformer.yaml", tmp_path / "run", {**settings, "train.steps": 2})
    assert [run.manifest.pairs[key] for key in ("kept", "valid", "test")] == [600, 20, 20]


def test_mistakes_and_damage(tmp_path):
    build(tmp_path, "tfrecord")
    with pytest.raises(JaxmtError, match="no language 'de'"):
        list(reader.pairs("tiny", "test", "en", "de"))
    with pytest.raises(JaxmtError, match="no dataset 'tinny'"):
        list(reader.pairs("tinny", "test", "en", "fr"))
    (path,) = tmp_path.rglob("*test.tfrecord*")
    path.write_bytes(path.read_bytes()[:-9] + struct.pack("9x"))
    with pytest.raises(JaxmtError, match="is damaged"):
        list(reader.pairs("tiny", "test", "en", "fr"))


def test_preparing_wmt_names_the_extra(monkeypatch):
    monkeypatch.setattr(
        reader, "find_spec", lambda name: None
    )  # so that nothing is ever downloaded
    with pytest.raises(JaxmtError, match=r"needs TensorFlow.*tfds-prepare"):
        list(reader.pairs("wmt14_translate/de-en", "train", "en", "de"))


@pytest.fixture
def unprepared(tmp_path, monkeypatch):
    kind, find_spec = tiny(), reader.find_spec
    monkeypatch.setattr(reader, "find_spec", lambda name: name == "tensorflow" or find_spec(name))
    monkeypatch.setattr(
        reader, "_builder", lambda name: kind(data_dir=tmp_path, file_format="array_record")
    )
    return kind


def test_of_two_readers_only_one_prepares(unprepared, monkeypatch):
    both_found_nothing, preparations, locked, prepare = (
        threading.Barrier(2),
        [],
        reader.locked,
        unprepared._split_generators,
    )
    monkeypatch.setattr(
        reader, "locked", lambda path: (both_found_nothing.wait(60), locked(path))[1]
    )
    monkeypatch.setattr(
        unprepared, "_split_generators", lambda *a: (preparations.append(1), prepare(*a))[1]
    )
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda _: sorted(reader.pairs("tiny", "test", "en", "fr")), range(2)))
    assert found == [sorted(SPLITS["test"])] * 2 and len(preparations) == 1


def test_a_failed_download_is_a_message(unprepared, monkeypatch):
    def fail(self, manager):
        raise tfds.download.DownloadError("Failed to get the archive")

    monkeypatch.setattr(unprepared, "_split_generators", fail)
    with pytest.raises(
        JaxmtError, match=r"could not prepare tiny\. DownloadError: Failed to get the archive"
    ):
        list(reader.pairs("tiny", "test", "en", "fr"))


def test_a_dataset_is_read_once_while_its_bytes_stay_the_same(tmp_path, monkeypatch):
    build(tmp_path, "array_record")
    config = jaxmt.load_config(
        {"data": {"train": {"tfds": "tiny", "source": "en", "target": "fr"}}}
    ).data
    first, splits, pairs = open_corpus(config), [], reader.pairs
    monkeypatch.setattr(
        reader, "pairs", lambda name, split, *a: (splits.append(split), pairs(name, split, *a))[1]
    )
    assert open_corpus(config).sha256 == first.sha256 and splits == ["valid", "test"]
