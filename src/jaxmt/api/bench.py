"""Offers `jaxmt bench`, which times a config's training step."""

from jaxmt.api.config import load_config
from jaxmt.config.loading import ConfigLike
from jaxmt.config.overrides import Overrides
from jaxmt.planning.benchmark import Benchmark, run_benchmark
from jaxmt.system import runtime


def bench(config: ConfigLike, overrides: Overrides = (), steps: int = 20) -> Benchmark:
    """Time a config's training step on this hardware, with random pairs in place of its corpus.

    Args:
        config: A config, in any form that `load_config` takes.
        overrides: Keys to change, as for `load_config`.
        steps: The number of updates to time.

    Returns:
        The speed, the peak memory and the time to compile.

    Raises:
        JaxmtError: If the config is refused, or the step doesn't fit in memory.
    """
    config = load_config(config, overrides)
    runtime.configure(config.train.deterministic)
    return run_benchmark(config, steps)
