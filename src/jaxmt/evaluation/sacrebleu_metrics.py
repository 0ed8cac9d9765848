"""BLEU, chrF, chrF++ and TER, from sacreBLEU, and the BLEU tokenizer that suits a script."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxmt.config.checking import check
from jaxmt.config.schema import DecodeConfig
from jaxmt.data.writing_systems import has_word_dividers, is_chinese, is_mixed, is_unspaced
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.base import Metric, Texts
from jaxmt.evaluation.sentences import CHUNK_SIZE

if TYPE_CHECKING:
    from sacrebleu.metrics.base import Metric as Implementation

_SACREBLEU_EXTRAS = {"ja-mecab": "ja", "ko-mecab": "ko"}
"""Each of these tokenizers needs that extra of sacreBLEU to be installed."""
_FOR_UNSPACED_SCRIPTS = ("zh", "char", "ja-mecab")


@dataclass(frozen=True, kw_only=True)
class SacreBleuMetric(Metric):
    """A metric whose counts, score and signature are all sacreBLEU's.

    Attributes:
        make: A function from the name of a BLEU tokenizer to sacreBLEU's object.
    """

    make: Callable[[str], Implementation]

    def __call__(self, texts: Texts) -> np.ndarray:
        """Return sacreBLEU's statistics of each sentence, as [sentence, count]."""
        metric = self.make(texts.tokenizer)
        counts = []
        for start in range(0, len(texts.hypotheses), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            references = [lines[chunk] for lines in texts.references]
            statistics = metric._extract_corpus_statistics(texts.hypotheses[chunk], references)
            counts.append(np.array(statistics, np.float64))
        return np.concatenate(counts)

    def from_totals(self, totals: np.ndarray) -> np.ndarray:
        """Return the corpus score for each row of summed counts."""
        metric = self.make("none")  # Counts need no tokenizer.
        return np.array([metric._compute_score_from_stats(row).score for row in totals.tolist()])

    def signature(self, references: int, tokenizer: str) -> str:
        """Return sacreBLEU's signature."""
        metric = self.make(tokenizer)
        metric.num_refs = references
        return str(metric.get_signature())


def bleu(tokenizer: str) -> Implementation:
    """Return sacreBLEU's BLEU with this tokenizer, or say what to install or download for it."""
    from sacrebleu.metrics import BLEU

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


def chrf(tokenizer: str, word_order: int = 0) -> Implementation:
    """Return sacreBLEU's chrF, which needs no tokenizer. With `word_order` 2, it is chrF++."""
    from sacrebleu.metrics import CHRF

    return CHRF(word_order=word_order)


def ter(tokenizer: str) -> Implementation:
    """Return sacreBLEU's TER. Where BLEU splits Chinese and Japanese characters, so does TER."""
    from sacrebleu.metrics import TER

    splits_characters = tokenizer in _FOR_UNSPACED_SCRIPTS
    return TER(normalized=splits_characters, asian_support=splits_characters)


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


def cannot_find_words(tokenizer: str, references: Sequence[str]) -> bool:
    """Return whether this tokenizer would take whole sentences of the references for words."""
    if tokenizer == "13a":
        return is_unspaced(references) or has_word_dividers(references)
    return tokenizer == "intl" and is_unspaced(references)
