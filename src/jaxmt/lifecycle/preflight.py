"""Everything that can refuse a config, done before a run's folder is written."""

import logging
import math
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.assembly.training import resolve_rates, step_settings
from jaxmt.config import Config
from jaxmt.config.data import config_key
from jaxmt.config.heads import heads_named
from jaxmt.config.schema import STEP_LIST
from jaxmt.data.batches import BatchPlan
from jaxmt.data.checks import check_sources, check_vocabulary
from jaxmt.data.corpus import Corpus
from jaxmt.data.prepared import TrainingSet, prepare_training_set, review_dropped
from jaxmt.data.tokenizing.base import SIDES, Tokenizer
from jaxmt.data.tokenizing.shortlists import Words
from jaxmt.data.unknown_characters import require_spellable, warn_of_unknown
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import bleu_metric, settle_tokenizer
from jaxmt.inference.encoding import encode_lines, require_starts
from jaxmt.inference.head_gates import closed_gates
from jaxmt.lifecycle.updates import plan_batches
from jaxmt.lifecycle.warm_start import Start, start_of
from jaxmt.models.base import Seq2Seq, param_shapes
from jaxmt.tokens import UNK
from jaxmt.training.freezing import require_freezable

log = logging.getLogger(__name__)

SAMPLED_PAIRS = 50_000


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
    bleu_tokenizer = settle_tokenizer(
        config.decode.bleu_tokenizer, corpus.held["valid"].references[0]
    )
    bleu_metric(bleu_tokenizer)
    start = start or start_of(config, corpus)
    tokenizer, parent = start.tokenizer, start.parent
    require_readable(corpus, tokenizer, corpus.held)
    for side, lines in zip(SIDES, zip(*corpus.valid, strict=True), strict=True):
        check_vocabulary(config.data, tokenizer, side, lines, encode_lines(tokenizer, lines, side))
    for tag in corpus.tags:
        if UNK in tokenizer.encode([tag], "source")[0]:
            raise JaxmtError(
                f"The tag {tag} is unknown to this tokenizer. Use one of its words, or learn a new one."
            )
    model, data = build_model(config.model, tokenizer.size), prepare_training_set(corpus, tokenizer)
    review_dropped(data, config.data)
    _require_learnable(corpus, tokenizer)
    plan = plan_batches(config, data, model.packs)
    require_freezable(config.train.freeze, param_shapes(model))
    require_heads(config, model)
    width = getattr(model, "width", None)
    rates = resolve_rates(config.train, config.train.steps, width)
    if rates.warmup > rates.steps:
        log.warning(
            f"train.warmup is {rates.warmup} and train.steps {rates.steps}, so the rate never reaches its peak."
        )
    pairs = {
        **data.counts,
        "withheld": corpus.withheld,
        "valid": len(corpus.valid),
        "test": len(corpus.test),
    }
    for split in "valid", "test":
        pairs[f"{split}_in_train"] = int(corpus.held[split].seen_in(data.hashes()).sum())
        if parent and start.seen is not None:
            pairs[f"{split}_in_parent"] = int(corpus.held[split].seen_in(start.seen).sum())
    if parent and start.seen is None:
        log.warning(
            f"The training data of {parent.folder} is not at hand, so any overlap with these test sets is unknown."
        )
    inherited = parent.manifest.longest_source if parent else None
    longest = max(int(data.source.lengths.max()), inherited or 0)
    return Prepared(start, width, pairs, longest, bleu_tokenizer, data, plan)


def require_readable(corpus: Corpus, tokenizer: Tokenizer, splits: Iterable[str]) -> None:
    """Refuse a validation or test set that the model could not translate or be scored on."""
    for split in splits:
        held = corpus.held[split]
        targets = [target for _, target in held.pairs]
        try:
            encode_lines(tokenizer, held.sources, "source")
            encoded = encode_lines(tokenizer, targets, "target")
            if not _is_meant(corpus):
                require_spellable(tokenizer, targets, encoded)
        except JaxmtError as error:
            raise JaxmtError(f"{config_key(split)}: {error}") from None


def _require_learnable(corpus: Corpus, tokenizer: Tokenizer) -> None:
    """Refuse training pairs that a vocabulary from elsewhere can't spell, or that start in the wrong way."""
    if isinstance(tokenizer, Words) or not (tokenizer.has_unknown_words or tokenizer.prefix):
        return
    stride = math.ceil(corpus.size / SAMPLED_PAIRS)
    sources, targets = zip(*islice(corpus.train(), 0, None, stride), strict=True)
    try:
        require_starts(tokenizer, sources)
        encoded = tokenizer.encode(targets, "target")
        if not _is_meant(corpus):
            require_spellable(tokenizer, targets, encoded)
    except JaxmtError as error:
        sampled = f", counting one line in {stride}" if stride > 1 else ""
        raise JaxmtError(f"data.train{sampled}: {error}") from None
    warn_of_unknown(tokenizer, targets, encoded, "target")


def _is_meant(corpus: Corpus) -> bool:
    return any(source.as_is for source in corpus.config.train)


def require_heads(config: Config, model: Seq2Seq) -> None:
    if heads := heads_named(config.decode.mask_heads):
        closed_gates(model, param_shapes(model), heads)


def _require_saved(config: Config) -> None:
    train = config.train
    for name in config.decode.weights, *train.keep:
        if name == "average" and train.average_last == 1:
            raise JaxmtError(
                "The weights `average` need train.average_last above 1. Or name them, as in last-3."
            )
        for step in map(int, name.split(",") if STEP_LIST.fullmatch(name) else ()):
            if step != train.steps and step not in range(
                train.checkpoint_every, train.steps, train.checkpoint_every
            ):
                raise JaxmtError(
                    f"The weights {name} are asked for, but step {step} is never saved. "
                    "Name multiples of train.checkpoint_every, up to train.steps."
                )
