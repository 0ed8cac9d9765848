"""BLEU and chrF, from sacreBLEU. Every score in jaxmt comes from a `Scorer`."""

import logging
import unicodedata
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from jaxmt.config.checking import check
from jaxmt.config.schema import DecodeConfig
from jaxmt.data.text import BOM, clean, has_text, require_parallel
from jaxmt.data.writing_systems import has_word_dividers, is_chinese, is_mixed, is_unspaced
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.sentences import corpus_score, sentence_counts

log = logging.getLogger(__name__)

SIGNATURES = {"bleu": "signature", "chrf": "chrf_signature"}
_EXTRAS = {"ja-mecab": "ja", "ko-mecab": "ko"}


class MetricScores(TypedDict):
    bleu: float
    signature: str
    chrf: float
    chrf_signature: str


class CorpusScores(MetricScores):
    as_given: NotRequired[MetricScores]
    sentences: int


def resolve_bleu_tokenizer(name: str, references: Sequence[str]) -> str:
    """sacreBLEU's default splits at spaces, so it would take a Chinese or Thai sentence for one word."""
    name = check(DecodeConfig, {"bleu_tokenizer": name}).bleu_tokenizer
    if name != "auto":
        return name
    if is_mixed(references):
        raise JaxmtError(
            "The references mix scripts with and without spaces between words, so no one BLEU tokenizer suits them. "
            "Score each language as a set of its own, or name a tokenizer such as char with decode.bleu_tokenizer "
            "(--tokenize)."
        )
    if is_unspaced(references):
        return "zh" if is_chinese(references) else "char"
    return "intl" if has_word_dividers(references) else "13a"


def bleu_metric(tokenizer: str) -> BLEU:
    try:
        return BLEU(
            tokenize=tokenizer, force=True
        )  # `force` only leaves the check for tokenised text to Scorer
    except (RuntimeError, OSError, SystemExit) as error:  # sacreBLEU exits on some failed downloads
        if tokenizer in _EXTRAS:
            raise JaxmtError(
                f"{tokenizer} needs an extra: pip install 'sacrebleu[{_EXTRAS[tokenizer]}]'."
            ) from None
        raise JaxmtError(
            f"sacreBLEU could not fetch its {tokenizer} model ({error}). Use it once with a network, "
            "or copy the folder ~/.sacrebleu from a machine that has."
        ) from None


class Scorer:
    """Takes text as it was given, and scores it cleaned. `references` has one list of lines for each reference."""

    def __init__(self, references: Sequence[Sequence[str]], tokenizer: str = "auto") -> None:
        if not references or not all(any(map(has_text, lines)) for lines in references):
            raise JaxmtError(
                "There are no sentences to score: a reference is empty, or has only blank lines."
            )
        self.given, self.references = references, [list(map(clean, lines)) for lines in references]
        self.tokenizer = resolve_bleu_tokenizer(tokenizer, self.references[0])
        self.metrics: dict[str, Metric] = {"bleu": bleu_metric(self.tokenizer), "chrf": CHRF()}
        lacks_spaces = is_unspaced(self.references[0]) or (
            tokenizer == "13a" and has_word_dividers(self.references[0])
        )
        if tokenizer in ("13a", "intl") and lacks_spaces:
            log.warning(
                f"The references have no spaces between words, so BLEU with {tokenizer} means little. Use auto."
            )

    def counts(self, translations: Sequence[str]) -> dict[str, np.ndarray]:
        """Each metric's [sentence, count]."""
        # sacreBLEU would score lists of unequal length without a word.
        require_parallel(translation=translations, reference=self.references[0])
        cleaned = list(map(clean, translations))
        if (
            self.tokenizer != "none"
            and _looks_tokenised(cleaned)
            and not _looks_tokenised(self.references[0])
        ):
            log.warning(
                "Many lines end in a tokenized period (' .'), and the references don't. "
                "It looks like you forgot to detokenize, which may hurt the score."
            )
        return {
            name: sentence_counts(metric, cleaned, self.references)
            for name, metric in self.metrics.items()
        }

    def scores(
        self, translations: Sequence[str], counts: dict[str, np.ndarray] | None = None
    ) -> dict[str, Any]:
        """Both scores with their signatures. If cleaning changed the text, `as_given` has those without it."""
        scores = self._scores(counts or self.counts(translations))
        if changes := _changes([*self.given, translations]):
            raw = {
                name: sentence_counts(metric, translations, self.given)
                for name, metric in self.metrics.items()
            }
            scores |= {key: f"{scores[key]}|norm:{changes}" for key in SIGNATURES.values()}
            scores["as_given"] = self._scores(raw)
        return {**scores, "sentences": len(translations)}

    def _scores(self, counts: dict[str, np.ndarray]) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        for name, metric in self.metrics.items():
            scores |= {
                name: corpus_score(metric, counts[name]),
                SIGNATURES[name]: str(metric.get_signature()),
            }
        return scores


def _changes(texts: Sequence[Sequence[str]]) -> str:
    """What cleaning does to these texts that sacreBLEU's own command would not."""
    changed = {
        "bom": any(BOM in line for lines in texts for line in lines),
        "nfc": not all(unicodedata.is_normalized("NFC", line) for lines in texts for line in lines),
    }
    return "+".join(name for name, found in changed.items() if found)


def _looks_tokenised(lines: Sequence[str]) -> bool:
    """sacreBLEU's own test, which waits for 100 such lines, and so would pass any small file."""
    return sum(line.endswith(" .") for line in lines) >= min(100, len(lines) / 2)


settle_tokenizer = resolve_bleu_tokenizer  # TRANSITIONAL
