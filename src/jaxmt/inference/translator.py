"""The `Translator`, which turns lines of text into translations and scores."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Unpack

from jaxmt.config.checking import check
from jaxmt.config.heads import heads_named
from jaxmt.config.schema import DecodeConfig
from jaxmt.data.text import require_parallel
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.errors import JaxmtError, advice_on_memory
from jaxmt.inference.encoding import check_sources, check_targets, encode_lines, is_blank
from jaxmt.inference.languages import mark_sources
from jaxmt.inference.length_warnings import warn_of_long_lines
from jaxmt.inference.loading import WEIGHTS_TOO_LARGE, load_ensemble
from jaxmt.inference.options import (
    WEIGHTS_ALREADY_LOADED,
    DecodeOptions,
    Heads,
    SearchOptions,
    resolve_options,
)
from jaxmt.inference.programs import score_program
from jaxmt.inference.results import ForcedScore, TokenScores, Translation, token_scores
from jaxmt.inference.runner import Runner
from jaxmt.inference.search import SentenceSearch
from jaxmt.inference.splitting import encode_sentences, search_lines
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.runs.run import Run
from jaxmt.system.paths import FilePath


class Translator:
    """Translates and scores text with one model or an ensemble.

    `Translator.load` makes one from a run. It never changes afterwards: `masked` and
    `with_settings` return new ones. It computes in float32 unless `decode.precision` says
    otherwise, so that batching changes nothing but float ties.

    Args:
        models: The models, whose probabilities are averaged at each step.
        params: The weights of each model.
        tokenizer: The tokenizer that they share.
        settings: The `decode` settings that apply where a call gives no others.
        weights: Which checkpoints the weights come from, in words, to show beside scores.
        longest_source: The number of tokens in the longest training source. A longer line is
            split into sentences, and a far longer sentence gets a warning.
        before_batch: A function to call before each batch. It can stop the work by raising.

    Raises:
        JaxmtError: If `settings` masks a head that a model does not have.
    """

    def __init__(
        self,
        models: Sequence[Seq2Seq],
        params: Sequence[Params],
        tokenizer: Tokenizer,
        settings: DecodeConfig,
        *,
        weights: str = "",
        longest_source: int | None = None,
        before_batch: Callable[[], None] | None = None,
    ) -> None:
        self._tokenizer = tokenizer
        self._settings = settings
        self._weights = weights
        self._longest_source = longest_source
        self._unmasked_runner = Runner.in_float32(models, params, before_batch)
        self._runner = self._unmasked_runner.without_heads(heads_named(settings.mask_heads))

    @classmethod
    def load(cls, run: "Runs", weights: str | int = "final") -> "Translator":
        """Load a run, or several runs as an ensemble.

        Args:
            run: A run's folder, or a list of them. An ensemble takes its `decode` settings from
                the first. A `Translator` is returned as it is.
            weights: "final", "best", "best-loss", "best-METRIC", "latest", a checkpoint's step, or
                a mean of checkpoints such as "last-3" or "80,120".

        Returns:
            A translator with those weights and the run's `decode` settings.

        Raises:
            JaxmtError: If a folder is not a run or lacks those weights, if the weights don't fit
                the code or the memory, if the runs differ in their tokenizer, languages or
                masked heads, or if `weights` is given with a `Translator`.
        """
        if isinstance(run, Translator):
            if weights != "final":
                raise JaxmtError(WEIGHTS_ALREADY_LOADED)
            return run
        ensemble = load_ensemble(run, weights)
        with advice_on_memory(WEIGHTS_TOO_LARGE):
            return cls(
                ensemble.models,
                ensemble.params,
                ensemble.tokenizer,
                ensemble.settings,
                weights=ensemble.weights,
                longest_source=ensemble.longest_source,
            )

    @property
    def models(self) -> tuple[Seq2Seq, ...]:
        """These are the Flax modules, one for each run, set to compute in float32."""
        return self._runner.models

    @property
    def params(self) -> list[Params]:
        """These are the weights of each model, with any masked heads set to zero."""
        return self._runner.params

    @property
    def tokenizer(self) -> Tokenizer:
        """This is the tokenizer that all the models share."""
        return self._tokenizer

    @property
    def settings(self) -> DecodeConfig:
        """These are the `decode` settings that apply where a call gives no others."""
        return self._settings

    @property
    def weights(self) -> str:
        """This says in words which checkpoints the weights come from."""
        return self._weights

    @property
    def runner(self) -> Runner:
        """This runs other compiled programs with the same weights, as the analysis tools do."""
        return self._runner

    def with_settings(self, settings: DecodeConfig) -> "Translator":
        """Return a translator with the same weights and other `decode` settings.

        Args:
            settings: The settings that replace all of the present ones. Their `weights` key has
                no effect, because the weights are loaded already.

        Returns:
            A translator that uses them. This one stays as it is.

        Raises:
            JaxmtError: If the settings mask a head that a model does not have.
        """
        if settings == self._settings:
            return self
        other = copy(self)
        other._settings = settings
        other._runner = self._unmasked_runner.without_heads(heads_named(settings.mask_heads))
        return other

    def masked(self, heads: Heads | None) -> "Translator":
        """Return a translator with these attention heads, and only these, switched off.

        Args:
            heads: Names such as "cross:2:1,encoder:1:3", or a list of names or of (kind, layer,
                head), counted from 1. "" switches all heads on, and None changes nothing.

        Returns:
            A translator without those heads. This one stays as it is.

        Raises:
            JaxmtError: If a name is malformed, or a model has no such head.
        """
        if heads is None:
            return self
        settings = check(DecodeConfig, self._settings.model_dump() | {"mask_heads": heads})
        return self.with_settings(settings)

    def translate(self, lines: Sequence[str], **options: Unpack[SearchOptions]) -> list[str]:
        """Return the best translation of each line.

        Args:
            lines: The source lines.
            **options: The options of `search`, such as `to`, `beam`, `sample` or `batch_size`.

        Returns:
            One text for each line, in order. A line with nothing visible gives "".

        Raises:
            JaxmtError: In the same cases as `search`.
        """
        return [n_best[0].text for n_best in self.search(lines, **options)]

    def search(
        self,
        lines: Sequence[str],
        n_best: int = 1,
        batch_size: int | None = None,
        first_line: int = 1,
        *,
        to: str | None = None,
        from_: str | None = None,
        **settings: Unpack[DecodeOptions],
    ) -> list[list[Translation]]:
        """Return the n-best list of each line, with its scores.

        Args:
            lines: The source lines.
            n_best: The most translations to return for each line.
            batch_size: The number of sentences that are decoded at once, over all devices. By
                default a CPU takes 32 to 128 hypotheses, and each accelerator 2,048.
            first_line: The number of the first line. Messages use it, and samples depend on it.
            to: The language to write, for a model that has several.
            from_: The language of the sources, for a model that needs to be told.
            **settings: Any `decode` key but `weights`, such as `beam`, `length_penalty` or
                `coverage_penalty`; or the sampling options `sample`, `temperature`, `top_k`,
                `top_p`, `epsilon`, `mbr` and `seed`.

        Returns:
            A list of translations for each line. They are distinct and best first, except that
            samples without MBR come in the order drawn.

        Raises:
            JaxmtError: If an option is invalid or conflicts with another, if a language is unknown
                or missing, if a line is too long or lacks a tag that the model needs, or if a batch
                does not fit in memory.
        """
        options = resolve_options(self._settings, settings, n_best, batch_size)
        splitting = options.decode.split_sentences
        tokenizer = self._tokenizer
        longest_source = self._longest_source

        lines = mark_sources(tokenizer, lines, to, from_, first_line)
        encoded = check_sources(tokenizer, lines, first_line)
        numbers = range(first_line, first_line + len(lines))
        sources = {}
        for number, line, ids in zip(numbers, lines, encoded, strict=True):
            if not is_blank(tokenizer, line):
                sources[number] = ids
        sentences = {} if splitting == "never" else encode_sentences(tokenizer, lines, first_line)

        def must_split(ids: list[int]) -> bool:
            is_too_long = longest_source is not None and len(ids) > longest_source
            return splitting == "always" or is_too_long

        runner = self.masked(options.decode.mask_heads).runner
        search = SentenceSearch(runner, tokenizer, options)
        found = search_lines(search, sources, sentences, must_split)
        if longest_source is not None:
            warn_of_long_lines(sources, sentences, found, self.models, longest_source)
        return [found.get(number, [Translation("", 0.0, 0.0, [], [], [])]) for number in numbers]

    def score(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        batch_size: int | None = None,
        mask_heads: Heads | None = None,
        *,
        to: str | None = None,
        from_: str | None = None,
    ) -> list[ForcedScore]:
        """Return the natural-log probability of each given translation.

        Args:
            sources: The source lines.
            targets: A translation of each.
            batch_size: The number of pairs in a batch, 32 by default.
            mask_heads: Attention heads to switch off, as for `masked`.
            to: The language of the targets, for a model that has several.
            from_: The language of the sources, for a model that needs to be told.

        Returns:
            Each target's log-probability and number of tokens. Both include the end token.

        Raises:
            JaxmtError: If over 1% of the target tokens stand for characters that the vocabulary
                lacks, or in the same cases as `force`.
        """
        sources = self._checked_sources(sources, targets, to, from_)
        return self.masked(mask_heads).force(sources, targets, batch_size)

    def score_tokens(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        batch_size: int | None = None,
        mask_heads: Heads | None = None,
        *,
        to: str | None = None,
        from_: str | None = None,
    ) -> list[TokenScores]:
        """Return the natural-log probability of each token of each given translation.

        Args:
            sources: The source lines.
            targets: A translation of each.
            batch_size: The number of pairs in a batch, 32 by default.
            mask_heads: Attention heads to switch off, as for `masked`.
            to: The language of the targets, for a model that has several.
            from_: The language of the sources, for a model that needs to be told.

        Returns:
            Each target's tokens with their log-probabilities. The end token is the last.

        Raises:
            JaxmtError: In the same cases as `score`.
        """
        sources = self._checked_sources(sources, targets, to, from_)
        return list(self.masked(mask_heads)._force_tokens(sources, targets, batch_size))

    def force(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        batch_size: int | None = None,
        *,
        to: str | None = None,
        from_: str | None = None,
    ) -> list[ForcedScore]:
        """Score pairs by forced decoding, as `score` does, with no check for unknown characters.

        Args:
            sources: The source lines.
            targets: A translation of each.
            batch_size: The number of pairs in a batch, 32 by default.
            to: The language of the targets, for a model that has several.
            from_: The language of the sources, for a model that needs to be told.

        Returns:
            Each target's log-probability and number of tokens. Both include the end token.

        Raises:
            JaxmtError: If the lists differ in length, if a language is unknown or missing, if a
                line is too long or lacks a tag that the model needs, or if a batch does not fit in
                memory.
        """
        sources = mark_sources(self._tokenizer, sources, to, from_)
        scores = self._force_tokens(sources, targets, batch_size)
        return [ForcedScore(score.log_prob, len(score.tokens)) for score in scores]

    def _checked_sources(
        self, sources: Sequence[str], targets: Sequence[str], to: str | None, from_: str | None
    ) -> list[str]:
        """Return the marked sources, after checking both sides for unknown characters."""
        sources = mark_sources(self._tokenizer, sources, to, from_)
        check_targets(self._tokenizer, targets)
        check_sources(self._tokenizer, sources)
        return sources

    def _force_tokens(
        self, sources: Sequence[str], targets: Sequence[str], batch_size: int | None
    ) -> Iterator[TokenScores]:
        require_parallel(source=sources, target=targets)
        source_ids = encode_lines(self._tokenizer, sources, "source")
        target_ids = encode_lines(self._tokenizer, targets, "target")
        program = score_program(self.models)
        rows = self._runner.run_forced(program, [source_ids, target_ids], batch_size)
        for ids, row in zip(target_ids, rows, strict=True):
            yield token_scores(self._tokenizer, ids, row)


OneRun = FilePath | Run | Translator
"""One run is given by its folder, or already loaded."""
Runs = OneRun | Sequence[FilePath | Run]
"""This is one run, or a list of runs that form an ensemble."""
