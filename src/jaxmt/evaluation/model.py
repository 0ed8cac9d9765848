"""A model's scores on a set of pairs."""

import math
from collections.abc import Sequence
from typing import Any

from jaxmt.data.text import clean, require_parallel
from jaxmt.evaluation.metrics import corpus_scores
from jaxmt.runs.translator import Translator, encode_lines
from jaxmt.tokens import UNK


def token_loss(translator: Translator, sources: Sequence[str], references: Sequence[str]) -> float:
    """The mean negative log-probability of a reference token, without smoothing."""
    scores = translator.score(sources, references)
    return -sum(score.log_prob for score in scores) / sum(score.tokens for score in scores)


def perplexity(loss: float) -> float:
    return math.exp(min(loss, 700))


def translate_and_score(
    translator: Translator, sources: Sequence[str], references: Sequence[str], **options: Any
) -> tuple[list[str], dict[str, Any]]:
    require_parallel(source=sources, reference=references)
    references, tokenizer = [clean(line) for line in references], translator.settings.bleu_tokenizer
    translations = translator.translate(sources, **options)
    scores = corpus_scores(translations, references, tokenizer)
    scores["perplexity"] = perplexity(token_loss(translator, sources, references))
    if UNK not in translator.tokenizer.unwritable(allow_unknown=True):
        scores["no_unk"] = _without_unknown_words(translator, sources, references, options)
    return translations, scores


def _without_unknown_words(
    translator: Translator, sources: Sequence[str], references: Sequence[str], options: dict[str, Any]
) -> dict[str, Any] | None:
    """Bahdanau's "No UNK" column: pairs wholly in the shortlists, translated with <unk> banned."""
    tokenizer = translator.tokenizer
    ids = zip(encode_lines(tokenizer, sources, "source"), encode_lines(tokenizer, references, "target"), strict=True)
    known = [i for i, (source, reference) in enumerate(ids) if UNK not in source + reference]
    if not known:
        return None
    translations = translator.translate([sources[i] for i in known], **{**options, "allow_unknown": False})
    return corpus_scores(translations, [references[i] for i in known], translator.settings.bleu_tokenizer)
