"""BLEU and chrF, from sacreBLEU."""

from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF

from jaxmt.config.checking import check
from jaxmt.config.schema import DecodeConfig
from jaxmt.data.text import require_parallel
from jaxmt.errors import JaxmtError


def bleu_metric(tokenizer: str) -> BLEU:
    check(DecodeConfig, {"bleu_tokenizer": tokenizer})
    return BLEU(tokenize=tokenizer, force=True)  # `force` only silences a warning about tokenised text


def bleu(translations: Sequence[str], references: Sequence[str], tokenizer: str = "13a") -> dict[str, Any]:
    # sacreBLEU would score lists of unequal length without a word.
    require_parallel(translation=translations, reference=references)
    if not references:
        raise JaxmtError("There are no sentences to score.")
    metric = bleu_metric(tokenizer)
    score = metric.corpus_score(translations, [references]).score
    return {"bleu": score, "signature": str(metric.get_signature())}


def corpus_scores(translations: Sequence[str], references: Sequence[str], tokenizer: str = "13a") -> dict[str, Any]:
    scores, chrf = bleu(translations, references, tokenizer), CHRF()
    score = chrf.corpus_score(translations, [references]).score
    return {
        **scores,
        "chrf": score,
        "chrf_signature": str(chrf.get_signature()),
        "sentences": len(references),
    }
