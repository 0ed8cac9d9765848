"""Verifies a run: checks its files, replays its training, and translates its test sets again."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Literal

from jaxmt.assembly.training_fingerprints import computation_of
from jaxmt.config import flatten
from jaxmt.config.data import DataConfig
from jaxmt.config.loading import Overrides, read_stored_config
from jaxmt.data.corpus import open_corpus
from jaxmt.data.eval_sets import EvalSet
from jaxmt.data.locate_data import found_in
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.scores import CorpusScores, signatures_of, values_of
from jaxmt.inference.translator import Translator
from jaxmt.lifecycle.consistency import check_checkpoints, check_metrics, check_weights
from jaxmt.lifecycle.replay import replay, require_same_rates
from jaxmt.lifecycle.run_updates import RunUpdates
from jaxmt.lifecycle.same_experiment import require_same_data
from jaxmt.lifecycle.test_scores import has_other_code
from jaxmt.migration.continuing import kept_held_out, unreplayable
from jaxmt.runs.logs import METRICS, STEPS
from jaxmt.runs.manifest import current_environment
from jaxmt.runs.run import Run
from jaxmt.system import runtime
from jaxmt.system.fingerprint import first_changed
from jaxmt.system.paths import FilePath, local_path

SCORE_TOLERANCE = 1e-9
"""Python 3.12 sums floats more exactly than 3.11, which changes the last digits of a score."""
TIED_LINES = 0.01
"""Rounding may change this share of the translations, where two hypotheses nearly tie."""


@dataclass
class Verification:
    """What `jaxmt.verify` has found.

    Attributes:
        checked: The checks that passed.
        rounding: Where the bits differ, but by no more than other hardware explains.
        problems: The checks that failed, each with its reason.
        first_differing_step: The first replayed update whose bits differ from its record, if any.
        differences: How this process differs from the manifest, such as in its devices or package
            versions. By itself, that is not a failure.
    """

    checked: list[str] = field(default_factory=list)
    rounding: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    first_differing_step: int | None = None
    differences: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Literal["identical", "close", "different"]:
        """Return "different" after any problem, "close" after only rounding, else "identical"."""
        if self.problems:
            return "different"
        return "close" if self.rounding else "identical"

    @property
    def reproduces(self) -> bool:
        """Return whether every bit that was compared is the same."""
        return self.verdict == "identical"


def verify_run(run: Run, full: bool, steps: int, data: FilePath | Overrides) -> Verification:
    """Verify a run without writing to it. `jaxmt.verify` describes the arguments."""
    runtime.configure(run.config.train.deterministic)
    outcome = Verification()
    saved_steps = run.checkpoints.steps()
    _attempt(outcome, "the tokenizer's hash", lambda: run.tokenizer)
    _attempt(outcome, f"the hashes of checkpoints {saved_steps}", lambda: check_checkpoints(run))
    if run.manifest.imported:  # It has no data, and no updates to replay.
        return outcome

    data_config = _locate_data(run, data, with_tests=full)
    corpus = open_corpus(data_config, kept_held_out(run, data_config))
    _attempt(outcome, "the data's hashes", lambda: require_same_data(run, corpus))
    if not outcome.problems:
        _attempt(outcome, f"{METRICS} against {STEPS}", lambda: check_metrics(run, saved_steps[-1]))
    if not outcome.problems:
        outcome.problems += unreplayable(run, corpus)
    if not outcome.problems:
        _replay_segments(RunUpdates(run, corpus), saved_steps[-1] if full else steps, outcome)
    if outcome.first_differing_step:
        _check_computation(run, outcome.first_differing_step, outcome)
    if full and not outcome.problems:
        for name, test_set in corpus.tests.items():
            if run.test_scores(name):
                check = partial(_check_test_set, run, name, test_set, outcome)
                _attempt(outcome, f"the {name} translations and scores", check)
    outcome.differences += _environment_differences(run, outcome.first_differing_step or 1)
    return outcome


def _attempt(outcome: Verification, description: str, check: Callable[[], object]) -> None:
    """Run a check, and list it as passed or list its error as a problem."""
    try:
        check()
    except JaxmtError as error:
        outcome.problems.append(str(error))
    else:
        outcome.checked.append(description)


def _locate_data(run: Run, data: FilePath | Overrides, with_tests: bool) -> DataConfig:
    """Return the run's `data` section, with the paths that its files have now."""
    folder = None
    overrides: Overrides = ()
    if isinstance(data, os.PathLike) or (isinstance(data, str) and not data.startswith("data.")):
        folder = local_path(data)
    else:
        overrides = data
    config = read_stored_config(run.config, overrides).data
    if not with_tests:  # Training never reads `data.tests`, so a replay doesn't need those files.
        config = config.model_copy(update={"tests": {}})
    if folder is None:
        return config
    return found_in(folder, config, run.manifest.files_sha256)


def _replay_segments(updates: RunUpdates, steps: int, outcome: Verification) -> None:
    """Replay `steps` updates from the start, and from the checkpoint before the last.

    Once rounding differs, a segment can't lead on to the next, so one starts at every checkpoint.
    """
    *starts, last_step = sorted({0, *updates.run.checkpoints.steps()})
    replayed_until = 0
    for start in starts:
        is_wanted = start in (0, starts[-1]) or bool(outcome.rounding)
        if start < replayed_until or not is_wanted:
            continue
        segment = replay(updates, start, min(start + steps, last_step))
        replayed_until = segment.end
        span = f"steps {start + 1} to {segment.end}"
        if segment.first_differing_step is None:
            outcome.checked.append(f"{span}, bit for bit")
            continue

        step = segment.first_differing_step
        if outcome.first_differing_step is None:
            outcome.first_differing_step = step
        finding = f"The replay first differs at step {step}: {segment.difference}."
        if segment.beyond_rounding:
            outcome.problems.append(
                f"{finding} {segment.beyond_rounding}, which is more than rounding."
            )
            return
        outcome.rounding.append(finding)
        outcome.checked.append(f"{span}, within rounding")
    if outcome.rounding:  # An exact replay would have shown both of these.
        run = updates.run
        _attempt(outcome, "the learning rates", lambda: require_same_rates(updates, last_step))
        _attempt(outcome, f"the checkpoints' weights against {STEPS}", lambda: check_weights(run))


def _check_computation(run: Run, step: int, outcome: Verification) -> None:
    """Compare the fingerprints of the code now with those that were recorded for a step."""
    launch = run.manifest.launch_of(step)
    current = computation_of(run.config, run.tokenizer, launch.steps, run.manifest.width)
    changed = first_changed(launch.computation, current)
    if not changed:
        return
    outcome.differences.append(f"the code's {changed} computation")
    # Only another release of jaxmt or JAX may put the same arithmetic in another order.
    old = launch.computation[changed]
    new = current[changed]
    if old.libraries == new.libraries and old.jaxmt_source == new.jaxmt_source:
        outcome.problems.append(
            f"The config or your code gives another {changed} computation than the run recorded."
        )


def _check_test_set(run: Run, name: str, test_set: EvalSet, outcome: Verification) -> None:
    """Translate a test set again, and score its stored translations again.

    This uses the weights and settings that the stored scores name, because the run may have been
    trained further or changed since.
    """
    stored_scores = run.test_scores(name)
    made_with = run.made_with(name)
    assert stored_scores and made_with
    decode = made_with["decode"]
    stored = run.test_translations(name)
    weights = ",".join(str(step) for step in stored_scores["checkpoints"])
    sources = test_set.sources_for(run.tokenizer)
    translations = Translator.load(run, weights).translate(sources, **decode)

    differing = sum(new != old for new, old in zip_longest(translations, stored))
    if differing:
        finding = (
            f"{differing:,} of the {len(stored):,} {name} translations differ from the stored ones."
        )
        if has_other_code(run, name):
            outcome.differences.append(f"the search code, under which {finding}")
        elif outcome.rounding and differing <= math.ceil(TIED_LINES * len(stored)):
            outcome.rounding.append(finding)
        else:
            raise JaxmtError(finding)

    scorer = Scorer.of(test_set, decode["bleu_tokenizer"], values_of(stored_scores))
    _check_scores(name, stored_scores, scorer.scores(stored), outcome)


def _check_scores(
    name: str, stored: CorpusScores, current: CorpusScores, outcome: Verification
) -> None:
    """Refuse stored scores that the stored translations don't get under the same signature."""
    wrong = []
    for metric, value in values_of(current).items():
        if abs(value - values_of(stored)[metric]) <= SCORE_TOLERANCE:
            continue
        signature = signatures_of(current)[metric]
        if signature == signatures_of(stored)[metric]:
            wrong.append(metric)
        else:
            outcome.differences.append(f"the metric {metric}, whose signature is now {signature}")
    if wrong:
        raise JaxmtError(
            f"The stored {name} {' and '.join(wrong)} is not the score of the translations."
        )


def _environment_differences(run: Run, step: int) -> list[str]:
    """Describe how this process's versions, devices and flags differ from those of a step."""
    recorded = flatten(run.manifest.launch_of(step).environment)
    current = flatten(current_environment())
    return [
        f"{key} was {value!r} and is {current.get(key)!r}"
        for key, value in recorded.items()
        if value != current.get(key)
    ]
