"""`jaxmt train`: data to tokenizer to model to test scores."""

from collections.abc import Sequence

from jaxmt.api.config import config_for
from jaxmt.assembly.models import build_model
from jaxmt.config.loading import ConfigLike, Overrides
from jaxmt.lifecycle.callbacks import Callback
from jaxmt.lifecycle.train import train_run
from jaxmt.runs.outputs import outside_runs
from jaxmt.runs.run import Run
from jaxmt.system.storage import FilePath, is_url


def train(
    config: ConfigLike,
    out: FilePath,
    overrides: Overrides = (),
    profile: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Trains `config` into `out`, a folder or an fsspec URL, or resumes it there, and scores the test set.

    With `profile`, a JAX profiler trace of ten updates goes beside the TensorBoard events.
    Each of `callbacks` gets an `Event` at every logged step, and what it returns joins that row of the metrics.
    """
    config, place = config_for(out, config, overrides), out if is_url(out) else outside_runs(out)
    build_model(
        config.model, config.tokenizer.vocab_size
    )  # refuses unknown names before any slow work
    return train_run(config, place, profile=profile, callbacks=callbacks)
