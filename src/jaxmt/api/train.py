"""`jaxmt train`: from data to a tokenizer, a model and test scores."""

from collections.abc import Sequence

from jaxmt.api.config import config_for
from jaxmt.assembly.models import build_model
from jaxmt.config.loading import ConfigLike, Overrides
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.lifecycle.train import train_run
from jaxmt.runs.outputs import outside_runs
from jaxmt.runs.run import Run
from jaxmt.system.paths import FilePath, is_url


def train(
    config: ConfigLike,
    out: FilePath,
    overrides: Overrides = (),
    profile: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Train a model, or resume its training, and score it on the test sets.

    Args:
        config: A YAML file, the name of a shipped config, a mapping or a `Config`.
        out: The run's folder, or an fsspec URL. A run that is already there is resumed.
        overrides: Changes to the config, as in `{"train.steps": 1000}` or `["train.steps=1000"]`.
        profile: Whether to write a JAX profiler trace of ten updates beside the TensorBoard events.
        callbacks: Functions that get an `Event` at every logged step. The metrics that they return
            are added to that step's row. If one raises an exception, the step is saved first.

    Returns:
        The finished run.

    Raises:
        JaxmtError: If the config or the data is refused, `out` holds another experiment or other
            files, the loss is not finite, or memory or disk space runs out.
        KeyboardInterrupt: After SIGTERM or Ctrl-C, once a checkpoint is saved. The same call
            resumes the run.
    """
    config = config_for(out, config, overrides)
    if not is_url(out):
        out = outside_runs(out)
    # This refuses unknown names of parts before any slow work.
    build_model(config.model, config.tokenizer.vocab_size)
    return train_run(config, out, profile=profile, callbacks=callbacks)
