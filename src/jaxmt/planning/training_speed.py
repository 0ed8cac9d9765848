"""Measures how fast a config trains on its own corpus, for `jaxmt init --minutes`."""

import logging

from jaxmt.config import Config
from jaxmt.data.corpus import open_corpus
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.vocabulary import prepare_tokenizer
from jaxmt.errors import advice_on_memory
from jaxmt.planning.step_timer import StepTimer
from jaxmt.system import runtime

log = logging.getLogger(__name__)

TIMED_SECONDS = 4
MOST_UPDATES = 200
UPDATES_AT_ONCE = 5


@advice_on_memory("Ask for fewer minutes, which gives a smaller model.")
def steps_per_second(config: Config) -> float:
    """Train for a few seconds, and return the rate of updates.

    The corpus is prepared as `train` would, so that `train` finds it in the cache.
    """
    runtime.configure(config.train.deterministic)
    corpus = open_corpus(config.data)
    tokenizer = prepare_tokenizer(corpus, config.tokenizer)
    pairs = prepare_training_set(corpus, tokenizer)
    timer = StepTimer(config, tokenizer.size, pairs)
    log.info(f"Timing a model of {timer.parameters:,} parameters")
    timer.compile(range(1, MOST_UPDATES + 1))

    steps = 0
    seconds = 0.0
    while seconds < TIMED_SECONDS and steps < MOST_UPDATES:
        timed = timer.run(range(steps + 1, steps + UPDATES_AT_ONCE + 1))
        seconds += timed.seconds
        steps += UPDATES_AT_ONCE
    return steps / seconds
