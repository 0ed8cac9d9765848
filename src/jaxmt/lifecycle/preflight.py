"""Prepares and checks all that a config needs, before anything is written to the run's folder."""

import logging
import math
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.assembly.training import resolve_rates
from jaxmt.config import Config
from jaxmt.config.data import config_key
from jaxmt.config.heads import heads_named
from jaxmt.config.schema import BEST_BY, STEP_LIST, TrainConfig
from jaxmt.data.batches import BatchPlan
from jaxmt.data.checks import check_sources, check_vocabulary
from jaxmt.data.corpus import Corpus
from jaxmt.data.dropped import review_dropped
from jaxmt.data.language_checks import (
    require_known_languages,
    require_languages,
    require_pairs_in_each_direction,
)
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.presplit import language_starts, marked_pairs
from jaxmt.data.synthetic import with_teachers_seen
from jaxmt.data.tokenizing.base import SIDES, Tokenizer
from jaxmt.data.tokenizing.shortlists import Words
from jaxmt.data.training_set import TrainingSet
from jaxmt.data.unknown_characters import require_spellable, warn_of_unknown
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.registry import metrics_of
from jaxmt.inference.encoding import encode_lines, require_starts
from jaxmt.inference.head_gates import closed_gates
from jaxmt.lifecycle.budget import with_resolved_steps
from jaxmt.lifecycle.updates import plan_batches
from jaxmt.lifecycle.warm_start import Start, start_of
from jaxmt.models.base import Seq2Seq, param_shapes
from jaxmt.tokens import UNK
from jaxmt.training.freezing import require_freezable

log = logging.getLogger(__name__)

SAMPLED_PAIRS = 50_000


class Prepared(NamedTuple):
    """All that a new run is made from."""

    config: Config
    """Holds the config, with `train.steps` in place of `train.epochs` or `train.flops`."""
    start: Start
    width: int | None
    """Gives the model's width, if it has one. The default learning rate depends on it."""
    pairs: dict[str, int]
    """Counts the pairs that are kept, dropped, held out and overlapping, for the manifest."""
    longest_source: int
    """Counts the tokens of the longest source that this run or its parent trains on."""
    bleu_tokenizer: str
    data: TrainingSet
    plan: BatchPlan

    def seen(self) -> np.ndarray | None:
        """Return the hashes of all sentences that the weights will have seen, if that is known."""
        if self.start.seen is None:
            return None
        return np.union1d(self.start.seen, self.data.hashes())


def prepare(config: Config, corpus: Corpus, start: Start | None = None) -> Prepared:
    """Make a config's tokenizer, ids and batch plan, and refuse a config that can't be trained.

    A caller that already has the config's `start` passes it.
    """
    require_languages(config.data, config.data.splits)
    check_sources(config.data)
    bleu_tokenizer = validation_bleu_tokenizer(config, corpus)
    if start is None:
        start = start_of(config, corpus)
    start = start._replace(seen=with_teachers_seen(start.seen, config.data))
    tokenizer = start.tokenizer
    require_readable(corpus, tokenizer, corpus.eval_sets)
    _require_suitable_vocabulary(config, corpus, tokenizer)

    model = build_model(config.model, tokenizer.size)
    data = prepare_training_set(corpus, tokenizer)
    review_dropped(data, config.data)
    require_pairs_in_each_direction(data)
    _require_learnable(corpus, tokenizer)
    plan = plan_batches(config, data, model.packs)
    config = with_resolved_steps(config, model, plan)

    _require_saved_weights(config)
    require_freezable(config.train.freeze, param_shapes(model))
    require_heads(config, model)
    width = getattr(model, "width", None)
    _check_rates(config.train, width)

    longest_source = int(data.source.lengths.max())
    if start.parent:
        longest_source = max(longest_source, start.parent.manifest.longest_source or 0)
    return Prepared(
        config=config,
        start=start,
        width=width,
        pairs=_count_pairs(corpus, data, start),
        longest_source=longest_source,
        bleu_tokenizer=bleu_tokenizer,
        data=data,
        plan=plan,
    )


def validation_bleu_tokenizer(config: Config, corpus: Corpus) -> str:
    """Return the validation set's BLEU tokenizer, and refuse a metric that can't score any set."""
    metrics = metrics_of(config)
    for eval_set in corpus.tests.values():
        Scorer.of(eval_set, config.decode.bleu_tokenizer, metrics)
    return Scorer.of(corpus.eval_sets["valid"], config.decode.bleu_tokenizer, metrics).tokenizer


def require_readable(corpus: Corpus, tokenizer: Tokenizer, splits: Iterable[str]) -> None:
    """Refuse a validation or test set that the model could not translate or be scored on."""
    for split in splits:
        require_known_languages(corpus.config, tokenizer, split)
        eval_set = corpus.eval_sets[split]
        targets = [target for _, target in eval_set.pairs]
        try:
            encode_lines(tokenizer, eval_set.sources_for(tokenizer), "source")
            target_ids = encode_lines(tokenizer, targets, "target")
            if not _is_accepted_as_is(corpus):
                require_spellable(tokenizer, targets, target_ids)
        except JaxmtError as error:
            raise JaxmtError(f"{config_key(split)}: {error}") from None


def require_heads(config: Config, model: Seq2Seq) -> None:
    """Refuse a `decode.mask_heads` that names a head which the model doesn't have."""
    heads = heads_named(config.decode.mask_heads)
    if heads:
        closed_gates(model, param_shapes(model), heads)


def _require_saved_weights(config: Config) -> None:
    """Refuse a `decode.weights` or `train.keep` that names weights which are never saved."""
    train = config.train
    regular_steps = range(train.checkpoint_every, train.steps, train.checkpoint_every)
    for name in (config.decode.weights, *train.keep):
        if name == "average" and train.average_last == 1:
            raise JaxmtError(
                "The weights `average` need train.average_last above 1. Or name them, as in last-3."
            )
        best_by = BEST_BY.fullmatch(name)
        if best_by and best_by[1] not in ("loss", *metrics_of(config)):
            raise JaxmtError(
                f"The weights {name} are asked for, but validation does not measure {best_by[1]}. "
                "Add it to decode.metrics."
            )
        if not STEP_LIST.fullmatch(name):
            continue
        for step in map(int, name.split(",")):
            if step != train.steps and step not in regular_steps:
                raise JaxmtError(
                    f"The weights {name} are asked for, but step {step} is never saved. "
                    "Name multiples of train.checkpoint_every, up to train.steps."
                )


def _require_suitable_vocabulary(config: Config, corpus: Corpus, tokenizer: Tokenizer) -> None:
    """Refuse a vocabulary that doesn't suit the validation text, or that lacks one of the tags."""
    sources = corpus.eval_sets["valid"].sources_for(tokenizer)
    targets = [target for _, target in corpus.valid]
    for side, lines in zip(SIDES, (sources, targets), strict=True):
        check_vocabulary(config.data, tokenizer, side, lines, encode_lines(tokenizer, lines, side))
    try:
        starts = language_starts(corpus, tokenizer)
    except JaxmtError as error:
        raise JaxmtError(f"data.train: {error}") from None
    tags = [source.tag for source in config.data.train if source.tag]
    for tag in [*tags, *" ".join(starts.values()).split()]:
        if UNK in tokenizer.encode([tag], "source")[0]:
            raise JaxmtError(
                f"The tag {tag} is unknown to this tokenizer. "
                "Use one of its words, or learn a new one."
            )


def _require_learnable(corpus: Corpus, tokenizer: Tokenizer) -> None:
    """Refuse training pairs that an imported vocabulary can't spell, or that start wrongly.

    In a large corpus, this looks at an evenly spaced sample of the pairs.
    """
    lacks_languages = tokenizer.language_tokens("target") and not corpus.config.directions
    may_misread = tokenizer.has_unknown_words or tokenizer.prefix
    if not lacks_languages and (isinstance(tokenizer, Words) or not may_misread):
        return
    stride = math.ceil(corpus.size / SAMPLED_PAIRS)
    marked = marked_pairs(corpus, language_starts(corpus, tokenizer))
    sample = [pair for _, pair in islice(marked, 0, None, stride)]
    sources = [source for source, _ in sample]
    targets = [target for _, target in sample]
    try:
        require_starts(tokenizer, sources)
        target_ids = tokenizer.encode(targets, "target")
        if not _is_accepted_as_is(corpus):
            require_spellable(tokenizer, targets, target_ids)
    except JaxmtError as error:
        sampled = f", counting one line in {stride}" if stride > 1 else ""
        raise JaxmtError(f"data.train{sampled}: {error}") from None
    warn_of_unknown(tokenizer, targets, target_ids, "target")


def _is_accepted_as_is(corpus: Corpus) -> bool:
    """Return whether the user has set `as_is`, to train on text that looks wrong."""
    return any(source.as_is for source in corpus.config.train)


def _check_rates(train: TrainConfig, width: int | None) -> None:
    """Refuse a config that has no learning rate, and warn of a warm-up that never ends."""
    rates = resolve_rates(train, train.steps, width)
    if rates.warmup > rates.steps:
        log.warning(
            f"train.warmup is {rates.warmup} and train.steps {rates.steps}, "
            "so the rate never reaches its peak."
        )


def _count_pairs(corpus: Corpus, data: TrainingSet, start: Start) -> dict[str, int]:
    """Count each split's pairs, and the validation and test pairs that overlap with training."""
    pairs = {
        **data.counts,
        "withheld": corpus.withheld,
        "valid": len(corpus.valid),
        "test": len(corpus.test),
    }
    for name, count in corpus.filtered.items():
        pairs[f"filtered_{name}"] = count
    inherits = bool(start.parent or corpus.config.teachers)
    for split in ("valid", "test"):
        eval_set = corpus.eval_sets[split]
        pairs[f"{split}_in_train"] = int(eval_set.seen_in(data.hashes()).sum())
        if inherits and start.seen is not None:
            pairs[f"{split}_in_parent"] = int(eval_set.seen_in(start.seen).sum())
    if inherits and start.seen is None:
        models = [str(teacher.translated_by) for teacher in corpus.config.teachers]
        if start.parent:
            models.insert(0, str(start.parent.folder))
        log.warning(
            f"The training data of {' or '.join(models)} is not at hand, "
            "so any overlap with these test sets is unknown."
        )
    return pairs
