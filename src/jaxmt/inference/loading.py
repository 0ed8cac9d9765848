"""Reads what translating needs from the folder of one run, or of each run of an ensemble."""

import logging
from collections.abc import Sequence
from os import PathLike
from typing import NamedTuple

from jaxmt.assembly.fingerprints import model_fingerprint
from jaxmt.assembly.models import build_model
from jaxmt.config.schema import DecodeConfig
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.evaluation.registry import metrics_of
from jaxmt.models.base import Params, Seq2Seq, param_shapes
from jaxmt.runs.checkpoints import shape_misfit
from jaxmt.runs.run import Run
from jaxmt.runs.selection import describe_weights
from jaxmt.system import runtime
from jaxmt.system.paths import FilePath

log = logging.getLogger(__name__)

WEIGHTS_TOO_LARGE = "The weights don't fit. Use a machine with more memory, or fewer runs at once."


class Ensemble(NamedTuple):
    """An ensemble holds the models of one or more runs, and what they share."""

    models: list[Seq2Seq]
    params: list[Params]
    tokenizer: Tokenizer
    settings: DecodeConfig
    """These are the `decode` settings of the first run, with the metric that it selects by."""
    weights: str
    """This says in words which checkpoints were read."""
    longest_source: int | None
    """Every run was trained on a source of this many tokens. It is None if no run records one."""


def load_ensemble(
    folders: FilePath | Run | Sequence[FilePath | Run], weights: str | int
) -> Ensemble:
    """Build each run's model and read its weights, and refuse runs that can't work together."""
    runtime.configure()
    if isinstance(folders, str | PathLike | Run):
        folders = [folders]
    runs = [Run(folder) for folder in folders]
    if not runs:
        raise JaxmtError("Give at least one run.")

    first = runs[0]
    for other in runs[1:]:
        _require_compatible(first, other)
    settings = first.config.decode.model_copy(update={"metrics": metrics_of(first.config)})
    if settings.mask_heads:
        log.warning(f"The config of {first.folder} masks the heads {settings.mask_heads}.")

    models = []
    params = []
    for run in runs:
        model = build_model(run.config.model, first.tokenizer.size)
        _warn_if_code_changed(run)
        models.append(model)
        params.append(_read_params(run, model, weights))

    lengths = [run.manifest.longest_source for run in runs if run.manifest.longest_source]
    return Ensemble(
        models=models,
        params=params,
        tokenizer=_strictest_tokenizer(runs),
        settings=settings,
        weights="; ".join(_describe_weights(run, weights) for run in runs),
        longest_source=min(lengths, default=None),
    )


def _require_compatible(first: Run, other: Run) -> None:
    """Refuse two runs that differ in their tokenizer, their languages or their masked heads."""
    if other.tokenizer.data != first.tokenizer.data:
        raise JaxmtError(
            f"{other.folder} has another tokenizer than {first.folder}, so they can't be an "
            "ensemble. Train both on the same text with the same `tokenizer` settings."
        )
    ours = first.tokenizer.languages("target")
    theirs = other.tokenizer.languages("target")
    has_tokens = any(run.tokenizer.language_tokens("target") for run in (first, other))
    if ours != theirs and (has_tokens or (ours and theirs)):
        raise JaxmtError(
            f"{other.folder} has other target languages than {first.folder}, so they can't be an "
            "ensemble. Train both into the same languages."
        )
    if other.config.decode.mask_heads != first.config.decode.mask_heads:
        raise JaxmtError(
            f"{other.folder} has other decode.mask_heads than {first.folder}. Make them the same."
        )


def _strictest_tokenizer(runs: Sequence[Run]) -> Tokenizer:
    """Return a tokenizer that requires tags if any run's does. They all give the same ids."""
    for run in runs:
        if run.tokenizer.tags.required:
            return run.tokenizer
    return runs[0].tokenizer


def _warn_if_code_changed(run: Run) -> None:
    """Warn if the model's custom parts have changed since training.

    The built-in parts need no check, because tests hold them to reading old weights as before.
    """
    recorded = run.manifest.launches[-1].computation.get("model")
    if recorded is None or not recorded.has_custom_code:
        return
    if recorded.differs_in_custom_code(model_fingerprint(run.config, run.tokenizer)):
        log.warning(
            f"Your code has changed since {run.folder} was trained, "
            "so this may not be the model that it trained."
        )


def _read_params(run: Run, model: Seq2Seq, weights: str | int) -> Params:
    """Read a run's weights, and refuse them if custom code now gives the model other shapes."""
    with advice_on_memory(WEIGHTS_TOO_LARGE):
        params = run.params(weights)
    if model.build:
        mismatch = shape_misfit(params, param_shapes(model))
        if mismatch:
            raise JaxmtError(
                f"The weights of {run.folder} don't fit your code: {mismatch}. Restore the code."
            )
    return params


def _describe_weights(run: Run, weights: str | int) -> str:
    """Name the checkpoints in words, and warn if they are not quite what was asked for."""
    name, caveat = describe_weights(run, weights)
    if not caveat:
        return name
    log.warning(f"Using {name} of {run.folder}: {caveat}.")
    return f"{name} ({caveat})"
