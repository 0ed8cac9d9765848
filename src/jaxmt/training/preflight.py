"""Everything that can refuse a config, done before a run's folder is written."""

import logging
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.data.batches import BatchPlan
from jaxmt.data.checks import check_sources, check_vocabulary
from jaxmt.data.corpus import Corpus, source_hashes
from jaxmt.data.prepared import prepare_training_set, review_dropped
from jaxmt.data.tokenizing.base import SIDES
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import bleu_metric, settle_tokenizer
from jaxmt.inference.translator import encode_lines
from jaxmt.models.base import param_shapes
from jaxmt.training.exposure import trained_sources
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
    sources: np.ndarray | None
    """Hashes of all that the weights will have been trained on, if that can be known."""
    bleu_tokenizer: str
    plan: BatchPlan


def prepare(config: Config, corpus: Corpus) -> Prepared:
    check_sources(config.data)
    bleu_tokenizer = settle_tokenizer(config.decode.bleu_tokenizer, corpus.references["valid"])
    bleu_metric(bleu_tokenizer)
    start = start_of(config, corpus)
    tokenizer, parent = start.tokenizer, start.parent
    for (split, held), (i, side) in product([("valid", corpus.valid), ("test", corpus.test)], enumerate(SIDES)):
        try:
            sentences = encode_lines(tokenizer, [pair[i] for pair in held], side)
        except JaxmtError as error:
            raise JaxmtError(f"data.{split}: {error}") from None
        if split == "valid":
            check_vocabulary(config.data, side, sentences)
    model, data = build_model(config.model, tokenizer.size), prepare_training_set(corpus, tokenizer)
    review_dropped(data, config.data)
    plan = plan_batches(config, data, model.packs)
    Recipe.of(config.train).require_freezable(param_shapes(model))
    width = getattr(model, "width", None)
    rates = rates_in_force(config.train, config.train.steps, width)
    if rates.warmup > rates.steps:
        log.warning(
            f"train.warmup is {rates.warmup} and train.steps {rates.steps}, so the rate never reaches its peak."
        )
    pairs = {**data.counts, "valid": len(corpus.valid), "test": len(corpus.test)}
    pairs |= {f"{split}_in_train": count for split, count in corpus.overlap.items()}
    inherited = trained_sources(parent) if parent else np.empty(0, np.uint64)
    if parent and inherited is None:
        log.warning(f"The training data of {parent.folder} is gone, so its overlap with these test sets is unknown.")
    if parent and inherited is not None:
        for split, lines in corpus.untagged.items():
            pairs[f"{split}_in_parent"] = int(np.isin(source_hashes(lines), inherited).sum())
    sources = None if inherited is None else np.union1d(inherited, data.source_hashes())
    longest = max(int(data.source.lengths.max()), parent.longest_source if parent else 0)
    return Prepared(start, width, pairs, longest, sources, bleu_tokenizer, plan)
