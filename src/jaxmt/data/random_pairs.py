"""Draws random sentence pairs, to time or compile a step without its corpus."""

import numpy as np

from jaxmt.config import Config
from jaxmt.data.training_set import Sentences, TrainingSet
from jaxmt.tokens import EOS

PAIRS = 20_000
MEAN_LENGTH = 28
"""News text has about this many tokens in a sentence."""
GAMMA_SHAPE = 3


def random_pairs(config: Config, vocab_size: int, reach_the_limit: bool = False) -> TrainingSet:
    """Return pairs of random ids, whose lengths are spread as in news text.

    With `reach_the_limit`, one pair is as long as the config allows, as some are in a large corpus.
    """
    rng = np.random.default_rng(0)
    longest = min(config.data.max_length, config.train.batch_tokens)
    pair_lengths = rng.gamma(GAMMA_SHAPE, MEAN_LENGTH / GAMMA_SHAPE, PAIRS)

    def draw_side() -> Sentences:
        varied_lengths = pair_lengths * rng.normal(1, 0.1, PAIRS)
        lengths = np.clip(varied_lengths, 2, longest).astype(np.int32)
        if reach_the_limit:
            lengths[0] = longest
        ids = rng.integers(EOS + 1, vocab_size, lengths.sum())
        last_positions = np.cumsum(lengths) - 1
        ids[last_positions] = EOS
        return Sentences(ids, lengths)

    source = draw_side()
    target = draw_side()
    key = f"random {PAIRS} {longest} {vocab_size} {reach_the_limit} {np.__version__}"
    return TrainingSet.unweighted(source, target, key)
