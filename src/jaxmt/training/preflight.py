"""Everything that can refuse a config, done before a run's folder is written."""

import logging
from typing import NamedTuple

import numpy as np

from jaxmt.config import Config
from jaxmt.data.checks import check_sources
from jaxmt.data.corpus import Corpus, source_hashes
from jaxmt.data.prepared import prepare_tokenizer, prepare_training_set, review_dropped
from jaxmt.data.tokenizer import SIDES, Tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import bleu_metric, settle_tokenizer
from jaxmt.models.base import Params, param_shapes
from jaxmt.models.building import build_model
from jaxmt.runs.checkpoints import named_leaves
from jaxmt.runs.run import CONFIG, Run
from jaxmt.runs.translator import encode_lines
from jaxmt.training.exposure import parent_of, trained_sources
from jaxmt.training.updates import plan_batches

log = logging.getLogger(__name__)


class Prepared(NamedTuple):
    tokenizer: Tokenizer
    params: Params | None
    """Of `train.init_from`."""
    pairs: dict[str, int]
    longest_source: int
    sources: np.ndarray | None
    """Hashes of all that the weights will have been trained on, if that can be known."""
    bleu_tokenizer: str


def starting_point(init_from: str) -> tuple[Run, Params]:
    """A run with its final weights, or with those of one of its checkpoints."""
    run, weights = parent_of(init_from)
    return run, run.params(weights)


def prepare(config: Config, corpus: Corpus) -> Prepared:
    check_sources(config.data)
    bleu_tokenizer = settle_tokenizer(config.decode.bleu_tokenizer, corpus.references["valid"])
    bleu_metric(bleu_tokenizer)
    parent, params = starting_point(config.train.init_from) if config.train.init_from else (None, None)
    if parent and parent.config.tokenizer != config.tokenizer:
        raise JaxmtError(
            f"train.init_from reuses the tokenizer of {parent.folder}, so `tokenizer` must be as in its config. "
            f"Start yours with `extends: {parent.folder / CONFIG}`."
        )
    tokenizer = parent.tokenizer if parent else prepare_tokenizer(corpus, config.tokenizer)
    for split, held in ("valid", corpus.valid), ("test", corpus.test):
        try:
            for i, side in enumerate(SIDES):
                encode_lines(tokenizer, [pair[i] for pair in held], side)
        except JaxmtError as error:
            raise JaxmtError(f"data.{split}: {error}") from None
    model, data = build_model(config.model, tokenizer.size), prepare_training_set(corpus, tokenizer)
    review_dropped(data, config.data)
    plan_batches(config, data, model.packs)
    shapes = param_shapes(model)
    if params is not None:
        _require_same_shapes(params, shapes)
    pairs = {**data.counts, "valid": len(corpus.valid), "test": len(corpus.test)}
    pairs |= {f"{split}_in_train": count for split, count in corpus.overlap.items()}
    inherited = trained_sources(parent) if parent else np.empty(0, np.uint64)
    if parent and inherited is None:
        log.warning(f"The training data of {parent.folder} is gone, so its overlap with these test sets is unknown.")
    if parent and inherited is not None:
        for split, held in ("valid", corpus.valid), ("test", corpus.test):
            pairs[f"{split}_in_parent"] = int(np.isin(source_hashes(source for source, _ in held), inherited).sum())
    sources = None if inherited is None else np.union1d(inherited, data.source_hashes())
    longest = max(int(data.source.lengths.max()), parent.longest_source if parent else 0)
    return Prepared(tokenizer, params, pairs, longest, sources, bleu_tokenizer)


def _require_same_shapes(given: Params, wanted: Params) -> None:
    theirs, ours = ({name: leaf.shape for name, leaf in named_leaves(p, "/").items()} for p in (given, wanted))
    for name in sorted(theirs.keys() | ours.keys()):
        if theirs.get(name) != ours.get(name):
            raise JaxmtError(
                f"The weights of train.init_from don't fit this model: {name} is {theirs.get(name, 'absent')} "
                f"there and {ours.get(name, 'absent')} here. Use the same `model` settings."
            )
