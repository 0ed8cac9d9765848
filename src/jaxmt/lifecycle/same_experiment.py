"""Checks that a run continues with the config, data and code that it was started with."""

import logging

from jaxmt.assembly.training_fingerprints import computation_of
from jaxmt.assembly.unused_keys import without_effect
from jaxmt.config import Config, flatten
from jaxmt.config.data import SPLITS
from jaxmt.config.schema import LENGTH_KEYS, SAME_EXPERIMENT
from jaxmt.data.corpus import Corpus
from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.budget import with_recorded_steps
from jaxmt.lifecycle.warm_start import load_parent, pinned_tokenizer
from jaxmt.migration.configs import with_former_decoding
from jaxmt.migration.continuing import expected_data_sha256
from jaxmt.runs.checkpoints import params_sha256
from jaxmt.runs.run import Run
from jaxmt.system.fingerprint import first_changed

log = logging.getLogger(__name__)


def as_run_resolved(run: Run, config: Config) -> Config:
    """Return the config with the values that a run gave to what the config leaves open."""
    config = config.resolved_like(run.config)
    if run.manifest.migration:
        config = with_former_decoding(config)
    return with_recorded_steps(config, run.manifest)


def require_same_config(run: Run, config: Config) -> None:
    """Refuse a config that describes another experiment than the run's, and name the keys."""
    old = flatten(run.config)
    new = flatten(config)
    may_change = _keys_that_may_change(run, config)
    keys = list(old | new)
    if old["model.kind"] != new["model.kind"]:
        keys = ["model.kind"]  # Listing all the other model's keys would hide the cause.
    differences = []
    for key in keys:
        is_free = key in may_change or key.startswith(("decode.", "data.tests."))
        if not is_free and old.get(key) != new.get(key):
            differences.append(f"{key} was {old.get(key)} and is now {new.get(key)}")
    if differences:
        raise JaxmtError(
            f"{run.folder} was started with another config: {'; '.join(differences)}. "
            f"Only train.steps (or epochs or flops), {', '.join(SAME_EXPERIMENT)}, data.tests and "
            "`decode` may change on a run. Undo the change, or train into a new folder."
        )


def _keys_that_may_change(run: Run, config: Config) -> set[str]:
    """Return the keys, besides `decode` and `data.tests`, whose change keeps the experiment."""
    keys = {f"train.{key}" for key in LENGTH_KEYS}
    keys.update(SAME_EXPERIMENT)
    keys.update(without_effect(run.config), without_effect(config))
    # Data, a pinned tokenizer and a parent are compared by content, so their files may move.
    keys.update(f"data.{split}" for split in SPLITS)
    if _is_same_tokenizer_elsewhere(run, config):
        keys.add("tokenizer.pinned")
    if _is_same_parent_elsewhere(run, config):
        keys.add("train.init_from")
    return keys


def _is_same_tokenizer_elsewhere(run: Run, config: Config) -> bool:
    """Return whether `tokenizer.pinned` is a new path to the run's tokenizer."""
    path = config.tokenizer.pinned
    if not path or run.config.tokenizer.pinned in (None, path):
        return False
    return pinned_tokenizer(config).data == run.tokenizer.data


def _is_same_parent_elsewhere(run: Run, config: Config) -> bool:
    """Return whether `train.init_from` is a new path to the run's initial weights."""
    path = config.train.parent_path
    if not path or run.config.train.init_from in (None, path):
        return False
    _, params = load_parent(path)
    return params_sha256(params) == run.checkpoints.progress(0).params_sha256


def require_same_data(run: Run, corpus: Corpus) -> None:
    """Refuse a corpus whose directions or text differ from the run's, and name what differs."""
    # The hashes leave out the name of a single direction, which only a model with tokens reads.
    if run.tokenizer.language_tokens("target"):
        old = ", ".join(map(str, run.config.data.directions)) or "unnamed"
        new = ", ".join(map(str, corpus.config.directions)) or "unnamed"
        if old != new:
            raise JaxmtError(
                f"The directions of data.train were {old} for {run.folder}, and are now {new}. "
                "Restore its `languages`, or train into a new folder."
            )
    expected = expected_data_sha256(run, corpus)
    changed = [f"data.{split}" for split in expected if corpus.sha256[split] != expected[split]]
    if changed:
        raise JaxmtError(
            f"The text of {' and '.join(changed)} differs from what {run.folder} was trained "
            "with. Restore the data, or train into a new folder."
        )


def require_same_computation(run: Run) -> None:
    """Refuse an edit to custom code. An upgrade of jaxmt must not stop a run, so it only warns."""
    launch = run.manifest.launches[-1]
    old = launch.computation
    new = computation_of(run.config, run.tokenizer, launch.steps, run.manifest.width)
    changed = first_changed(old, new)
    if not changed:
        return
    if old[changed].differs_in_custom_code(new[changed]):
        raise JaxmtError(
            f"Your code has changed the {changed} computation since {run.folder} was started. "
            "Restore the code, or train into a new folder, with train.init_from to keep the "
            "weights."
        )
    log.warning(
        f"jaxmt's {changed} computation is not what it was for the earlier steps. "
        "The manifest records both."
    )
