"""The training loop: update, log, validate, save."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from itertools import takewhile
from operator import methodcaller
from pathlib import Path

import jax
import numpy as np

from jaxmt.data.corpus import Corpus
from jaxmt.errors import Diverged, Interrupted
from jaxmt.evaluation.metrics import Scorer
from jaxmt.inference.scoring import perplexity, token_loss
from jaxmt.inference.translator import Translator
from jaxmt.kernels.numerics import Numerics
from jaxmt.lifecycle.callbacks import Callback, Event, measurements
from jaxmt.lifecycle.display import Display
from jaxmt.lifecycle.signals import StopRequest
from jaxmt.lifecycle.updates import Updates, compile_side_by_side, step_of_each_shape, step_record
from jaxmt.runs.checkpoints import Progress, Validation
from jaxmt.runs.logs import Logs
from jaxmt.system import parallel
from jaxmt.training.step import StepResult

log = logging.getLogger(__name__)

PROFILED_STEPS = 10
STEPS_AHEAD = 2
"""The host queues this many updates beyond the one whose result it reads, so a device never waits for it."""


class Loop:
    """Every host runs this and reaches the same decisions. Only the main host writes."""

    def __init__(
        self,
        updates: Updates,
        corpus: Corpus,
        progress: Progress,
        callbacks: Sequence[Callback],
        after_save: Callable[[], None],
    ) -> None:
        self.callbacks = [callbacks] if callable(callbacks) else callbacks
        self.after_save = after_save
        self.callback_error: Exception | None = None
        self.updates, self.run, self.train = updates, updates.run, updates.config.train
        self.valid, self.progress = corpus.valid, progress
        self.scorer = Scorer(
            corpus.held["valid"].references, self.run.manifest.validation.bleu_tokenizer
        )
        self.validate_every = self.train.validate_every or self.train.checkpoint_every
        self.state = updates.state_at(progress.step)
        self.queued: deque[StepResult] = deque()
        self.compiled: set[tuple[int, ...]] = set()
        self.stop_signal = 0
        """Set once all hosts know of a signal."""
        self.clock = 0.0

    def finish(self, profile: Path | None = None) -> None:
        """Trains until the last step, early stopping or a signal. `profile` is a folder for a trace."""
        progress = self.progress
        with ExitStack() as stack:
            self.request = stack.enter_context(StopRequest())
            self.logs = parallel.on_main_host(lambda: Logs(self.run.folder, progress.log_sizes))
            if self.logs:
                stack.callback(self.logs.close)
            epoch_tokens = self.updates.plan.data.epoch_tokens
            self.display = stack.enter_context(
                Display(progress.step, self.train.steps, epoch_tokens)
            )
            if self._validation_is_due():  # it was cut short
                self._validate_and_save()
            if len(self.updates.plan.shapes) > 1 and not self.run.is_finished(progress):
                soon = step_of_each_shape(
                    self.updates.plan, range(progress.step + 1, self._next_pause() + 1)[:100]
                )
                wanted = takewhile(
                    lambda _: not self.request.received, map(self.updates.input, soon.values())
                )
                self.display.busy("compiling")
                compile_side_by_side(self.updates.apply, self.state, wanted)
            if profile:
                self._profile(profile)
            while not self.run.is_finished(progress) and not self.stop_signal:
                self._update_until(self._next_pause())
                self._validate_and_save()
        # A signal during the last save before the end is not swallowed: a study must not go on to its next run.
        self.request.received = self.stop_signal or max(
            parallel.from_each_host(self.request.received)
        )
        self.request.raise_if_received(f"Saved step {progress.step}.")

    def _profile(self, folder: Path) -> None:
        for context in nullcontext(), jax.profiler.trace(folder):  # the first stretch compiles
            if not self.run.is_finished(self.progress) and not self.stop_signal:
                with context:
                    self._update_until(min(self._next_pause(), self.progress.step + PROFILED_STEPS))
                self._validate_and_save()

    def _next_pause(self) -> int:
        step = self.progress.step
        periods = [self.train.checkpoint_every, self.validate_every]
        periods += (
            [self.train.log_every] if self.callbacks else []
        )  # they are shown the weights of that very step
        return min(
            self.run.manifest.launch_of(step + 1).steps, *(step + n - step % n for n in periods)
        )

    def _update_until(self, last: int) -> None:
        self.clock = time.perf_counter()
        for step in range(self.progress.step + 1, last + 1):
            batch = self.updates.input(step, self.request.received)
            shape = (*batch.source.shape, *batch.target.shape)
            if shape not in self.compiled:
                self._read_results(leave=0)
                if len(self.updates.plan.shapes) == 1 or self.display.on_terminal:
                    self.display.busy("compiling")
            self.state, result = self.updates.apply(self.state, batch)
            if shape not in self.compiled:  # compiling is not training time
                self.compiled.add(shape)
                self.clock = time.perf_counter()
            self.queued.append(result)
            self._read_results(leave=STEPS_AHEAD)
            if self.stop_signal or (self.request.received and jax.process_count() == 1):
                self.stop_signal = self.stop_signal or self.request.received
                break
        self._read_results(leave=0)

    def _read_results(self, leave: int) -> None:
        while len(self.queued) > leave:
            self._record(jax.device_get(self.queued.popleft()))

    def _record(self, result: StepResult) -> None:
        progress, now = self.progress, time.perf_counter()
        progress.step += 1
        self._require_finite("The loss", float(result.loss_sum))
        self._require_finite("The gradient", float(result.gradient_norm))
        progress.seconds, self.clock = progress.seconds + now - self.clock, now
        progress.tokens += int(result.tokens)
        progress.unlogged_tokens += int(result.tokens)
        progress.unlogged_loss += float(result.loss_sum)
        self.stop_signal = self.stop_signal or int(result.stop)
        loss = progress.unlogged_loss / progress.unlogged_tokens
        logged = self._falls_on(self.train.log_every)
        if self.logs:
            self.logs.add_step(step_record(result))
        if logged:
            self._log_row(loss, float(result.gradient_norm))
            progress.unlogged_loss, progress.unlogged_tokens = 0.0, 0
        self.display.update(progress.step, progress.tokens, progress.seconds, loss, logged)

    def _log_row(self, loss: float, gradient_norm: float) -> None:
        progress = self.progress
        row = {
            "step": progress.step,
            "loss": loss,
            "tokens": progress.tokens,
            "seconds": progress.seconds,
        }
        row |= {
            "learning_rate": self.updates.learning_rate(progress.step),
            "gradient_norm": gradient_norm,
        }
        model = self.updates.model.clone(
            numerics=Numerics(platform=self.updates.model.numerics.platform)
        )
        try:
            row |= measurements(
                self.callbacks, Event(progress.step, self.state.params, dict(row), model, self.run)
            )
        except Exception as error:  # raised once this step is saved
            self.callback_error = error
        if self.logs:
            self.logs.add_row(row)

    def _falls_on(self, period: int) -> bool:
        """Whether this step is a multiple of `period`, or the last."""
        step = self.progress.step
        return step % period == 0 or step in (
            self.run.manifest.launch_of(step).steps,
            self.train.steps,
        )

    def _validation_is_due(self) -> bool:
        return (
            self._falls_on(self.validate_every)
            and self.progress.validated_step < self.progress.step
        )

    def _validate_and_save(self) -> None:
        progress = self.progress
        if self._validation_is_due() and not self.stop_signal:
            try:
                self._validate()
            except Interrupted as interruption:
                self.stop_signal = interruption.signal_number
        asked = {*self.train.keep, self.run.config.decode.weights}
        others = (
            each for measure, each in progress.best_by.items() if asked & {f"best-{measure}", "all"}
        )
        is_best = any(each and each.step == progress.step for each in (progress.best, *others))
        ends = self.stop_signal or self.callback_error or self.run.stopped_early(progress)
        if is_best or ends or self._falls_on(self.train.checkpoint_every):
            parallel.on_main_host(self._save)
        if self.callback_error:
            raise self.callback_error

    def _validate(self) -> None:
        run, progress = self.run, self.progress
        self.display.busy("validating")
        translator = Translator(
            [self.updates.model],
            [self.state.average or self.state.params],
            run.tokenizer,
            run.manifest.validation,
        )
        translator.before_batch = self._yield_to_signal
        sources, references = zip(*self.valid, strict=True)
        loss = token_loss(translator, sources, references)
        self._require_finite("The validation loss", loss)
        found = self.scorer.scores(translator.translate(sources, beam=1))
        scores = {key: found[key] for key in ("bleu", "signature", "chrf", "chrf_signature")}
        result = Validation(step=progress.step, loss=loss, bleu=scores["bleu"], chrf=scores["chrf"])
        for measure in ("bleu", "chrf", "loss") if progress.best_by or not progress.best else ():
            progress.best_by[measure] = max(
                progress.best_by.get(measure, result), result, key=methodcaller("merit", measure)
            )
        if progress.best is None or result.merit(self.train.select_by) > progress.best.merit(
            self.train.select_by
        ):
            progress.best, progress.validations_since_best = result, 0
        else:
            progress.validations_since_best += 1
        progress.validated_step = progress.step
        if self.logs:
            measures = {"loss": loss, "perplexity": perplexity(loss), **scores}
            totals = {"step": progress.step, "tokens": progress.tokens, "seconds": progress.seconds}
            self.logs.add_row(
                {**totals, **{f"valid_{key}": value for key, value in measures.items()}}
            )
        best = "  (best)" if progress.best is result else ""
        greedy = f"greedy BLEU {result.bleu:.2f}  chrF {result.chrf:.2f}"
        log.info(f"step {progress.step}  validation loss {loss:.3f}  {greedy}{best}")

    def _yield_to_signal(self) -> None:
        if received := max(parallel.from_each_host(self.request.received)):
            raise Interrupted("Validation was cut short.", received)

    def _save(self) -> None:
        assert self.logs
        run, state = self.run, jax.device_get(self.state)
        self._require_finite(
            "A weight", sum(float(np.abs(x).max()) for x in jax.tree.leaves(state.params))
        )
        self.progress.log_sizes = self.logs.sync()
        run.checkpoints.save(self.progress, *state)
        # The previous checkpoint stays usable, in case this one is damaged. Step 0 exists when fine-tuning.
        intact = [step for step in run.checkpoints.steps()[-2:] if not run.checkpoints.damage(step)]
        needed = (
            run.needed_steps(each) | run.wanted_steps(each)
            for each in map(run.checkpoints.progress, intact)
        )
        run.checkpoints.keep_only(
            {0}.union(*needed, *(finished.kept for finished in run.manifest.finished))
        )
        self.after_save()

    def _require_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            saved = self.run.checkpoints.steps()
            kept = (
                f"The checkpoint of step {saved[-1]} is intact."
                if saved
                else "No checkpoint was saved."
            )
            raise Diverged(
                f"{what} is non-finite ({value}) at step {self.progress.step}. {kept} "
                "Start a new run with a lower train.learning_rate, a longer train.warmup or a train.clip_norm."
            )
