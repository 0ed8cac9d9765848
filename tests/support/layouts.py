"""One real update of a tiny model on all devices. As a script, it does every architecture."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from jaxmt.assembly.training import step_settings
from jaxmt.config.schema import TrainConfig
from jaxmt.lifecycle.updates import mapped_step
from jaxmt.system import parallel, runtime
from jaxmt.training.step import StepInput, first_state
from support.architectures import CONFIGS, padded, sentence, tiny

OPTIONS = {
    "r-drop": {"loss": "r_drop"},
    "muon": {"optimizer": "muon", "epsilon": 0.1},
    "frozen": {"freeze": "encoder_*", "moving_average": 0.9},
}
CASES = {name: (name, {}) for name in CONFIGS} | {
    case: ("gelu-unnormalised", x) for case, x in OPTIONS.items()
}
rng = np.random.default_rng(4)
PAIRS = [(sentence(rng, s), sentence(rng, t)) for s, t in [(5, 6), (2, 2), (4, 1), (3, 5), (5, 3)]]


def settings(**train):
    return step_settings(
        TrainConfig(**{"optimizer": "sgd", "clip_norm": None, "label_smoothing": 0, **train})
    )


def for_training(model, **numerics):
    return model.clone(numerics=replace(model.numerics, **{"fast_gradients": True, **numerics}))


def step_arguments(params, parts=1, step=1, **train):
    rows = parallel.local_rows(len(PAIRS), parts)
    source, target = (
        padded([*side, []], 6)[np.minimum(rows, len(PAIRS))] for side in zip(*PAIRS, strict=True)
    )
    scalars = (
        np.full(len(rows), x) for x in (np.uint32(1), np.int32(step), np.float32(1), np.int32(0))
    )
    state = parallel.replicate(jax.tree.map(np.array, first_state(settings(**train), params)))
    return state, StepInput(source, target, rows, *scalars)


def loss_and_gradient(model, params, parts=1, step=1, **train):
    update = mapped_step(for_training(model), settings(**train))
    state, result = jax.device_get(update(*step_arguments(params, parts, step, **train)))
    changes = jax.tree.leaves(jax.tree.map(np.subtract, params, state.params))
    return float(result.loss_sum / result.tokens), np.concatenate(
        [change.ravel() for change in changes]
    )


if __name__ == "__main__":
    runtime.configure()
    results = {
        case: loss_and_gradient(*tiny(name), parts=2, **train)
        for case, (name, train) in CASES.items()
    }
    Path(sys.argv[1]).write_text(
        json.dumps({name: [loss, g.tolist()] for name, (loss, g) in results.items()})
    )
