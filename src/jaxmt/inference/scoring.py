"""A model's scores on a set of pairs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NotRequired

from jaxmt.data.text import clean, require_parallel
from jaxmt.data.tokenizing.shortlists import Words
from jaxmt.evaluation.metrics import CorpusScores, Scorer
from jaxmt.inference.encoding import encode_lines
from jaxmt.inference.translator import ForcedScore, Translator
from jaxmt.tokens import UNK


class EvaluationScores(CorpusScores):
    split_lines: int
    perplexity: float
    no_unk: NotRequired[CorpusScores | None]
    character_perplexity: NotRequired[float]
    mask_heads: NotRequired[str]
    weights: str


class Evaluation(NamedTuple):
    translations: list[str]
    forced: list[ForcedScore]
    """Of the first reference."""
    scores: dict[str, Any]


def token_loss(translator: Translator, sources: Sequence[str], references: Sequence[str]) -> float:
    """The mean negative log-probability of a reference token, without smoothing."""
    scores = translator.force(sources, references)
    return -sum(score.log_prob for score in scores) / sum(score.tokens for score in scores)


def count_characters(reference: str) -> int:
    """Its end counts as one, as it does among tokens."""
    return len(clean(reference)) + 1


def perplexity(loss: float) -> float:
    return math.exp(min(loss, 700))


def translate_and_score(
    translator: Translator,
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    **options: Any,
) -> Evaluation:
    """`references` has one list of lines for each reference. The perplexity is that of the first."""
    require_parallel(source=sources, reference=references[0])
    translator = translator.masked(options.pop("mask_heads", None))
    scorer = Scorer(
        references, options.pop("bleu_tokenizer", None) or translator.settings.bleu_tokenizer
    )
    best = [found[0] for found in translator.search(sources, **options)]
    translations = [each.text for each in best]
    scores = scorer.scores(translations)
    scores["split_lines"] = sum(bool(each.parts) for each in best)
    forced = translator.force(sources, references[0], options.get("batch_size"))
    loss = -sum(score.log_prob for score in forced)
    scores["perplexity"] = perplexity(loss / sum(score.tokens for score in forced))
    if isinstance(translator.tokenizer, Words):
        scores["no_unk"] = _without_unknown_words(translator, sources, scorer, options)
    if not translator.tokenizer.has_unknown_words:  # which would cost it nothing to spell
        scores["character_perplexity"] = perplexity(
            loss / sum(map(count_characters, references[0]))
        )
    if masked := translator.settings.mask_heads:
        scores["mask_heads"] = masked
    return Evaluation(translations, forced, {**scores, "weights": translator.weights})


def _without_unknown_words(
    translator: Translator, sources: Sequence[str], scorer: Scorer, options: dict[str, Any]
) -> dict[str, Any] | None:
    """Bahdanau's "No UNK" column: pairs wholly in the shortlists, translated with the unknown word banned."""
    tokenizer = translator.tokenizer
    sides = (
        encode_lines(tokenizer, sources, "source"),
        encode_lines(tokenizer, scorer.references[0], "target"),
    )
    known = [
        i
        for i, (source, reference) in enumerate(zip(*sides, strict=True))
        if UNK not in source + reference
    ]
    if not known:
        return None
    translations = translator.translate(
        [sources[i] for i in known], **{**options, "allow_unknown": False}
    )
    return Scorer([[lines[i] for i in known] for lines in scorer.given], scorer.tokenizer).scores(
        translations
    )


characters = count_characters  # TRANSITIONAL
