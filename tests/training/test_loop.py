"""The order in which the loop updates, logs, validates and saves. It needs no run or model."""

import signal

import numpy as np
import pytest

from jaxmt.errors import Interrupted
from jaxmt.training.loop import STEPS_AHEAD, Loop
from jaxmt.training.step import StepInput, StepResult


class Counting:
    """Plays all the loop's parts. The state counts the updates, and a pause comes every ten."""

    def __init__(self, signal_at=None, error_at=None, interrupted_validation=None):
        self.signal_at = signal_at
        self.error_at = error_at
        self.interrupted_validation = interrupted_validation
        self.signal = 0
        self.error = None
        self.logged = []
        self.events = []

    def loop(self, step=0):
        return Loop(
            self,
            step,
            step,
            timetable=self,
            logger=self,
            validate=self.validate,
            save=lambda step, state: self.events.append(("save", step, state)),
            received_signal=lambda: self.signal,
        )

    def batch(self, step, stop):
        ids = np.zeros((1, 1, 3), np.int32)
        return StepInput(ids, ids, ids[0], 0, step, 0.1, stop)

    def apply(self, state, batch):
        return state + 1, StepResult(batch.step, 1, 0.0, 0, batch.stop)

    def next_pause(self, step):
        return step - step % 10 + 10

    def validates_at(self, step):
        return step % 10 == 0

    def saves_at(self, step):
        return step == 20

    def is_finished(self):
        return self.logged[-1:] == [20]

    def log_compiling(self):
        self.events.append("compile")

    def log_step(self, step, result, seconds, state):
        assert result.loss_sum == step and 0 <= state - step <= STEPS_AHEAD
        self.logged.append(step)
        if step == self.signal_at:
            self.signal = signal.SIGTERM
        if step == self.error_at:
            self.error = ValueError("from a callback")

    def validate(self, step, state):
        if step == self.interrupted_validation:
            raise Interrupted("", signal.SIGINT)
        self.events.append(("validate", step, state))


@pytest.mark.parametrize("start", [0, 7])
def test_each_step_is_logged_once_and_a_pause_sees_its_own_state(start):
    parts = Counting()
    parts.loop(start).run()
    assert parts.logged == list(range(start + 1, 21))
    assert parts.events == ["compile", ("validate", 10, 10), ("validate", 20, 20), ("save", 20, 20)]


def test_a_signal_finishes_the_queued_updates_and_saves_without_validating():
    parts = Counting(signal_at=3)
    loop = parts.loop()
    loop.run()
    last = 3 + STEPS_AHEAD
    assert parts.events == ["compile", ("save", last, last)]
    assert loop.stop_signal == signal.SIGTERM


def test_an_interrupted_validation_saves_and_stops():
    parts = Counting(interrupted_validation=10)
    loop = parts.loop()
    loop.run()
    assert parts.events == ["compile", ("save", 10, 10)]
    assert loop.stop_signal == signal.SIGINT


def test_a_loggers_error_is_raised_after_saving():
    parts = Counting(error_at=10)
    with pytest.raises(ValueError, match="from a callback"):
        parts.loop().run()
    assert parts.events == ["compile", ("validate", 10, 10), ("save", 10, 10)]
