"""`jaxmt verify`: checks a run's hashes, and replays its training."""

from jaxmt.config.loading import Overrides
from jaxmt.errors import advice_on_memory
from jaxmt.lifecycle.updates import LESS_MEMORY
from jaxmt.lifecycle.verify import Verification, verify_run
from jaxmt.runs.run import Run
from jaxmt.system.paths import FilePath


@advice_on_memory(LESS_MEMORY)
def verify(
    run: FilePath | Run, full: bool = False, steps: int = 20, data: FilePath | Overrides = ()
) -> Verification:
    """Check a run's hashes and logs, and replay its training. Nothing is written to the run.

    Args:
        run: The run, or its folder or URL.
        full: Whether to replay every update, and to translate and score the test sets again.
        steps: Without `full`, how many updates to replay from the start, and again from the
            checkpoint before the last.
        data: For files that have moved, a folder that holds them, or overrides of keys under
            `data`, such as `{"data.train.source": "train.en"}`.

    Returns:
        What was checked and what differs. Its `verdict` is "identical", "close" or "different".

    Raises:
        JaxmtError: If `run` is not a run, its data can't be read, or memory runs out. A failed
            check raises nothing, and is listed in the result's `problems`.
    """
    return verify_run(Run(run), full, steps, data)
