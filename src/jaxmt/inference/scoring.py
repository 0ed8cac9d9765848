"""Translates a test set, and measures the model's BLEU, chrF and perplexity on it."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypedDict, Unpack

from jaxmt.data.text import clean, require_parallel
from jaxmt.data.tokenizing.shortlists import Words
from jaxmt.evaluation.metrics import CorpusScores, Scorer
from jaxmt.inference.encoding import encode_lines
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
    """These are a model's scores on a test set. They add the keys below to BLEU and chrF.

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


def token_loss(translator: Translator, sources: Sequence[str], references: Sequence[str]) -> float:
    """Return the mean negative log-probability of a reference token, without label smoothing."""
    forced = translator.force(sources, references)
    return _total_loss(forced) / _total_tokens(forced)


def count_characters(reference: str) -> int:
    """Count a line's characters, and one more for its end, as the end token counts too."""
    return len(clean(reference)) + 1


def perplexity(loss: float) -> float:
    """Return the perplexity for a mean loss in nats. It is finite however large the loss is."""
    return math.exp(min(loss, MAX_LOSS))


def translate_and_score(
    translator: Translator,
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    **options: Unpack[SearchOptions],
) -> Evaluation:
    """Translate the sources, and score the translations against the references.

    Args:
        translator: The model to evaluate.
        sources: The source lines.
        references: One list of lines for each reference. The perplexity is that of the first.
        **options: The options of `Translator.search`.

    Returns:
        The translations, the first reference's forced scores, and the scores of the whole set.
    """
    first_reference = references[0]
    require_parallel(source=sources, reference=first_reference)
    translator = translator.masked(options.pop("mask_heads", None))
    bleu_tokenizer = options.pop("bleu_tokenizer", None)
    if not bleu_tokenizer:
        bleu_tokenizer = translator.settings.bleu_tokenizer
    scorer = Scorer(references, bleu_tokenizer)

    best = [n_best[0] for n_best in translator.search(sources, **options)]
    translations = [translation.text for translation in best]
    forced = translator.force(sources, first_reference, options.get("batch_size"))
    loss = _total_loss(forced)

    optional: _OptionalScores = {}
    if isinstance(translator.tokenizer, Words):
        optional["no_unk"] = _score_without_unknown_words(translator, sources, scorer, options)
    # An unknown word stands for any characters at no cost, which would flatter this measure.
    if not translator.tokenizer.has_unknown_words:
        characters = sum(count_characters(line) for line in first_reference)
        optional["character_perplexity"] = perplexity(loss / characters)
    if translator.settings.mask_heads:
        optional["mask_heads"] = translator.settings.mask_heads

    scores: EvaluationScores = {
        **scorer.scores(translations),
        "split_lines": sum(1 for translation in best if translation.parts),
        "perplexity": perplexity(loss / _total_tokens(forced)),
        **optional,
        "weights": translator.weights,
    }
    return Evaluation(translations, forced, scores)


def _total_loss(forced: Sequence[ForcedScore]) -> float:
    return -sum(score.log_prob for score in forced)


def _total_tokens(forced: Sequence[ForcedScore]) -> int:
    return sum(score.tokens for score in forced)


def _score_without_unknown_words(
    translator: Translator, sources: Sequence[str], scorer: Scorer, options: SearchOptions
) -> CorpusScores | None:
    """Score the pairs that have no unknown word, translated with the unknown word banned.

    This is the "No UNK" column of Bahdanau's Table 1. It is None if there are no such pairs.
    """
    source_ids = encode_lines(translator.tokenizer, sources, "source")
    reference_ids = encode_lines(translator.tokenizer, scorer.references[0], "target")
    known = []
    for index, (source, reference) in enumerate(zip(source_ids, reference_ids, strict=True)):
        if UNK not in source and UNK not in reference:
            known.append(index)
    if not known:
        return None

    def known_lines(lines: Sequence[str]) -> list[str]:
        return [lines[index] for index in known]

    options = {**options, "allow_unknown": False}
    translations = translator.translate(known_lines(sources), **options)
    references = [known_lines(lines) for lines in scorer.raw_references]
    return Scorer(references, scorer.tokenizer).scores(translations)
