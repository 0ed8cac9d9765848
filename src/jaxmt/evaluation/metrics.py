"""BLEU and chrF, from sacreBLEU. Every score in jaxmt comes from a `Scorer`."""

import logging
import unicodedata
from collections.abc import Sequence
from typing import NotRequired, TypedDict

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

_SACREBLEU_EXTRAS = {"ja-mecab": "ja", "ko-mecab": "ko"}
"""Each of these tokenizers needs that extra of sacreBLEU to be installed."""

Counts = dict[str, np.ndarray]
"""These are each metric's statistics [sentence, count], by the metric's name."""


class MetricScores(TypedDict):
    """These are sacreBLEU's scores of one set of translations.

    Attributes:
        bleu: The BLEU score, from 0 to 100.
        signature: sacreBLEU's signature of that score.
        chrf: The chrF score, from 0 to 100.
        chrf_signature: sacreBLEU's signature of that score.
    """

    bleu: float
    signature: str
    chrf: float
    chrf_signature: str


class CorpusScores(MetricScores):
    """These are the scores of the cleaned text. They add the keys below to BLEU and chrF.

    Attributes:
        as_given: The scores without cleaning, only if cleaning changed the text.
        sentences: The number of sentences scored.
    """

    as_given: NotRequired[MetricScores]
    sentences: int


def resolve_bleu_tokenizer(name: str, references: Sequence[str]) -> str:
    """Return the named BLEU tokenizer, or for "auto" the one that suits the references' script.

    sacreBLEU's default splits at spaces, so it would take a Chinese or Thai sentence for one word.
    """
    name = check(DecodeConfig, {"bleu_tokenizer": name}).bleu_tokenizer
    if name != "auto":
        return name
    if is_mixed(references):
        raise JaxmtError(
            "The references mix scripts with and without spaces between words, so no one BLEU "
            "tokenizer suits them. Score each language as a set of its own, or name a tokenizer "
            "such as char with decode.bleu_tokenizer (--tokenize)."
        )
    if is_unspaced(references):
        return "zh" if is_chinese(references) else "char"
    return "intl" if has_word_dividers(references) else "13a"


def bleu_metric(tokenizer: str) -> BLEU:
    """Return sacreBLEU's BLEU with this tokenizer, or say what to install or download for it."""
    try:
        # `force` only turns off sacreBLEU's warning of tokenised text. `Scorer` has its own.
        return BLEU(tokenize=tokenizer, force=True)
    except (RuntimeError, OSError, SystemExit) as error:  # sacreBLEU exits on some failed downloads
        if tokenizer in _SACREBLEU_EXTRAS:
            extra = _SACREBLEU_EXTRAS[tokenizer]
            message = f"{tokenizer} needs an extra: pip install 'sacrebleu[{extra}]'."
        else:
            message = (
                f"sacreBLEU could not fetch its {tokenizer} model ({error}). Use it once with a "
                "network, or copy the folder ~/.sacrebleu from a machine that has the model."
            )
        raise JaxmtError(message) from None


class Scorer:
    """Scores translations against fixed references. It takes raw text, and cleans it itself.

    Args:
        references: One list of lines for each reference.
        tokenizer: The name of a BLEU tokenizer of sacreBLEU's, or "auto".

    Raises:
        JaxmtError: If a reference has no text, or the tokenizer can't be chosen or loaded.
    """

    def __init__(self, references: Sequence[Sequence[str]], tokenizer: str = "auto") -> None:
        has_sentences = [any(map(has_text, lines)) for lines in references]
        if not references or not all(has_sentences):
            raise JaxmtError(
                "There are no sentences to score: a reference is empty, or has only blank lines."
            )
        self.raw_references = references
        self.references = [list(map(clean, lines)) for lines in references]
        self.tokenizer = resolve_bleu_tokenizer(tokenizer, self.references[0])
        self.metrics: dict[str, Metric] = {"bleu": bleu_metric(self.tokenizer), "chrf": CHRF()}
        if _cannot_find_words(tokenizer, self.references[0]):
            log.warning(
                f"The references have no spaces between words, so BLEU with {tokenizer} means "
                "little. Use auto."
            )

    def counts(self, translations: Sequence[str]) -> Counts:
        """Return each metric's statistics for the cleaned translations."""
        # sacreBLEU would silently score lists of unequal length.
        require_parallel(translation=translations, reference=self.references[0])
        cleaned = list(map(clean, translations))
        expects_raw_text = self.tokenizer != "none" and not _looks_tokenised(self.references[0])
        if expects_raw_text and _looks_tokenised(cleaned):
            log.warning(
                "Many lines end in a tokenized period (' .'), and the references don't. "
                "It looks like you forgot to detokenize, which may hurt the score."
            )
        return self._count(cleaned, self.references)

    def scores(self, translations: Sequence[str], counts: Counts | None = None) -> CorpusScores:
        """Return BLEU and chrF with their signatures. Give `counts` if you have them already."""
        if counts is None:
            counts = self.counts(translations)
        cleaned = self._score(counts)
        normalizations = _normalizations([*self.raw_references, translations])
        if not normalizations:
            return {**cleaned, "sentences": len(translations)}

        cleaned["signature"] += f"|norm:{normalizations}"
        cleaned["chrf_signature"] += f"|norm:{normalizations}"
        raw = self._score(self._count(translations, self.raw_references))
        return {**cleaned, "as_given": raw, "sentences": len(translations)}

    def _count(self, translations: Sequence[str], references: Sequence[Sequence[str]]) -> Counts:
        return {
            name: sentence_counts(metric, translations, references)
            for name, metric in self.metrics.items()
        }

    def _score(self, counts: Counts) -> MetricScores:
        bleu = self.metrics["bleu"]
        chrf = self.metrics["chrf"]
        return {
            "bleu": corpus_score(bleu, counts["bleu"]),
            "signature": str(bleu.get_signature()),
            "chrf": corpus_score(chrf, counts["chrf"]),
            "chrf_signature": str(chrf.get_signature()),
        }


def _cannot_find_words(tokenizer: str, references: Sequence[str]) -> bool:
    """Return whether this tokenizer would take whole sentences of the references for words."""
    if tokenizer == "13a":
        return is_unspaced(references) or has_word_dividers(references)
    return tokenizer == "intl" and is_unspaced(references)


def _normalizations(texts: Sequence[Sequence[str]]) -> str:
    """Name what cleaning changes in these texts and sacreBLEU would not: "bom", "nfc" or both."""
    lines: list[str] = []
    for text in texts:
        lines.extend(text)
    names = []
    if any(BOM in line for line in lines):
        names.append("bom")
    if not all(unicodedata.is_normalized("NFC", line) for line in lines):
        names.append("nfc")
    return "+".join(names)


def _looks_tokenised(lines: Sequence[str]) -> bool:
    """Return whether 100 lines, or half of all lines, end in a space and a full stop.

    sacreBLEU's own test waits for 100 such lines, so it would pass any small file.
    """
    tokenised_lines = sum(line.endswith(" .") for line in lines)
    return tokenised_lines >= min(100, len(lines) / 2)
