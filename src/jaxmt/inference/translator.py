"""Text to text with trained weights."""

import logging
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import islice
from os import PathLike
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from jaxmt import limits
from jaxmt.assembly.fingerprints import model_fingerprint
from jaxmt.assembly.models import build_model
from jaxmt.config.checking import check, require_within_limits
from jaxmt.config.heads import heads_named
from jaxmt.config.schema import DecodeConfig, SamplingOptions
from jaxmt.data.inputs import checked_lines
from jaxmt.data.text import clean, has_text, require_parallel
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.data.unknown_characters import warn_of_unknown
from jaxmt.decoding.beam import BeamSearch, Hypotheses
from jaxmt.decoding.mbr import expected_chrf
from jaxmt.decoding.sampling import Sampler
from jaxmt.decoding.utf8_constraint import constraint_of
from jaxmt.errors import JaxmtError, advice_on_memory, listed
from jaxmt.inference.batching import BATCH_SIZE, SHORTEST, SHORTEST_FORCED, map_sentences
from jaxmt.inference.encoding import check_targets, encode_lines
from jaxmt.inference.head_gates import masked
from jaxmt.inference.programs import score_program, search_program
from jaxmt.inference.splitting import Place, Translation, search_lines, sentences_of
from jaxmt.kernels.numerics import Numerics
from jaxmt.models.base import Params, Seq2Seq, param_shapes
from jaxmt.runs.checkpoints import shape_misfit
from jaxmt.runs.run import Run
from jaxmt.system import parallel, runtime
from jaxmt.system.storage import FilePath
from jaxmt.tokens import EOS

log = logging.getLogger(__name__)

Heads = str | Sequence[str | tuple[str, int, int]]
"""As in "cross:2:1,encoder:1:3", or a list of such names or of (kind, layer, head)."""

MOST_HYPOTHESES = 512
"""In a batch whose size was not given."""
MBR_EPSILON = 0.05
FAR_LONGER = 1.5
HAS_WEIGHTS = (
    "A Translator has its weights already. Choose others with Translator.load(run, weights)."
)


class DecodeOptions(TypedDict, total=False):
    """What a call may change: the run's `decode` keys, and sampling. None leaves a key as it is."""

    beam: int | None
    length_penalty: float | None
    max_extra_length: int | None
    max_length_ratio: float | None
    allow_unknown: bool | None
    split_sentences: str | None
    mask_heads: Heads | None
    bleu_tokenizer: str | None
    sample: bool | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    epsilon: float | None
    mbr: int | None
    seed: int | None


class SearchOptions(DecodeOptions, total=False):
    n_best: int
    batch_size: int | None


class ForcedScore(NamedTuple):
    log_prob: float
    tokens: int
    """Including the end token."""


class Translator:
    """Decodes in float32 whatever the training precision, so that batching changes nothing but float ties."""

    def __init__(
        self,
        models: Sequence[Seq2Seq],
        params: Sequence[Params],
        tokenizer: Tokenizer,
        settings: DecodeConfig,
        *,
        before_batch: Callable[[], None] = lambda: None,
    ) -> None:
        numerics = Numerics("float32", runtime.device_platform())
        self.models = tuple(model.clone(numerics=numerics) for model in models)
        self.tokenizer, self.settings = tokenizer, settings
        self._whole = parallel.replicate(list(params))
        self.params = self._without(settings.mask_heads)
        self.before_batch = before_batch
        self.weights = ""
        """Which checkpoints these are, in words."""
        self.longest_trained: int | None = None

    @classmethod
    def load(cls, run: "Runs", weights: str | int = "final") -> "Translator":
        """`weights` is "final", "best", "best-loss", "latest", a checkpoint's step, or a mean: "last-3", "80,120".

        Several runs make an ensemble, with the `decode` settings of the first. A Translator is returned as it is.
        """
        if isinstance(run, Translator):
            if weights != "final":
                raise JaxmtError(HAS_WEIGHTS)
            return run
        runtime.configure()
        runs = [Run(each) for each in ([run] if isinstance(run, str | PathLike | Run) else run)]
        if not runs:
            raise JaxmtError("Give at least one run.")
        first = runs[0]
        for other in runs[1:]:
            if other.tokenizer.data != first.tokenizer.data:
                raise JaxmtError(
                    f"{other.folder} has another tokenizer than {first.folder}, so they can't be an ensemble. "
                    "Train both on the same text with the same `tokenizer` settings."
                )
            if other.config.decode.mask_heads != first.config.decode.mask_heads:
                raise JaxmtError(
                    f"{other.folder} has other decode.mask_heads than {first.folder}. Make them the same."
                )
        if heads := first.config.decode.mask_heads:
            log.warning(f"The config of {first.folder} masks the heads {heads}.")
        tokenizer = next(
            (each.tokenizer for each in runs if each.tokenizer.tags.required), first.tokenizer
        )
        models = [build_model(each.config.model, first.tokenizer.size) for each in runs]
        for each in runs:
            _check_code(each)
        with advice_on_memory(
            "The weights don't fit. Use a machine with more, or fewer runs at once."
        ):
            params = [each.params(weights) for each in runs]
            translator = cls(models, params, tokenizer, first.config.decode)
        for each, model, given in zip(runs, models, params, strict=True):
            if model.build and (misfit := shape_misfit(given, param_shapes(model))):
                raise JaxmtError(
                    f"The weights of {each.folder} don't fit your code: {misfit}. Restore the code."
                )
        translator.weights = "; ".join(_name_weights(each, weights) for each in runs)
        translator.longest_trained = min(
            filter(None, (run.manifest.longest_source for run in runs)), default=None
        )
        return translator

    def masked(self, heads: Heads | None) -> "Translator":
        """The same model with these heads, and only these, switched off. None changes nothing."""
        given = {} if heads is None else {"mask_heads": heads}
        settings = (
            check(DecodeConfig, {**self.settings.model_dump(), **given}) if given else self.settings
        )
        return self.with_settings(settings)

    def with_settings(self, settings: DecodeConfig) -> "Translator":
        """Return the same model with other `decode` settings."""
        if settings == self.settings:
            return self
        other = copy(self)
        other.settings, other.params = settings, self._without(settings.mask_heads)
        return other

    def require_one_model(self) -> "Translator":
        if len(self.models) > 1:
            raise JaxmtError(
                "An ensemble's members each have attention of their own. Give one run."
            )
        return self

    def _without(self, heads: str) -> list[Params]:
        if not heads:
            return self._whole
        members = zip(self.models, self._whole, strict=True)
        return parallel.replicate(
            [masked(model, params, heads_named(heads)) for model, params in members]
        )

    def translate(self, lines: Sequence[str], **options: Unpack[SearchOptions]) -> list[str]:
        """One translation for each line. The options are those of `search`."""
        return [found[0].text for found in self.search(lines, **options)]

    def search(
        self,
        lines: Sequence[str],
        n_best: int = 1,
        batch_size: int | None = None,
        first_line: int = 1,
        **settings: Unpack[DecodeOptions],
    ) -> list[list[Translation]]:
        """Each line's `n_best` translations: best first, or when sampling, in the order drawn."""
        config, sampling = self._settle(settings, n_best)
        lines = checked_lines(lines, "source", first_line)
        sources = encode_lines(self.tokenizer, lines, "source", first_line)
        warn_of_unknown(self.tokenizer, lines, sources, "source", first_line)
        filled: dict[int, list[int]] = {}
        sentences: dict[int, list[list[int]]] = {}
        for number, (line, ids) in enumerate(zip(lines, sources, strict=True), first_line):
            _, text = self.tokenizer.split_start(clean(line))
            if has_text(text):
                filled[number] = ids
            parts = [] if config.split_sentences == "never" else sentences_of(self.tokenizer, line)
            if len(parts) > 1:
                sentences[number] = self.tokenizer.encode(parts, "source")

        def search(sources: dict[Place, list[int]]) -> dict[Place, list[Translation]]:
            model = self.masked(config.mask_heads)
            if sampling:
                return model._sample(sources, config, sampling, n_best, batch_size)
            return model._beam_search(sources, config, n_best, batch_size)

        found = search_lines(search, filled, sentences, partial(self._must_split, config))
        whole = {line: ids for line, ids in filled.items() if not found[line][0].parts}
        longest_parts = {
            line: max(sentences[line], key=len) for line in filled.keys() - whole.keys()
        }
        self._warn_of_length(dict(sorted((whole | longest_parts).items())), found)
        return [
            found.get(line) or [Translation("", 0.0, 0.0, [])]
            for line, _ in enumerate(sources, first_line)
        ]

    def _must_split(self, config: DecodeConfig, ids: list[int]) -> bool:
        is_too_long = self.longest_trained is not None and len(ids) > self.longest_trained
        return config.split_sentences == "always" or is_too_long

    def _program(self, search: Callable, config: DecodeConfig) -> Callable:
        # A mask is in the weights, and splitting comes before search, so neither needs a program of its own.
        config = config.model_copy(update={"mask_heads": "", "split_sentences": "never"})
        return search_program(
            self.models,
            search,
            config,
            constraint_of(self.tokenizer.spellings(config.allow_unknown)),
        )

    def _beam_search(
        self,
        sources: dict[Place, list[int]],
        config: DecodeConfig,
        n_best: int,
        batch_size: int | None,
    ) -> dict[Place, list[Translation]]:
        # Other tokens can spell the same text, so a list needs some to spare.
        search = BeamSearch(config.beam, config.length_penalty, 1 if n_best == 1 else 2 * n_best)
        size = (
            min(BATCH_SIZE, max(1, MOST_HYPOTHESES // config.beam))
            if batch_size is None
            else batch_size
        )
        rows = zip(
            sources,
            self.run(self._program(search, config), [[*sources.values()]], size),
            strict=True,
        )
        return {line: _distinct(self._translations(row))[:n_best] for line, row in rows}

    def _sample(
        self,
        sources: dict[Place, list[int]],
        config: DecodeConfig,
        options: SamplingOptions,
        n_best: int,
        batch_size: int | None,
    ) -> dict[Place, list[Translation]]:
        draws = options.mbr or n_best
        narrowed = options.model_fields_set & {"temperature", "top_k", "top_p", "epsilon"}
        epsilon = MBR_EPSILON if options.mbr and not narrowed else options.epsilon or 0.0
        sampler = Sampler(
            options.temperature, options.top_k, options.top_p, epsilon, config.length_penalty
        )
        numbers = [
            (line, sentence * limits.SAMPLES + draw)
            for line, sentence in sources
            for draw in range(draws)
        ]
        identities = np.array([(options.seed, *each) for each in numbers], np.uint32)
        repeated = [ids for ids in sources.values() for _ in range(draws)]
        rows = iter(
            self.run(self._program(sampler, config), [repeated], batch_size, tags=identities)
        )
        found = {
            line: [self._translations(row)[0] for row in islice(rows, draws)] for line in sources
        }
        return (
            {line: _by_expected_chrf(each)[:n_best] for line, each in found.items()}
            if options.mbr
            else found
        )

    def _warn_of_length(
        self, sources: dict[int, list[int]], found: dict[int, list[Translation]]
    ) -> None:
        if self.longest_trained is None:
            return
        tables = [
            each.learned_positions
            for each in self.models
            if getattr(each, "positions", None) == "learned"
        ]
        far = [
            line for line, ids in sources.items() if len(ids) > FAR_LONGER * self.longest_trained
        ]
        _warn_of_lines(
            far, f"far longer than the {self.longest_trained} tokens that the model was trained on"
        )
        for rows in sorted(tables)[:1]:
            written = {
                line: len(each[0].ids) // max(len(each[0].parts), 1) for line, each in found.items()
            }
            past = [line for line, ids in sources.items() if max(len(ids), written[line]) > rows]
            _warn_of_lines(past, f"longer than the model's {rows} learned positions")

    def _settle(
        self, settings: DecodeOptions, n_best: int
    ) -> tuple[DecodeConfig, SamplingOptions | None]:
        given = {
            key: value
            for key, value in settings.items()
            if value is not None and (value or key != "sample")
        }
        if "weights" in given:
            raise JaxmtError(HAS_WEIGHTS)
        asked = {key: given.pop(key) for key in SamplingOptions.model_fields if key in given}
        config = require_within_limits(
            check(DecodeConfig, {**self.settings.model_dump(), **given}), "decode."
        )
        sampling = check(SamplingOptions, asked) if asked else None
        if n_best < 1:
            raise JaxmtError(f"An n-best list has at least 1 entry, not {n_best}.")
        limits.require_within(limits.SAMPLES, n_best, "The n-best list's size")
        limits.require_within(
            limits.SAMPLES, (sampling and sampling.mbr) or 0, "The number of MBR samples"
        )
        if asked.keys() == {"seed"}:
            raise JaxmtError(
                "Beam search uses no random numbers. Add `sample` or `mbr` (--sample, --mbr), or leave out `seed`."
            )
        if sampling and "beam" in given:
            raise JaxmtError(
                "Sampling uses no beam. Leave out `beam` (--beam), or the sampling options."
            )
        if sampling and n_best > (sampling.mbr or n_best):
            raise JaxmtError(
                f"An n-best list of {n_best} needs at least as many MBR samples, not {sampling.mbr}."
            )
        if not sampling and n_best > config.beam:
            raise JaxmtError(
                f"An n-best list of {n_best} needs a beam at least as wide, not {config.beam}."
            )
        return config, sampling

    def score(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        batch_size: int | None = None,
        mask_heads: Heads | None = None,
    ) -> list[ForcedScore]:
        """Return the natural-log probability of each given translation.

        Raises:
            JaxmtError: If the vocabulary can't spell more than a small share of the targets.
        """
        check_targets(self.tokenizer, targets)
        warn_of_unknown(
            self.tokenizer, sources, encode_lines(self.tokenizer, sources, "source"), "source"
        )
        return self.masked(mask_heads).force(sources, targets, batch_size)

    def force(
        self, sources: Sequence[str], targets: Sequence[str], batch_size: int | None = None
    ) -> list[ForcedScore]:
        """Score pairs whose characters the caller has checked already."""
        require_parallel(source=sources, target=targets)
        sides = (
            encode_lines(self.tokenizer, sources, "source"),
            encode_lines(self.tokenizer, targets, "target"),
        )
        rows = self.run(score_program(self.models), sides, batch_size, SHORTEST_FORCED)
        return [
            ForcedScore(float(row[: len(ids)].sum(dtype=np.float64)), len(ids))
            for row, ids in zip(rows, sides[1], strict=True)
        ]

    def run(
        self,
        program: Callable,
        sides: Sequence,
        batch_size: int | None = None,
        shortest: int = SHORTEST,
        tags: np.ndarray | None = None,
    ) -> list[Any]:
        """One of `inference.programs`, with these weights, over lists of ids."""
        if batch_size is not None and batch_size < 1:
            raise JaxmtError(f"The batch size must be at least 1, not {batch_size}.")
        size = batch_size or BATCH_SIZE
        limits.require_within(limits.BATCH_SENTENCES, size, "The batch size")
        with advice_on_memory(
            "Lower `batch_size` (--batch-size) or the beam, or split long lines into sentences."
        ):
            return map_sentences(
                lambda *batch: program(self.params, batch),
                sides,
                size,
                shortest,
                self.before_batch,
                tags,
            )

    def _translations(self, found: Hypotheses) -> list[Translation]:
        translations = []
        for tokens, log_prob, score in zip(*(part.tolist() for part in found), strict=True):
            if np.isfinite(score):
                ids = tokens[: tokens.index(EOS) + 1]
                translations.append(
                    Translation(self.tokenizer.decode(ids[:-1]), log_prob, score, ids)
                )
        if not translations:
            raise JaxmtError(
                "The model's scores are not finite. Train it again with a lower learning rate."
            )
        return translations


OneRun = FilePath | Run | Translator
Runs = OneRun | Sequence[FilePath | Run]
"""One run, an ensemble, or either of them loaded."""


def _check_code(run: Run) -> None:
    """Only for a user's parts: jaxmt's own are tested to go on reading old weights as they did."""
    recorded = run.manifest.launches[-1].computation.get("model")
    if (
        recorded
        and recorded.own_source != ""
        and recorded.differs_in_own_code(model_fingerprint(run.config, run.tokenizer))
    ):
        log.warning(
            f"Your code has changed since {run.folder} was trained, so this may not be the model that it trained."
        )


def _name_weights(run: Run, weights: str | int) -> str:
    name, caveat = run.describe_weights(weights)
    if caveat:
        log.warning(f"Using {name} of {run.folder}: {caveat}.")
    return f"{name} ({caveat})" if caveat else name


def _warn_of_lines(numbers: list[int], finding: str) -> None:
    if numbers:
        shown = listed(list(map(str, numbers)))
        lines = f"Lines {shown} are" if len(numbers) > 1 else f"Line {shown} is"
        log.warning(
            f"{lines} {finding}, so parts may be lost or repeated. Give one sentence on each line."
        )


def _distinct(translations: list[Translation]) -> list[Translation]:
    """The first with each text."""
    first: dict[str, Translation] = {}
    for each in translations:
        first.setdefault(each.text, each)
    return list(first.values())


def _by_expected_chrf(samples: list[Translation]) -> list[Translation]:
    """The distinct texts, best first."""
    utilities = expected_chrf([sample.text for sample in samples]).tolist()
    scored = [
        each._replace(score=utility) for each, utility in zip(samples, utilities, strict=True)
    ]
    return sorted(_distinct(scored), key=lambda each: -each.score)
