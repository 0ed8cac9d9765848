"""Writes the training pairs' token ids to a cache folder, and maps them back into memory.

Each side has two files: `SIDE.ids` holds its sentences' ids end to end, and `SIDE.npy` holds their
lengths. The corpus is encoded in chunks, so that its text is never all in memory.
"""

import logging
import random
from collections.abc import Iterable, Iterator
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxmt.config.data import DataConfig
from jaxmt.data.corpus import Corpus
from jaxmt.data.dropped import describe_dropped
from jaxmt.data.examples import Example, direction_numbers
from jaxmt.data.presplit import texts_to_encode
from jaxmt.data.subset import in_subset, word_count
from jaxmt.data.text import Pair
from jaxmt.data.tokenizing.base import SIDES, Side, Tokenizer
from jaxmt.data.tokenizing.sampling import SubwordSampler
from jaxmt.data.tokenizing.subwords import Subwords
from jaxmt.data.train_test_overlap import pair_hashes
from jaxmt.data.training_set import HASHES_FILE, LENGTH_STATS_FILE, LengthStats, Sentences
from jaxmt.errors import JaxmtError
from jaxmt.system import storage
from jaxmt.system.progress import with_progress

log = logging.getLogger(__name__)

WEIGHTS_FILE = "weights.npy"
DIRECTIONS_FILE = "directions.npy"
COUNTS_FILE = "counts.json"
CHUNK_CHARACTERS = 4_000_000


class _Chunk(NamedTuple):
    """Holds some training pairs, and the text to encode for each."""

    examples: list[Example]
    texts: list[Pair]


class _Measurements(NamedTuple):
    """Holds what encoding has found out about the pairs that have text on both sides.

    Attributes:
        lengths: The number of tokens in each sentence, [pair, side].
        words: The number that `data.max_words` limits, for each pair.
        fits: Whether each pair is within both limits on its length.
        hashes: The sentence hashes [pair, side], of only the pairs that fit.
        weights: The weights, of only the pairs that fit.
        directions: The numbers of the directions, of only the pairs that fit.
    """

    lengths: np.ndarray
    words: np.ndarray
    fits: np.ndarray
    hashes: np.ndarray
    weights: np.ndarray
    directions: np.ndarray


def read_side(folder: Path, side: Side, tokenizer: Tokenizer) -> Sentences:
    """Return one side's sentences, with their ids memory-mapped."""
    ids = np.memmap(folder / f"{side}.ids", _id_type(tokenizer), "r")
    return Sentences(ids, lengths=np.load(folder / f"{side}.npy"))


def write_corpus(corpus: Corpus, tokenizer: Tokenizer, folder: Path) -> None:
    """Write the ids, hashes and weights of the pairs that are kept, and count the others."""
    config = corpus.config
    measured = _encode_corpus(corpus, tokenizer, folder)
    stats = _length_stats(measured)
    counts = {
        "kept": int(measured.fits.sum()),
        "empty": corpus.size - len(measured.fits),
        "too_long": int((~measured.fits).sum()),
        "beyond_max_pairs": 0,
    }
    if not counts["kept"]:
        raise JaxmtError(f"No training pair is left. {describe_dropped(counts, stats, config)}")

    # The subset depends on which pairs fit, so it can be chosen only after all are encoded.
    is_candidate = measured.words <= (config.max_words or 0)
    is_kept = in_subset(is_candidate, measured.fits, config.max_pairs)[measured.fits]
    counts["kept"] = int(is_kept.sum())
    counts["beyond_max_pairs"] = int((~is_kept).sum())

    for column, side in enumerate(SIDES):
        lengths = measured.lengths[measured.fits, column]
        if not is_kept.all():
            path = folder / f"{side}.ids"
            ids = np.fromfile(path, _id_type(tokenizer))
            path.write_bytes(ids[np.repeat(is_kept, lengths)].tobytes())
        np.save(folder / f"{side}.npy", lengths[is_kept])
    np.save(folder / HASHES_FILE, measured.hashes[is_kept])
    np.save(folder / WEIGHTS_FILE, measured.weights[is_kept])
    np.save(folder / DIRECTIONS_FILE, measured.directions[is_kept])
    storage.write_json(folder / COUNTS_FILE, counts)
    storage.write_json(folder / LENGTH_STATS_FILE, stats._asdict())


def write_segmentations(
    corpus_folder: Path, tokenizer: Subwords, config: DataConfig, folder: Path
) -> None:
    """Write the encoded corpus `data.segmentations` times over, with newly sampled subwords.

    All are drawn beforehand, so that the batches can still be planned ahead.
    """
    log.info(f"Drawing {config.segmentations} segmentations of each pair")
    sampler = SubwordSampler(tokenizer, config.subword_sampling)
    rng = random.Random(0)
    for side in SIDES:
        sentences = read_side(corpus_folder, side, tokenizer)
        lengths = np.empty(config.segmentations * len(sentences), np.int32)
        with (folder / f"{side}.ids").open("wb") as file:
            for entry in with_progress(range(len(lengths)), len(lengths), f"{side} sentences"):
                usual_ids = sentences[entry % len(sentences)].tolist()
                ids = sampler.resegment(usual_ids, rng)
                if len(ids) > config.max_length:
                    ids = usual_ids  # No pair is lost to sampling.
                file.write(np.array(ids, sentences.ids.dtype).tobytes())
                lengths[entry] = len(ids)
        np.save(folder / f"{side}.npy", lengths)


def _id_type(tokenizer: Tokenizer) -> np.dtype:
    """Return the smallest integer type that holds every id."""
    return np.min_scalar_type(tokenizer.size)


def _encode_corpus(corpus: Corpus, tokenizer: Tokenizer, folder: Path) -> _Measurements:
    """Write the ids of every pair that fits, and return the measurements of all pairs."""
    encoder, texts = texts_to_encode(corpus, tokenizer)
    parts = [_encode_chunk(chunk, encoder, corpus.config, folder) for chunk in _chunks(texts)]
    return _Measurements(
        lengths=np.concatenate([part.lengths for part in parts]),
        words=np.concatenate([part.words for part in parts]),
        fits=np.concatenate([part.fits for part in parts]),
        hashes=np.concatenate([part.hashes for part in parts]),
        weights=np.concatenate([part.weights for part in parts]),
        directions=np.concatenate([part.directions for part in parts]),
    )


def _chunks(texts: Iterable[tuple[Example, Pair]]) -> Iterator[_Chunk]:
    """Group the pairs that have text on both sides into chunks. The last chunk may be empty."""
    chunk = _Chunk([], [])
    characters = 0
    for example, text in texts:
        if not (example.source and example.target):
            continue
        chunk.examples.append(example)
        chunk.texts.append(text)
        characters += len(example.source) + len(example.target)
        if characters > CHUNK_CHARACTERS:
            yield chunk
            chunk = _Chunk([], [])
            characters = 0
    yield chunk


def _encode_chunk(
    chunk: _Chunk, tokenizer: Tokenizer, config: DataConfig, folder: Path
) -> _Measurements:
    """Append the ids of the pairs that fit to each side's file, and measure all the pairs."""
    encoded = {}
    lengths = np.empty((len(chunk.texts), 2), np.int32)
    for column, side in enumerate(SIDES):
        encoded[side] = tokenizer.encode([text[column] for text in chunk.texts], side)
        lengths[:, column] = [len(ids) for ids in encoded[side]]
    words = np.array([word_count(example, config) for example in chunk.examples], np.int32)
    fits = (lengths.max(axis=1) <= config.max_length) & (words <= (config.max_words or 0))

    for side in SIDES:
        kept_ids = chain.from_iterable(compress(encoded[side], fits))
        with (folder / f"{side}.ids").open("ab") as file:
            file.write(np.fromiter(kept_ids, _id_type(tokenizer)).tobytes())

    kept_examples = list(compress(chunk.examples, fits))
    weights = np.array([example.origin.weight for example in kept_examples], np.float64)
    directions = direction_numbers(kept_examples, config)
    return _Measurements(lengths, words, fits, pair_hashes(kept_examples), weights, directions)


def _length_stats(measured: _Measurements) -> LengthStats:
    """Return the limits that would keep 99% of the pairs, and the longest sentence's length."""
    if not len(measured.lengths):
        return LengthStats(max_length=0, max_words=0, longest=0)
    tokens = measured.lengths.max(axis=1)
    return LengthStats(
        max_length=int(np.quantile(tokens, 0.99, method="higher")),
        max_words=int(np.quantile(measured.words, 0.99, method="higher")),
        longest=int(tokens.max()),
    )
