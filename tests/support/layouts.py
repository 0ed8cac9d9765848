"""One real update of a tiny model on whatever devices there are. As a script: of every architecture."""

import json
import sys
from pathlib import Path

import jax
import numpy as np

from jaxmt import parallel, runtime
from jaxmt.config.schema import TrainConfig
from jaxmt.training.optimizer import build_optimizer
from jaxmt.training.step import StepInput, TrainState
from jaxmt.training.updates import mapped_step
from support.architectures import CONFIGS, padded, sentence, tiny

rng = np.random.default_rng(4)
PAIRS = [(sentence(rng, s), sentence(rng, t)) for s, t in [(5, 6), (2, 2), (4, 1), (3, 5), (5, 3)]]
PLAIN = TrainConfig(optimizer="sgd", clip_norm=None, label_smoothing=0)


def step_arguments(params, parts=1, step=1):
    rows = parallel.local_rows(len(PAIRS), parts)
    source, target = (padded([*side, []], 6)[np.minimum(rows, len(PAIRS))] for side in zip(*PAIRS, strict=True))
    scalars = (np.full(len(rows), x) for x in (np.uint32(1), np.int32(step), np.float32(1), np.int32(0)))
    state = parallel.replicate(TrainState(jax.tree.map(np.copy, params), build_optimizer(PLAIN).init(params)))
    return state, StepInput(source, target, rows, *scalars)


def loss_and_gradient(model, params, parts=1, step=1, **train):
    update = mapped_step(model, PLAIN.model_copy(update=train))
    state, result = jax.device_get(update(*step_arguments(params, parts, step)))
    changes = jax.tree.leaves(jax.tree.map(np.subtract, params, state.params))
    return float(result.loss_sum / result.tokens), np.concatenate([change.ravel() for change in changes])


if __name__ == "__main__":
    runtime.use_compilation_cache()
    results = {name: loss_and_gradient(*tiny(name), parts=2) for name in CONFIGS}
    Path(sys.argv[1]).write_text(json.dumps({name: [loss, g.tolist()] for name, (loss, g) in results.items()}))
