"""Chooses a model's size and its training for a corpus.

docs/results.md has the runs behind these rules.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class ModelSize(NamedTuple):
    """Holds a Transformer's size, and the batch that suits it."""

    layers: int
    width: int
    batch_tokens: int

    def parameters(self, vocab_size: int) -> int:
        """Count the weights of the matrices: 12 d² in an encoder layer and 16 d² in a decoder's."""
        return 28 * self.layers * self.width**2 + vocab_size * self.width


TINY = ModelSize(layers=2, width=128, batch_tokens=1024)
SMALL = ModelSize(layers=3, width=128, batch_tokens=1536)
MEDIUM = ModelSize(layers=4, width=192, batch_tokens=3072)
LARGE = ModelSize(layers=6, width=256, batch_tokens=8192)
BASE = ModelSize(layers=6, width=512, batch_tokens=25_000)

CPU_SIZES = {TINY: 0, SMALL: 2e5}
"""Each size maps to the fewest target tokens in a corpus that gets it."""
GPU_SIZES = {LARGE: 1e7, BASE: 5e7}
LARGER_SIZES = {MEDIUM: 1e6, LARGE: 3e6, BASE: 5e7}
"""A corpus with this many tokens gets these sizes if there is time to train them."""
TOKENS_PER_PARAMETER = 3
"""A larger model is chosen only if there is time for this many tokens for each weight."""
MAX_TIMED_EPOCHS = 200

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
    sized_for: str
    """This completes the sentence "The model is sized to"."""


def size_for_corpus(tokens: int) -> Sizing:
    """Return the settings for a corpus of this many target tokens."""
    gpu_sizes = _suitable(GPU_SIZES, tokens)
    if gpu_sizes:
        size = gpu_sizes[-1]
        epochs: float = GPU_EPOCHS
        sized_for = "the corpus, and for a GPU"
    else:
        size = _suitable(CPU_SIZES, tokens)[-1]
        epochs = _cpu_epochs(tokens)
        sized_for = "the corpus"
    hundreds_of_steps = round(epochs * tokens / size.batch_tokens / 100)
    return _sizing(size, 100 * max(3, hundreds_of_steps), tokens, sized_for)


def size_for_time(
    tokens: int, vocab_size: int, minutes: float, steps_per_second: Callable[[Sizing], float]
) -> Sizing:
    """Return the settings with which a corpus of this many target tokens trains for that long.

    The smallest suitable model is timed first. Its speed predicts that of the larger ones, and the
    one that is chosen from those is timed in turn.
    """
    size = _suitable(CPU_SIZES, tokens)[-1]
    sized_for = f"{minutes:g} minutes of updates on the machine that ran init"
    while True:
        # This trial has dropout, as all but the shortest runs do.
        trial = _sizing(size, _steps_of(10, size, tokens), tokens, sized_for)
        steps = 60 * minutes * steps_per_second(trial)
        affordable = _affordable(size, steps, tokens, vocab_size)
        if not affordable:
            break
        size = affordable[-1]

    most_steps = _steps_of(MAX_TIMED_EPOCHS, size, tokens)
    if steps > most_steps:
        steps = most_steps
        sized_for = f"the corpus, which is too small to fill {minutes:g} minutes"
    two_digits = int(float(f"{steps:.2g}"))
    return _sizing(size, max(1, two_digits), tokens, sized_for)


def _affordable(timed: ModelSize, steps: float, tokens: int, vocab_size: int) -> list[ModelSize]:
    """Return the larger sizes that can be trained well in the time of these steps.

    The cost of a token is taken to grow in proportion to the model's parameters.
    """
    timed_parameters = timed.parameters(vocab_size)
    timed_tokens = FILLED_SHARE * steps * timed.batch_tokens
    sizes = []
    for size in _suitable(LARGER_SIZES, tokens):
        parameters = size.parameters(vocab_size)
        trained_tokens = timed_tokens * timed_parameters / parameters
        if parameters > timed_parameters and trained_tokens >= TOKENS_PER_PARAMETER * parameters:
            sizes.append(size)
    return sizes


def _suitable(sizes: dict[ModelSize, float], tokens: int) -> list[ModelSize]:
    return [size for size, fewest_tokens in sizes.items() if tokens >= fewest_tokens]


def _steps_of(epochs: float, size: ModelSize, tokens: int) -> int:
    return math.ceil(epochs * tokens / (FILLED_SHARE * size.batch_tokens))


def _sizing(size: ModelSize, steps: int, tokens: int, sized_for: str) -> Sizing:
    """Return the settings that follow from a model's size and its number of steps."""
    epochs_if_filled = steps * size.batch_tokens / tokens
    return Sizing(
        size=size,
        heads=max(4, size.width // 64),
        dropout=_dropout(epochs_if_filled),
        steps=steps,
        epochs=FILLED_SHARE * epochs_if_filled,
        learning_rate=0.11 * size.width**-0.5,
        checkpoint_every=min(math.ceil(steps / 4), 5000),
        sized_for=sized_for,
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
