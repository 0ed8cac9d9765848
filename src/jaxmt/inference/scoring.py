"""A model's scores on a set of pairs."""

import math
from collections.abc import Sequence
from typing import Any

from jaxmt.data.text import require_parallel
from jaxmt.evaluation.metrics import Scorer
from jaxmt.inference.translator import Translator, encode_lines
from jaxmt.tokens import UNK


def token_loss(
    translator: Translator, sources: Sequence[str], references: Sequence[str], batch_size: int | None = None
) -> float:
    """The mean negative log-probability of a reference token, without smoothing."""
    scores = translator.score(sources, references, batch_size)
    return -sum(score.log_prob for score in scores) / sum(score.tokens for score in scores)


def perplexity(loss: float) -> float:
    return math.exp(min(loss, 700))


def translate_and_score(
    translator: Translator, sources: Sequence[str], references: Sequence[Sequence[str]], **options: Any
) -> tuple[list[str], dict[str, Any]]:
    """`references` has one list of lines for each reference. The perplexity is that of the first."""
    require_parallel(source=sources, reference=references[0])
    scorer = Scorer(references, options.pop("bleu_tokenizer", None) or translator.settings.bleu_tokenizer)
    translations = translator.translate(sources, **options)
    scores = scorer.scores(translations)
    scores["perplexity"] = perplexity(token_loss(translator, sources, references[0], options.get("batch_size")))
    if translator.tokenizer.has_unknown_words:
        scores["no_unk"] = _without_unknown_words(translator, sources, scorer, options)
    return translations, {**scores, "weights": translator.weights}


def _without_unknown_words(
    translator: Translator, sources: Sequence[str], scorer: Scorer, options: dict[str, Any]
) -> dict[str, Any] | None:
    """Bahdanau's "No UNK" column: pairs wholly in the shortlists, translated with the unknown word banned."""
    tokenizer = translator.tokenizer
    sides = encode_lines(tokenizer, sources, "source"), encode_lines(tokenizer, scorer.references[0], "target")
    known = [i for i, (source, reference) in enumerate(zip(*sides, strict=True)) if UNK not in source + reference]
    if not known:
        return None
    translations = translator.translate([sources[i] for i in known], **{**options, "allow_unknown": False})
    return Scorer([[lines[i] for i in known] for lines in scorer.given], scorer.tokenizer).scores(translations)
