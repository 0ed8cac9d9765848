"""Everything that can refuse a config, done before a run's folder is written."""

import logging
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.config.data import config_key
from jaxmt.config.heads import heads_named
from jaxmt.config.schema import STEP_LIST
from jaxmt.data.batches import BatchPlan
from jaxmt.data.checks import check_sources, check_vocabulary
from jaxmt.data.corpus import Corpus
from jaxmt.data.prepared import TrainingSet, prepare_training_set, review_dropped
from jaxmt.data.tokenizing.base import SIDES
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import bleu_metric, settle_tokenizer
from jaxmt.inference.translator import encode_lines
from jaxmt.models.base import Seq2Seq, param_shapes
from jaxmt.models.heads import closed_gates
from jaxmt.tokens import UNK
from jaxmt.training.recipe import Recipe
from jaxmt.training.schedules import rates_in_force
from jaxmt.training.starting import Start, start_of
from jaxmt.training.updates import plan_batches

log = logging.getLogger(__name__)


class Prepared(NamedTuple):
    start: Start
    width: int | None
    pairs: dict[str, int]
    longest_source: int
    bleu_tokenizer: str
    data: TrainingSet
    plan: BatchPlan

    def seen(self) -> np.ndarray | None:
        """Hashes of all sentences that the weights will have been trained on, if that can be known."""
        return None if self.start.seen is None else np.union1d(self.start.seen, self.data.hashes())


def prepare(config: Config, corpus: Corpus, start: Start | None = None) -> Prepared:
    check_sources(config.data)
    _require_saved(config)
    bleu_tokenizer = settle_tokenizer(config.decode.bleu_tokenizer, corpus.held["valid"].references[0])
    bleu_metric(bleu_tokenizer)
    start = start or start_of(config, corpus)
    tokenizer, parent = start.tokenizer, start.parent
    for (split, held), (i, side) in product(corpus.held.items(), enumerate(SIDES)):
        try:
            encoded = encode_lines(tokenizer, lines := [pair[i] for pair in held.pairs], side)
        except JaxmtError as error:
            raise JaxmtError(f"{config_key(split)}: {error}") from None
        if split == "valid":
            check_vocabulary(config.data, tokenizer, side, lines, encoded)
    for tag in filter(None, (source.tag for source in config.data.train)):
        if UNK in tokenizer.encode([tag], "source")[0]:
            raise JaxmtError(f"The tag {tag} is unknown to this tokenizer. Use one of its words, or learn a new one.")
    model, data = build_model(config.model, tokenizer.size), prepare_training_set(corpus, tokenizer)
    review_dropped(data, config.data)
    plan = plan_batches(config, data, model.packs)
    Recipe.of(config.train).require_freezable(param_shapes(model))
    require_heads(config, model)
    width = getattr(model, "width", None)
    rates = rates_in_force(config.train, config.train.steps, width)
    if rates.warmup > rates.steps:
        log.warning(
            f"train.warmup is {rates.warmup} and train.steps {rates.steps}, so the rate never reaches its peak."
        )
    pairs = {**data.counts, "valid": len(corpus.valid), "test": len(corpus.test)}
    for split in "valid", "test":
        pairs[f"{split}_in_train"] = corpus.overlap[split]
        if parent and start.seen is not None:
            pairs[f"{split}_in_parent"] = int(np.isin(corpus.held[split].hashes[:, 0], start.seen).sum())
    if parent and start.seen is None:
        log.warning(
            f"The training data of {parent.folder} is not at hand, so any overlap with these test sets is unknown."
        )
    longest = max(int(data.source.lengths.max()), parent.longest_source if parent else 0)
    return Prepared(start, width, pairs, longest, bleu_tokenizer, data, plan)


def require_heads(config: Config, model: Seq2Seq) -> None:
    if heads := heads_named(config.decode.mask_heads):
        closed_gates(model, param_shapes(model), heads)


def _require_saved(config: Config) -> None:
    train = config.train
    for name in config.decode.weights, *train.keep:
        if name == "average" and train.average_last == 1:
            raise JaxmtError("The weights `average` need train.average_last above 1. Or name them, as in last-3.")
        for step in map(int, name.split(",") if STEP_LIST.fullmatch(name) else ()):
            if step != train.steps and step not in range(train.checkpoint_every, train.steps, train.checkpoint_every):
                raise JaxmtError(
                    f"The weights {name} are asked for, but step {step} is never saved. "
                    "Name multiples of train.checkpoint_every, up to train.steps."
                )
