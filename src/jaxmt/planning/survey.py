"""Reads a corpus for `jaxmt init`, and chooses its filters, its temperature and its tokenizer."""

import logging
from typing import NamedTuple

from jaxmt.config.choice import Choice
from jaxmt.config.data import DataConfig, TokenizerConfig, config_key
from jaxmt.data.checks import check_sources
from jaxmt.data.corpus import Corpus, open_corpus
from jaxmt.data.dropped import review_dropped
from jaxmt.data.filters.noise import Noise, measure_noise
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.sources import require_files
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.training_set import TrainingSet
from jaxmt.data.vocabulary import prepare_tokenizer
from jaxmt.data.vocabulary_size import suited_tokenizer
from jaxmt.data.writing_systems import sentence_lengths
from jaxmt.errors import JaxmtError

log = logging.getLogger(__name__)

SURVEY_MAX_LENGTH = 256
"""The corpus is measured with this `data.max_length`, before a lower one is chosen."""
TEMPERATURE = 5.0
"""This is the usual value for many languages (Arivazhagan et al. 2019)."""
UNEVEN_RATIO = 2
"""Directions need a temperature if the largest has over this many times the smallest's pairs."""
SINGLE_WORD_SHARE = 0.9


class CorpusSurvey(NamedTuple):
    """Holds what `init` has found out.

    Attributes:
        corpus: The corpus, whose config has the chosen filters and temperature.
        noise: The noise in its unfiltered training text.
        is_word_task: Whether one side holds single words, as in inflection or transliteration.
        tokenizer: The tokenizer that suits it.
        pairs: The training pairs, encoded by that tokenizer.
    """

    corpus: Corpus
    noise: Noise
    is_word_task: bool
    tokenizer: Tokenizer
    pairs: TrainingSet


def survey_corpus(config: DataConfig, given_keys: list[str]) -> CorpusSurvey:
    """Read and check a corpus. The keys under `data` that the user gave are left as they are."""
    _require_own_files(config)
    for sources in config.splits.values():
        require_files(sources)
    check_sources(config)

    noise = measure_noise(config)
    log.info(f"{noise.describe()}.")
    for repeated in noise.repeated:
        log.warning(f"{repeated.describe()}. If it is no translation, remove those pairs.")
    if "filters" not in given_keys:
        config = config.model_copy(update={"filters": tuple(noise.needed)})
    corpus = open_corpus(config)
    if "temperature" not in given_keys and _is_uneven(corpus):
        corpus = open_corpus(config.model_copy(update={"temperature": TEMPERATURE}))

    is_word_task = _has_a_side_of_single_words(corpus)
    if is_word_task:
        tokenizer = prepare_tokenizer(corpus, TokenizerConfig(kind=Choice("characters")))
    else:
        tokenizer = suited_tokenizer(corpus)
    pairs = prepare_training_set(corpus, tokenizer)
    review_dropped(pairs, corpus.config)
    return CorpusSurvey(corpus, noise, is_word_task, tokenizer, pairs)


def _require_own_files(config: DataConfig) -> None:
    """Refuse one target file for several languages, which a forgotten `{to}` gives."""
    for split, sources in config.splits.items():
        language_of: dict[object, str] = {}
        for source in sources:
            if not source.languages:
                continue
            _, language = source.languages
            text = (source.target, *source.files) if source.kind != "text" else source.target
            other = language_of.setdefault(text, language)
            if other != language:
                raise JaxmtError(
                    f"{config_key(split)} has the target {source.target} for both {other} and "
                    f"{language}. Write {{to}} in its name for the language, or list its sources."
                )


def _is_uneven(corpus: Corpus) -> bool:
    sizes = corpus.direction_sizes.values()
    return len(sizes) > 1 and max(sizes) > UNEVEN_RATIO * min(sizes)


def _has_a_side_of_single_words(corpus: Corpus) -> bool:
    """Return whether nearly all validation sources, or nearly all their targets, are one word."""
    valid = corpus.eval_sets["valid"]
    for lines in (valid.plain_sources, valid.references[0]):
        lengths, unit = sentence_lengths(lines)
        if unit == "words" and lengths.count(1) >= SINGLE_WORD_SHARE * len(lengths):
            return True
    return False
