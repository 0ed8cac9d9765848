"""Translates a test set, and measures the model's scores and perplexity on it."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from jaxmt.config.checking import check
from jaxmt.config.schema import DecodeConfig
from jaxmt.data.eval_sets import EvalSet
from jaxmt.data.text import clean, require_parallel
from jaxmt.data.tokenizing.shortlists import Words
from jaxmt.evaluation.metrics import Counts, Scorer
from jaxmt.evaluation.scored_lines import ScoredLines
from jaxmt.evaluation.scores import CorpusScores
from jaxmt.inference.encoding import encode_lines
from jaxmt.inference.languages import directions_of, mark_sources
from jaxmt.inference.options import SearchOptions
from jaxmt.inference.results import ForcedScore
from jaxmt.inference.translator import Translator
from jaxmt.tokens import UNK

MAX_LOSS = 700
"""The exponential of a larger loss would soon overflow a float."""


class _OptionalScores(TypedDict, total=False):
    """These are the keys of `EvaluationScores` that only some models have."""

    no_unk: CorpusScores | None
    character_perplexity: float
    mask_heads: str


class EvaluationScores(CorpusScores, _OptionalScores):
    """These are a model's scores on a test set. They add the keys below to those of the metrics.

    Attributes:
        split_lines: The number of lines that were translated one sentence at a time.
        perplexity: The perplexity per token of the first reference.
        no_unk: For a word shortlist only, the scores of the pairs without unknown words. It is
            None if there are no such pairs.
        character_perplexity: The perplexity per character. It is left out for a vocabulary with
            an unknown word.
        mask_heads: The attention heads that were switched off, if there were any.
        weights: Which checkpoints were used, in words.
    """

    split_lines: int
    perplexity: float
    weights: str


class Evaluation(NamedTuple):
    """An evaluation holds a model's scores on a test set, and the output behind them."""

    translations: list[str]
    forced: list[ForcedScore]
    """These are the scores of the first reference's lines."""
    scores: EvaluationScores
    counts: Counts


def token_loss(translator: Translator, sources: Sequence[str], references: Sequence[str]) -> float:
    """Return the mean negative log-probability of a reference token, without label smoothing."""
    forced = translator.force(sources, references)
    return -sum(score.log_prob for score in forced) / sum(score.tokens for score in forced)


def losses_by_direction(
    lines: ScoredLines, forced: Sequence[ForcedScore], lengths: Sequence[int] | None = None
) -> dict[str, float]:
    """Return each direction's loss per token, or per unit of each line's `lengths`."""
    if lengths is None:
        lengths = [score.tokens for score in forced]
    losses = {}
    for direction, rows in lines.rows.items():
        total_loss = -sum(forced[index].log_prob for index in rows)
        losses[direction] = total_loss / sum(lengths[index] for index in rows)
    return losses


def count_characters(reference: str) -> int:
    """Count a line's characters, and one more for its end, as the end token counts too."""
    return len(clean(reference)) + 1


def perplexity(loss: float) -> float:
    """Return the perplexity for a mean loss in nats. It is finite however large the loss is."""
    return math.exp(min(loss, MAX_LOSS))


def mean_perplexity(losses: dict[str, float]) -> float:
    """Return the mean of the directions' perplexities."""
    return fmean(map(perplexity, losses.values()))


def evaluate_set(
    translator: Translator, eval_set: EvalSet, **options: Unpack[SearchOptions]
) -> Evaluation:
    """Translate and score a validation or test set, each line in its own direction."""
    sources = eval_set.sources_for(translator.tokenizer)
    return translate_and_score(
        translator, sources, eval_set.references, eval_set.directions, **options
    )


def translate_and_score(
    translator: Translator,
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    directions: Sequence[str] | None = None,
    **options: Unpack[SearchOptions],
) -> Evaluation:
    """Translate the sources, and score the translations against the references.

    Args:
        translator: The model to evaluate.
        sources: The source lines.
        references: One list of lines for each reference. The perplexity is that of the first.
        directions: The direction of each line, if the scores are to be given by direction.
        **options: The options of `Translator.search`.

    Returns:
        The translations, the first reference's forced scores, and the scores of the whole set.
    """
    first_reference = references[0]
    require_parallel(source=sources, reference=first_reference)
    translator = translator.masked(options.pop("mask_heads", None))
    tokenizer = translator.tokenizer
    to = options.pop("to", None)
    from_ = options.pop("from_", None)
    sources = mark_sources(tokenizer, sources, to, from_)
    if directions is None:
        directions = directions_of(tokenizer, sources, to, from_)
    scorer = _scorer(translator, sources, references, directions, options)

    best = [n_best[0] for n_best in translator.search(sources, **options)]
    translations = [translation.text for translation in best]
    forced = translator.force(sources, first_reference, options.get("batch_size"))
    counts = scorer.counts(translations)
    corpus_scores = scorer.scores(translations, counts)
    by_direction = corpus_scores.get("by_direction", {})

    token_losses = losses_by_direction(scorer.lines, forced)
    for direction, direction_scores in by_direction.items():
        direction_scores["perplexity"] = perplexity(token_losses[direction])

    optional: _OptionalScores = {}
    if isinstance(tokenizer, Words):
        optional["no_unk"] = _score_without_unknown_words(translator, sources, scorer, options)
    # An unknown word stands for any characters at no cost, which would flatter this measure.
    if not tokenizer.has_unknown_words:
        characters = [count_characters(line) for line in first_reference]
        character_losses = losses_by_direction(scorer.lines, forced, characters)
        optional["character_perplexity"] = mean_perplexity(character_losses)
        for direction, direction_scores in by_direction.items():
            direction_scores["character_perplexity"] = perplexity(character_losses[direction])
    if translator.settings.mask_heads:
        optional["mask_heads"] = translator.settings.mask_heads

    scores: EvaluationScores = {
        **corpus_scores,
        "split_lines": sum(1 for translation in best if translation.parts),
        "perplexity": mean_perplexity(token_losses),
        **optional,
        "weights": translator.weights,
    }
    return Evaluation(translations, forced, scores, counts)


def _scorer(
    translator: Translator,
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    directions: Sequence[str] | None,
    options: SearchOptions,
) -> Scorer:
    """Return the scorer that a call's options, or else the run's settings, ask for."""
    chosen = {key: options.get(key) for key in ("bleu_tokenizer", "metrics") if options.get(key)}
    settings = check(DecodeConfig, translator.settings.model_dump() | chosen)
    plain_sources = [translator.tokenizer.split_start(clean(line))[1] for line in sources]
    return Scorer(references, settings.bleu_tokenizer, settings.metrics, plain_sources, directions)


def _score_without_unknown_words(
    translator: Translator, sources: Sequence[str], scorer: Scorer, options: SearchOptions
) -> CorpusScores | None:
    """Score the pairs that have no unknown word, translated with the unknown word banned.

    This is the "No UNK" column of Bahdanau's Table 1. It is None if there are no such pairs.
    """
    source_ids = encode_lines(translator.tokenizer, sources, "source")
    reference_ids = encode_lines(translator.tokenizer, scorer.references[0], "target")
    pairs = zip(source_ids, reference_ids, strict=True)
    is_known = np.array([UNK not in source and UNK not in reference for source, reference in pairs])
    known_scorer = scorer.only(is_known)
    if not known_scorer.lines.size:
        return None

    # A blank line is not translated.
    known_sources = [line if known else "" for line, known in zip(sources, is_known, strict=True)]
    options = {**options, "allow_unknown": False}
    return known_scorer.scores(translator.translate(known_sources, **options))
