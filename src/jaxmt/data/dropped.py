"""Reports the training pairs that were dropped as empty or too long."""

import logging
from collections.abc import Mapping

from jaxmt.config.data import DataConfig
from jaxmt.data.training_set import LengthStats, TrainingSet
from jaxmt.errors import JaxmtError

log = logging.getLogger(__name__)

WARNING_SHARE = 1 / 20
LONGEST_USUAL_SENTENCE = 256
"""More tokens than this suggest paragraphs on one line, or a script that is spelt in bytes."""


def review_dropped(data: TrainingSet, config: DataConfig) -> None:
    """Warn if over a twentieth of the pairs were dropped, and refuse over `data.max_dropped`."""
    dropped = data.counts["empty"] + data.counts["too_long"]
    share = dropped / sum(data.counts.values())
    finding = describe_dropped(data.counts, data.length_stats(), config)
    if share > config.max_dropped:
        raise JaxmtError(f"{finding} To train on the rest all the same, set data.max_dropped: 1.")
    if share > WARNING_SHARE:
        log.warning(finding)


def describe_dropped(counts: Mapping[str, int], stats: LengthStats, config: DataConfig) -> str:
    """Say how many pairs were dropped, and which limits would keep nearly all of them."""
    finding = (
        f"Of {sum(counts.values()):,} training pairs, {counts['too_long']:,} are too long "
        f"and {counts['empty']:,} have an empty side."
    )
    higher_limits = []
    if stats.max_length > config.max_length:
        higher_limits.append(f"data.max_length: {stats.max_length}")
    if config.max_words and stats.max_words > config.max_words:
        higher_limits.append(f"data.max_words: {stats.max_words}")
    if not higher_limits:
        return f"{finding} Check that the two sides line up."
    if stats.max_length > max(config.max_length, LONGEST_USUAL_SENTENCE):
        finding += (
            " Check that each line holds one sentence, and that the vocabulary suits the script."
        )
    return f"{finding} With {' and '.join(higher_limits)}, 99% are short enough."
