"""`jaxmt verify`: checks a run's hashes, and replays its training. It writes nothing to the run."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from jaxmt.assembly.fingerprints import changed
from jaxmt.assembly.training_fingerprints import computation_of
from jaxmt.config import flatten
from jaxmt.config.data import DataConfig
from jaxmt.config.loading import Overrides, load_stored_config
from jaxmt.data.corpus import HeldSet, open_corpus
from jaxmt.data.locate_data import found_in
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.evaluation.metrics import Scorer
from jaxmt.inference.translator import Translator
from jaxmt.lifecycle.replay import replay, require_same_rates
from jaxmt.lifecycle.test_scores import has_other_code
from jaxmt.lifecycle.updates import LESS_MEMORY, Updates, require_same_data
from jaxmt.migration.continuing import kept_held_out, unreplayable
from jaxmt.runs.logs import METRICS, STEPS, read_steps
from jaxmt.runs.manifest import current_environment
from jaxmt.runs.run import Run
from jaxmt.system import runtime
from jaxmt.system.storage import FilePath, local_path
from jaxmt.training.step import fingerprint

STRETCH = 20
SCORE_TOLERANCE = 1e-9
"""Python 3.12 sums floats more exactly than 3.11, which changes the last digits of a score."""
TIED_LINES = 0.01
"""The share of translations that rounding may change, where two hypotheses nearly tie."""


@dataclass
class Verification:
    checked: list[str] = field(default_factory=list)
    rounding: list[str] = field(default_factory=list)
    """Where the bits differ, but by no more than other hardware explains."""
    problems: list[str] = field(default_factory=list)
    first_differing_step: int | None = None
    differences: list[str] = field(default_factory=list)
    """How this process differs from the manifest. By itself that is no failure."""

    @property
    def verdict(self) -> Literal["identical", "close", "different"]:
        return "different" if self.problems else "close" if self.rounding else "identical"

    @property
    def reproduces(self) -> bool:
        return self.verdict == "identical"

    def attempt(self, what: str, check: Callable[[], object]) -> None:
        try:
            check()
            self.checked.append(what)
        except JaxmtError as error:
            self.problems.append(str(error))


@advice_on_memory(LESS_MEMORY)
def verify(
    run: FilePath | Run, full: bool = False, steps: int = STRETCH, data: FilePath | Overrides = ()
) -> Verification:
    """Replays `steps` updates from the start and from the previous checkpoint, or with `full` everything.

    For files that have moved, `data` is a folder that holds them, or overrides of keys under `data`.
    """
    run, outcome = Run(run), Verification()
    runtime.configure(run.config.train.deterministic)
    saved = run.checkpoints.steps()
    outcome.attempt("the tokenizer's hash", lambda: run.tokenizer)
    outcome.attempt(f"the hashes of checkpoints {saved}", lambda: _check_checkpoints(run))
    if run.manifest.imported:  # it has no data, and no updates to replay
        return outcome
    data_config = _data_now(run, data, full)
    corpus = open_corpus(data_config, kept_held_out(run, data_config))
    outcome.attempt("the data's hashes", lambda: require_same_data(run, corpus))
    if not outcome.problems:
        outcome.attempt(f"{METRICS} against {STEPS}", lambda: _check_metrics(run, saved[-1]))
    if not outcome.problems:
        outcome.problems += unreplayable(run, corpus)
    if not outcome.problems:
        _replay_stretches(Updates(run, corpus), saved[-1] if full else steps, outcome)
    if outcome.first_differing_step:
        _check_computation(run, outcome)
    for name, held in corpus.tests.items() if full and not outcome.problems else ():
        if run.test_scores(name):
            outcome.attempt(
                f"the {name} translations and scores",
                partial(_check_test, run, name, held, outcome),
            )
    outcome.differences += _differences(run, outcome.first_differing_step or 1)
    return outcome


def _data_now(run: Run, data: FilePath | Overrides, full: bool) -> DataConfig:
    is_folder = isinstance(data, os.PathLike) or (
        isinstance(data, str) and not data.startswith("data.")
    )
    config = load_stored_config(run.config, () if is_folder else data).data  # type: ignore[arg-type]
    config = config if full else config.model_copy(update={"tests": {}})  # training never saw them
    return found_in(local_path(data), config, run.manifest.files_sha256) if is_folder else config  # type: ignore[arg-type]


def _check_checkpoints(run: Run) -> None:
    for step in sorted({*run.checkpoints.steps(), *run.needed_steps(run.progress())}):
        run.checkpoints.progress(step)


def _check_metrics(run: Run, last: int) -> None:
    records = read_steps(run.folder)
    if len(records) < last:
        raise JaxmtError(
            f"{STEPS} ends at step {len(records)}, before the checkpoint of step {last}."
        )
    try:
        rows = [row for row in run.metrics() if "loss" in row and row["step"] <= last]
    except (TypeError, KeyError):
        raise JaxmtError(f"{METRICS} is damaged.") from None
    tokens = np.cumsum(records["tokens"], dtype=np.int64)
    previous = 0
    if missing := _logged_steps(run, last) - {row["step"] for row in rows}:
        raise JaxmtError(f"{METRICS} has no row for step {min(missing)}.")
    for row in rows:
        window, previous = records[previous : row["step"]], row["step"]
        loss = np.cumsum(window["loss_sum"], dtype=np.float64)[-1:] / max(window["tokens"].sum(), 1)
        if [row["loss"]] != loss.tolist() or row["tokens"] != tokens[row["step"] - 1]:
            raise JaxmtError(
                f"The row of step {row['step']} in {METRICS} is not what {STEPS} records."
            )


def _logged_steps(run: Run, last: int) -> set[int]:
    launches = run.manifest.launches
    ends = [*(launch.after_step for launch in launches[1:]), last]
    steps = set[int]()
    for launch, end in zip(launches, ends, strict=True):
        first = launch.after_step + launch.log_every - launch.after_step % launch.log_every
        steps.update(range(first, min(end, last) + 1, launch.log_every))
    return steps


def _replay_stretches(updates: Updates, steps: int, outcome: Verification) -> None:
    """Once rounding differs, one stretch can't lead on to the next, so each checkpoint starts its own."""
    *starts, last = sorted({0, *updates.run.checkpoints.steps()})
    reached = 0
    for start in starts:
        if start < reached or not (start in (0, starts[-1]) or outcome.rounding):
            continue
        reached, step, difference, beyond_rounding = replay(
            updates, start, min(start + steps, last)
        )
        outcome.first_differing_step = outcome.first_differing_step or step
        finding = f"The replay first differs at step {step}: {difference}."
        if beyond_rounding:
            outcome.problems.append(f"{finding} {beyond_rounding}, which is more than rounding.")
            return
        outcome.rounding += [finding] if step else []
        outcome.checked.append(
            f"steps {start + 1} to {reached}, {'within rounding' if step else 'bit for bit'}"
        )
    if outcome.rounding:
        outcome.attempt("the learning rates", lambda: require_same_rates(updates, last))
        outcome.attempt(
            f"the checkpoints' weights against {STEPS}", lambda: _check_weights(updates.run)
        )


def _check_weights(run: Run) -> None:
    for step in filter(None, run.checkpoints.steps()):
        if (
            fingerprint(run.checkpoints.params(step))
            != read_steps(run.folder)["fingerprint"][step - 1]
        ):
            raise JaxmtError(
                f"The weights of checkpoint {step} are not those that {STEPS} records."
            )


def _check_computation(run: Run, outcome: Verification) -> None:
    launch = run.manifest.launch_of(outcome.first_differing_step or 1)
    then, now = (
        launch.computation,
        computation_of(run.config, run.tokenizer, launch.steps, run.manifest.width),
    )
    if what := changed(then, now):
        outcome.differences.append(f"the code's {what} computation")
        # Another release of jaxmt or JAX may order the same arithmetic otherwise. Nothing else may.
        if (then[what].libraries, then[what].jaxmt_source) == (
            now[what].libraries,
            now[what].jaxmt_source,
        ):
            outcome.problems.append(
                f"The config or your code gives another {what} computation than the run recorded."
            )


def _check_test(run: Run, name: str, held: HeldSet, outcome: Verification) -> None:
    """With the weights and settings that the stored scores name: the run may have been trained or changed since."""
    stored: dict[str, Any] = run.test_scores(name) or {}
    decode = (run.made_with(name) or {})["decode"]
    kept = run.test_translations(name)
    translator = Translator.load(run, ",".join(map(str, stored["checkpoints"])))
    translations = translator.translate(held.sources, **decode)
    differing = sum(now != then for now, then in zip_longest(translations, kept))
    finding = f"{differing:,} of the {len(kept):,} {name} translations differ from the stored ones."
    if differing and has_other_code(run, name):
        outcome.differences.append(f"the search code, under which {finding}")
    elif differing and outcome.rounding and differing <= math.ceil(TIED_LINES * len(kept)):
        outcome.rounding.append(finding)
    elif differing:
        raise JaxmtError(finding)
    scores = Scorer(held.references, decode["bleu_tokenizer"]).scores(kept)
    unequal = [key for key in ("bleu", "chrf") if abs(scores[key] - stored[key]) > SCORE_TOLERANCE]
    if unequal:
        raise JaxmtError(
            f"The stored {name} {' and '.join(unequal)} is not the score of the translations."
        )


def _differences(run: Run, step: int) -> Iterator[str]:
    then, now = flatten(run.manifest.launch_of(step).environment), flatten(current_environment())
    return (
        f"{key} was {then[key]!r} and is {now.get(key)!r}"
        for key in then
        if then[key] != now.get(key)
    )
