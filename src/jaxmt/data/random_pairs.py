"""Random sentences, to time or compile a step without its corpus."""

import numpy as np

from jaxmt.config import Config
from jaxmt.data.prepared import Sentences, TrainingSet
from jaxmt.tokens import EOS

PAIRS = 20_000


def random_pairs(config: Config, vocab_size: int, reach_the_limit: bool = False) -> TrainingSet:
    """Lengths as in news text, about 28 tokens. In a large corpus, some reach `data.max_length`."""
    rng = np.random.default_rng(0)
    longest = min(config.data.max_length, config.train.batch_tokens)
    typical, sides = rng.gamma(3, 28 / 3, PAIRS), []
    for _ in range(2):
        lengths = np.clip(typical * rng.normal(1, 0.1, PAIRS), 2, longest).astype(np.int32)
        lengths[0] = longest if reach_the_limit else lengths[0]
        ids = rng.integers(EOS + 1, vocab_size, lengths.sum())
        ids[np.cumsum(lengths) - 1] = EOS
        sides.append(Sentences(ids, lengths))
    key = f"random {PAIRS} {longest} {vocab_size} {reach_the_limit} {np.__version__}"
    return TrainingSet.plain(sides[0], sides[1], key)
