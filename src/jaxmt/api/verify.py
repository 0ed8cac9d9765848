"""`jaxmt verify`: checks a run's hashes, replays its training and compares bits. It writes nothing to the run."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import jax
import numpy as np

from jaxmt.config import flatten
from jaxmt.config.loading import Overrides, load_stored_config
from jaxmt.data.corpus import Corpus, open_corpus
from jaxmt.data.text import CONTROL, has_text
from jaxmt.data.tokenizing.base import with_unknown_word
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.evaluation.metrics import Scorer
from jaxmt.inference.translator import Translator
from jaxmt.runs.checkpoints import params_sha256
from jaxmt.runs.logs import METRICS, STEPS, read_steps
from jaxmt.runs.manifest import current_environment
from jaxmt.runs.run import Run
from jaxmt.system import runtime
from jaxmt.system.storage import FilePath
from jaxmt.training.computation import changed, computation_of
from jaxmt.training.updates import LESS_MEMORY, Updates, require_same_data, step_record

log = logging.getLogger(__name__)

STRETCH = 20


@dataclass
class Verification:
    checked: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    first_differing_step: int | None = None
    differences: list[str] = field(default_factory=list)
    """How this process differs from the manifest. By itself that is no failure."""

    @property
    def reproduces(self) -> bool:
        return not self.problems

    def attempt(self, what: str, check: Callable[[], object]) -> None:
        try:
            check()
            self.checked.append(what)
        except JaxmtError as error:
            self.problems.append(str(error))


@advice_on_memory(LESS_MEMORY)
def verify(run: FilePath | Run, full: bool = False, steps: int = STRETCH, data: Overrides = ()) -> Verification:
    """Replays `steps` updates from the start and from the previous checkpoint, or with `full` everything.

    `data` overrides keys under `data`, for files that have moved.
    """
    run, outcome = Run(run), Verification()
    runtime.configure(run.config.train.deterministic)
    corpus = open_corpus(load_stored_config(run.config, data).data)
    saved = run.checkpoints.steps()
    outcome.attempt("the data's hashes", lambda: require_same_data(run, corpus))
    outcome.attempt("the tokenizer's hash", lambda: run.tokenizer)
    outcome.attempt(f"the hashes of checkpoints {saved}", lambda: _check_checkpoints(run))
    if outcome.reproduces:
        last = saved[-1]
        outcome.attempt(f"{METRICS} against {STEPS}", lambda: _check_metrics(run, last))
        stretches = [(0, last if full else min(steps, last))]
        if not full and len(saved) > 1 and saved[-2] >= stretches[0][1]:
            stretches.append((saved[-2], min(saved[-2] + steps, last)))
        updates = Updates(run, corpus)
        for start, end in stretches:
            if outcome.reproduces:
                _replay(updates, start, end, outcome)
        if full and outcome.reproduces and run.test_scores():
            outcome.attempt("the test translations and scores", lambda: _check_test(run, corpus))
    outcome.differences = list(_differences(run, outcome.first_differing_step or 1))
    recorded = run.manifest.launch_of(outcome.first_differing_step or 1).computation
    if outcome.first_differing_step and (what := changed(recorded, computation_of(run.config, run.tokenizer))):
        outcome.differences.append(f"the code's {what} computation")
    return outcome


def _check_checkpoints(run: Run) -> None:
    for step in sorted({*run.checkpoints.steps(), *run.needed_steps(run.progress())}):
        run.checkpoints.progress(step)


def _check_metrics(run: Run, last: int) -> None:
    records = read_steps(run.folder)
    if len(records) < last:
        raise JaxmtError(f"{STEPS} ends at step {len(records)}, before the checkpoint of step {last}.")
    try:
        rows = [row for row in run.metrics() if "loss" in row and row["step"] <= last]
    except (TypeError, KeyError):
        raise JaxmtError(f"{METRICS} is damaged.") from None
    period, tokens, previous = run.config.train.log_every, np.cumsum(records["tokens"], dtype=np.int64), 0
    if missing := set(range(period, last + 1, period)) - {row["step"] for row in rows}:
        raise JaxmtError(f"{METRICS} has no row for step {min(missing)}.")
    for row in rows:
        window, previous = records[previous : row["step"]], row["step"]
        loss = np.cumsum(window["loss_sum"], dtype=np.float64)[-1:] / max(window["tokens"].sum(), 1)
        if [row["loss"]] != loss.tolist() or row["tokens"] != tokens[row["step"] - 1]:
            raise JaxmtError(f"The row of step {row['step']} in {METRICS} is not what {STEPS} records.")


def _replay(updates: Updates, start: int, end: int, outcome: Verification) -> None:
    log.info(f"Replaying steps {start + 1} to {end}")
    run, state = updates.run, updates.state_at(start)
    records, saved = read_steps(run.folder), run.checkpoints.steps()
    for step in range(start + 1, end + 1):
        state, result = updates.apply(state, updates.input(step))
        then, now = records[step - 1], step_record(jax.device_get(result))
        unequal = [
            f"{name} was {then[name]!s} and is {now[name]!s}"
            for name in now.dtype.names or ()
            if then[name] != now[name]
        ]
        if (
            step in saved
            and params_sha256(jax.device_get(state.params)) != run.checkpoints.progress(step).params_sha256
        ):
            unequal.append("the weights are not the checkpoint's")
        if unequal:
            outcome.first_differing_step = step
            outcome.problems.append(f"The replay first differs at step {step}: {'; '.join(unequal)}.")
            return
    outcome.checked.append(f"steps {start + 1} to {end}, bit for bit")


def _check_test(run: Run, corpus: Corpus) -> None:
    """With the weights and settings that the stored scores name: the run may have been trained or changed since."""
    stored: dict[str, Any] = run.test_scores() or {}
    decode = stored.get("made_with", {}).get("decode") or {**run.config.decode.model_dump(), "bleu_tokenizer": None}
    translator = Translator.load(run, ",".join(map(str, stored["checkpoints"])))
    translations, kept = translator.translate([source for source, _ in corpus.test], **decode), run.test_translations()
    pairs = zip_longest(with_unknown_word(translations), with_unknown_word(kept), fillvalue="?")
    # Format 1 could store a blank line or a broken character, which search no longer writes.
    if any(now != then and ("weights" in stored or _is_text(then)) for now, then in pairs):
        raise JaxmtError("The test translations differ from the stored ones.")
    tokenizer = decode["bleu_tokenizer"] or stored["signature"].partition("tok:")[2].partition("|")[0]
    scores = Scorer([corpus.references["test"]], tokenizer).scores(kept)
    if unequal := [name for name in ("bleu", "chrf") if scores[name] != stored.get(name)]:
        raise JaxmtError(f"The stored test {' and '.join(unequal)} is not the score of the translations.")


def _is_text(line: str) -> bool:
    return has_text(line) and not CONTROL.search(line)


def _differences(run: Run, step: int) -> Iterator[str]:
    then, now = flatten(run.manifest.launch_of(step).environment), flatten(current_environment())
    return (f"{key} was {then[key]!r} and is {now.get(key)!r}" for key in then if then[key] != now.get(key))
