"""Writes the folder of a new run."""

from pathlib import Path

import numpy as np

from jaxmt.assembly.model_checks import require_promises
from jaxmt.assembly.models import build_model
from jaxmt.config import Config, dump_config
from jaxmt.data.batches import BatchPlan
from jaxmt.data.corpus import Corpus
from jaxmt.data.filters.noise import warn_of_noise
from jaxmt.data.locate_data import files_sha256
from jaxmt.data.tokenizing.kinds import tokenizer_file
from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.budget import with_recorded_budget
from jaxmt.lifecycle.launch_record import current_launch
from jaxmt.lifecycle.preflight import Prepared, prepare
from jaxmt.lifecycle.updates import fresh_state, training_model
from jaxmt.lifecycle.warm_start import initial_params
from jaxmt.runs.checkpoints import Checkpoints, Progress
from jaxmt.runs.logs import EVENTS, METRICS, STEPS
from jaxmt.runs.manifest import Manifest
from jaxmt.runs.outputs import CONFIG, MANIFEST
from jaxmt.runs.run import SEEN, TEST, TESTS
from jaxmt.system import hashing, storage

# An earlier attempt may have left these. The config goes first, because it marks a complete folder.
REPLACED_FILES = (
    CONFIG,
    "checkpoints",
    "tokenizer.model",
    "tokenizer.json",
    SEEN,
    METRICS,
    STEPS,
    EVENTS,
)


def create_run(folder: Path, config: Config, corpus: Corpus) -> BatchPlan:
    """Check a config, write its run's first files, and return the plan of its batches."""
    budget = config.train.budget
    prepared = prepare(config, corpus)
    config = prepared.config
    warn_of_noise(config.data)
    tokenizer = prepared.start.tokenizer
    parent_params = initial_params(config, prepared.start)
    manifest = _first_manifest(corpus, prepared, budget)
    model = build_model(config.model, tokenizer.size)
    if model.build:  # It has custom parts.
        require_promises(model)

    checkpoints = Checkpoints(folder / "checkpoints")
    if any(step > 0 for step in checkpoints.steps()) or has_test_scores(folder):
        raise JaxmtError(
            f"{folder} has checkpoints or scores but no {CONFIG}. "
            "Restore that file, or use a new folder."
        )
    for name in REPLACED_FILES:
        storage.remove(folder / name)

    # The manifest comes first, to mark the folder as a run. The config comes last.
    storage.write_json(folder / MANIFEST, manifest.model_dump())
    storage.write_bytes(folder / tokenizer_file(config.tokenizer), tokenizer.data)
    seen = prepared.seen()
    if seen is not None:
        with storage.staged(folder / SEEN) as scratch, scratch.open("wb") as file:
            np.save(file, seen)
    if parent_params is not None:  # With this copy, the run can be replayed without its parent.
        state = fresh_state(training_model(config, tokenizer.size), config, parent_params)
        checkpoints.save(Progress(), state.params, state.optimizer, state.average)
    storage.write_text(folder / CONFIG, dump_config(config))
    return prepared.plan


def has_test_scores(folder: Path) -> bool:
    """Return whether a folder holds the scores of any test set."""
    return (folder / TEST).exists() or (folder / TESTS).exists()


def _first_manifest(corpus: Corpus, prepared: Prepared, budget: dict[str, float]) -> Manifest:
    config = prepared.config
    tokenizer = prepared.start.tokenizer
    launch = current_launch(0, config, tokenizer, prepared.width)
    validation = config.decode.model_copy(
        update={"bleu_tokenizer": prepared.bleu_tokenizer, "mask_heads": ""}
    )
    return Manifest(
        data_sha256=corpus.sha256,
        files_sha256=files_sha256(config.data),
        tokenizer_sha256=hashing.bytes_sha256(tokenizer.data),
        pairs=prepared.pairs,
        launches=[with_recorded_budget(launch, budget)],
        validation=validation,
        longest_source=prepared.longest_source,
        width=prepared.width,
        tags=tokenizer.tags,
    )
