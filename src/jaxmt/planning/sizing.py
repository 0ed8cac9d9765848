"""Chooses a model's size and its training for a corpus.

docs/results.md has the runs behind these rules.
"""

import math
from typing import NamedTuple

import numpy as np


class ModelSize(NamedTuple):
    """Holds the model and the batch for a corpus of up to `max_tokens` target tokens."""

    max_tokens: float
    layers: int
    width: int
    batch_tokens: int
    needs_gpu: bool


SIZES = [
    ModelSize(max_tokens=2e5, layers=2, width=128, batch_tokens=1024, needs_gpu=False),
    ModelSize(max_tokens=1e7, layers=3, width=128, batch_tokens=1536, needs_gpu=False),
    ModelSize(max_tokens=5e7, layers=6, width=256, batch_tokens=8192, needs_gpu=True),
    ModelSize(max_tokens=math.inf, layers=6, width=512, batch_tokens=25_000, needs_gpu=True),
]

CPU_TOKENS = 6e6
"""A CPU trains on this many target tokens in about half an hour, which suits a first model."""
MIN_CPU_EPOCHS = 1.5
MAX_CPU_EPOCHS = 30
GPU_EPOCHS = 15
FILLED_SHARE = 0.9
"""About this share of a batch is not padding."""


class Sizing(NamedTuple):
    """Holds the settings that depend on the size of the corpus."""

    size: ModelSize
    heads: int
    dropout: float
    steps: int
    epochs: float
    learning_rate: float
    checkpoint_every: int


def size_for_corpus(tokens: int) -> Sizing:
    """Return the settings for a corpus of this many target tokens."""
    size = next(size for size in SIZES if tokens <= size.max_tokens)
    wanted_epochs = GPU_EPOCHS if size.needs_gpu else _cpu_epochs(tokens)
    hundreds_of_steps = round(wanted_epochs * tokens / size.batch_tokens / 100)
    steps = 100 * max(3, hundreds_of_steps)
    epochs_if_filled = steps * size.batch_tokens / tokens
    return Sizing(
        size=size,
        heads=max(4, size.width // 64),
        dropout=_dropout(epochs_if_filled),
        steps=steps,
        epochs=FILLED_SHARE * epochs_if_filled,
        learning_rate=0.11 * size.width**-0.5,
        checkpoint_every=min(steps // 4, 5000),
    )


def suitable_max_length(lengths: np.ndarray, max_dropped: float) -> int:
    """Return a multiple of 16 that nearly all of these pairs fit in, and at least 32.

    It drops at most one pair in 200, and stays well within `data.max_dropped`.
    """
    dropped_share = min(0.005, max_dropped / 2)
    length = np.quantile(lengths, 1 - dropped_share)
    return max(32, 16 * math.ceil(length / 16))


def _cpu_epochs(tokens: int) -> float:
    epochs = max(CPU_TOKENS / tokens, MIN_CPU_EPOCHS)
    return min(epochs, MAX_CPU_EPOCHS)


def _dropout(epochs: float) -> float:
    """Return more dropout for more passes over the same pairs."""
    if epochs >= 20:
        return 0.2
    if epochs >= 6:
        return 0.1
    return 0.0
