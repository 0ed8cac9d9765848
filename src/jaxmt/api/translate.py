"""`jaxmt translate`, `score`, `evaluate` and `info`, each as one call."""

from collections.abc import Sequence
from itertools import chain
from typing import Unpack

from jaxmt.data.inputs import (
    Encoding,
    Input,
    Text,
    as_texts,
    only_version,
    parallel_lines,
    read_parallel,
)
from jaxmt.inference.encoding import check_targets
from jaxmt.inference.options import Heads, SearchOptions
from jaxmt.inference.results import ForcedScore, TokenScores
from jaxmt.inference.scoring import EvaluationScores, translate_and_score
from jaxmt.inference.translator import Runs, Translator
from jaxmt.runs.run import Run
from jaxmt.runs.summary import RunInfo
from jaxmt.system.paths import FilePath


def translate(
    run: Runs,
    source: Text,
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
    **options: Unpack[SearchOptions],
) -> list[str]:
    """Translate a file or a list of sentences.

    Args:
        run: A run's folder, a list of them for an ensemble, or a loaded `Translator`. To translate
            many times, load one once and give that.
        source: A file's path, or a list of sentences.
        weights: Which of the run's weights to load, as for `Translator.load`.
        encoding: The encoding of the file.
        **options: The options of `Translator.search`, such as `to`, `from_`, `beam`,
            `length_penalty`, `coverage_penalty` or `sample`.

    Returns:
        One translation for each line, in order.

    Raises:
        JaxmtError: If the run or the file can't be read, an option is invalid, a language is
            unknown or missing, or a line is too long or lacks a tag that the model needs.
    """
    lines = parallel_lines(encoding, source=source)[0]
    return Translator.load(run, weights).translate(lines, **options)


def score(
    run: Runs,
    source: Text,
    target: Text,
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
    batch_size: int | None = None,
    mask_heads: Heads | None = None,
    *,
    to: str | None = None,
    from_: str | None = None,
) -> list[ForcedScore]:
    """Return the natural-log probability of each given translation.

    Args:
        run: A run's folder, a list of them for an ensemble, or a loaded `Translator`.
        source: A file's path, or a list of sentences.
        target: Their translations, in the same form.
        weights: Which of the run's weights to load, as for `Translator.load`.
        encoding: The encoding of the files.
        batch_size: The number of pairs in a batch, 32 by default.
        mask_heads: Attention heads to switch off, as in "cross:2:1,encoder:1:3".
        to: The language of the targets, for a model that has several.
        from_: The language of the sources, for a model that needs to be told.

    Returns:
        Each target's log-probability and number of tokens. Both include the end token.

    Raises:
        JaxmtError: If the run or a file can't be read, the texts differ in length, a language is
            unknown or missing, a line is too long or lacks a tag, or the vocabulary lacks the
            characters of over 1% of the target tokens.
    """
    sources, targets = parallel_lines(encoding, source=source, target=target)
    translator = Translator.load(run, weights)
    return translator.score(sources, targets, batch_size, mask_heads, to=to, from_=from_)


def score_tokens(
    run: Runs,
    source: Text,
    target: Text,
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
    batch_size: int | None = None,
    mask_heads: Heads | None = None,
    *,
    to: str | None = None,
    from_: str | None = None,
) -> list[TokenScores]:
    """Return the natural-log probability of each token of each given translation.

    Args:
        run: A run's folder, a list of them for an ensemble, or a loaded `Translator`.
        source: A file's path, or a list of sentences.
        target: Their translations, in the same form.
        weights: Which of the run's weights to load, as for `Translator.load`.
        encoding: The encoding of the files.
        batch_size: The number of pairs in a batch, 32 by default.
        mask_heads: Attention heads to switch off, as in "cross:2:1,encoder:1:3".
        to: The language of the targets, for a model that has several.
        from_: The language of the sources, for a model that needs to be told.

    Returns:
        Each target's tokens with their log-probabilities. The end token is the last.

    Raises:
        JaxmtError: In the same cases as `score`.
    """
    sources, targets = parallel_lines(encoding, source=source, target=target)
    translator = Translator.load(run, weights)
    return translator.score_tokens(sources, targets, batch_size, mask_heads, to=to, from_=from_)


def evaluate(
    run: Runs,
    source: Text,
    reference: Text | Sequence[Text],
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
    **options: Unpack[SearchOptions],
) -> EvaluationScores:
    """Translate a test set, and score the translations.

    Args:
        run: A run's folder, a list of them for an ensemble, or a loaded `Translator`.
        source: A file's path, or a list of sentences.
        reference: The correct translations in the same form, or a list of such texts. A list of
            strings is always sentences, so give several files as `Path` objects.
        weights: Which of the run's weights to load, as for `Translator.load`.
        encoding: The encoding of the files.
        **options: The options of `Translator.search`, such as `to`, `from_`, `beam`,
            `length_penalty`, `coverage_penalty`, `metrics` or `bleu_tokenizer`.

    Returns:
        Each metric's score and signature, and the perplexity of the first reference.

    Raises:
        JaxmtError: In the same cases as `translate` and `score`, if a metric is unknown, or if no
            one BLEU tokenizer suits the references.
    """
    inputs = [Input("source", source, "source")]
    for text in as_texts(reference):
        inputs.append(Input("reference", text, "reference"))
    source_versions, *reference_texts = read_parallel(encoding, inputs)
    references = [version.lines for version in chain.from_iterable(reference_texts)]

    translator = Translator.load(run, weights)
    check_targets(translator.tokenizer, references[0])
    sources = only_version(source_versions)
    return translate_and_score(translator, sources, references, **options).scores


def info(run: FilePath | Run) -> RunInfo:
    """Describe a run as of its latest checkpoint.

    Args:
        run: A run's folder.

    Returns:
        Its progress, size, checkpoints, best validation and test scores, as `Run.info` gives them.

    Raises:
        JaxmtError: If the folder is not a run, or is damaged.
    """
    return Run(run).info()
