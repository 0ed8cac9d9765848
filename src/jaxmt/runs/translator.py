"""Text to text with trained weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import count, islice
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxmt import parallel, runtime
from jaxmt.config.checking import check
from jaxmt.config.schema import DecodeConfig
from jaxmt.data.text import FilePath, clean, require_parallel
from jaxmt.data.tokenizer import Side, Tokenizer
from jaxmt.decoding.beam import BeamSearch, Hypotheses
from jaxmt.decoding.stepper import Stepper
from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.building import build_model
from jaxmt.models.numerics import Numerics
from jaxmt.runs.batching import SHORTEST, map_sentences
from jaxmt.runs.run import Run
from jaxmt.tokens import EOS, PAD

MOST_TOKENS = {"source": 2048, "target": 4096}
STREAM_LINES = 4096
BATCH_SIZE = 32


class Translation(NamedTuple):
    text: str
    log_prob: float
    score: float
    """The log-probability divided by the length penalty: what search ranks by."""
    ids: list[int]


class ForcedScore(NamedTuple):
    log_prob: float
    tokens: int
    """Including the end token."""


def encode_lines(tokenizer: Tokenizer, lines: Sequence[str], side: Side, first_line: int = 1) -> list[list[int]]:
    if isinstance(lines, str):
        raise JaxmtError("Give a list of sentences, not one string.")
    sentences = tokenizer.encode([clean(line) for line in lines], side)
    for number, ids in enumerate(sentences, first_line):
        if len(ids) > MOST_TOKENS[side]:
            raise JaxmtError(
                f"The {side} on line {number} has {len(ids)} tokens, and the limit is {MOST_TOKENS[side]}. "
                "Split it into sentences, one on each line."
            )
    return sentences


class Translator:
    """Decodes in float32 whatever the training precision, so that batching changes nothing but float ties."""

    def __init__(
        self,
        models: Sequence[Seq2Seq],
        params: Sequence[Params],
        tokenizer: Tokenizer,
        settings: DecodeConfig,
    ) -> None:
        numerics = Numerics("float32", runtime.device_platform())
        self.models = tuple(model.clone(numerics=numerics) for model in models)
        self.params, self.tokenizer, self.settings = parallel.replicate(list(params)), tokenizer, settings
        self.before_batch: Callable[[], None] = lambda: None

    @classmethod
    def load(cls, run: FilePath | Run, weights: str | int = "final") -> "Translator":
        """`weights` is "final", "best", "latest", "average", or a checkpoint's step."""
        runtime.use_compilation_cache()
        run = Run(run)
        model = build_model(run.config.model, run.tokenizer.size)
        return cls([model], [run.params(weights)], run.tokenizer, run.config.decode)

    def translate(self, lines: Sequence[str], **options: Any) -> list[str]:
        """One translation for each line. The options are those of `search`."""
        return [found[0].text for found in self.search(lines, **options)]

    def stream(self, lines: Iterable[str], line_by_line: bool = False, **options: Any) -> Iterator[list[Translation]]:
        """`search` over an input of any size, in bounded memory."""
        lines, chunk = iter(lines), 1 if line_by_line else STREAM_LINES
        for first_line in count(1, chunk):
            if not (some := list(islice(lines, chunk))):
                return
            yield from self.search(some, first_line=first_line, **options)

    def search(
        self,
        lines: Sequence[str],
        n_best: int = 1,
        batch_size: int | None = None,
        first_line: int = 1,
        **settings: Any,
    ) -> list[list[Translation]]:
        """Each line's `n_best` translations, best first. `settings` replace keys of the run's `decode`."""
        given = {key: value for key, value in settings.items() if value is not None}
        config = check(DecodeConfig, {**self.settings.model_dump(), **given})
        if not 1 <= n_best <= config.beam:
            raise JaxmtError(f"An n-best list of {n_best} needs a beam at least as wide, not {config.beam}.")
        search = BeamSearch(config.beam, config.length_penalty, n_best)
        banned = tuple(self.tokenizer.unwritable(config.allow_unknown))
        program = _search_program(self.models, search, config, banned)

        sources = encode_lines(self.tokenizer, lines, "source", first_line)
        found = iter(self._map(program, [[ids for ids in sources if ids != [EOS]]], batch_size))
        blank = Translation("", 0.0, 0.0, [])
        return [[blank] if ids == [EOS] else self._translations(next(found)) for ids in sources]

    def score(self, sources: Sequence[str], targets: Sequence[str], batch_size: int | None = None) -> list[ForcedScore]:
        """The natural-log probability of each given translation."""
        require_parallel(source=sources, target=targets)
        sides = (
            encode_lines(self.tokenizer, sources, "source"),
            encode_lines(self.tokenizer, targets, "target"),
        )
        rows = self._map(_score_program(self.models), sides, batch_size, shortest=32)
        return [
            ForcedScore(float(row[: len(ids)].sum(dtype=np.float64)), len(ids))
            for row, ids in zip(rows, sides[1], strict=True)
        ]

    def _map(self, program: Callable, sides: Sequence, batch_size: int | None, shortest: int = SHORTEST) -> list[Any]:
        if batch_size is not None and batch_size < 1:
            raise JaxmtError(f"The batch size must be at least 1, not {batch_size}.")
        size = batch_size or BATCH_SIZE
        return map_sentences(lambda *ids: program(self.params, ids), sides, size, shortest, self.before_batch)

    def _translations(self, found: Hypotheses) -> list[Translation]:
        translations = []
        for tokens, log_prob, score in zip(*(part.tolist() for part in found), strict=True):
            if np.isfinite(score):
                ids = tokens[: tokens.index(EOS) + 1]
                translations.append(Translation(self.tokenizer.decode(ids[:-1]), log_prob, score, ids))
        if not translations:
            raise JaxmtError("The model's scores are not finite. Train it again with a lower learning rate.")
        return translations


def length_limit(config: DecodeConfig, source_tokens: Any, maximum: Callable = max) -> Any:
    return maximum(source_tokens + config.max_extra_length, source_tokens * config.max_length_ratio // 1)


@cache
def _search_program(
    models: tuple[Seq2Seq, ...], search: BeamSearch, config: DecodeConfig, banned: tuple[int, ...]
) -> Callable:
    def program(params: list[Params], ids: tuple[jnp.ndarray]) -> Hypotheses:
        (source,) = ids
        tokens, length = jnp.sum(source != PAD, axis=1), int(length_limit(config, source.shape[1]))
        limits = jnp.where(tokens > 0, length_limit(config, tokens, jnp.maximum), 0).astype(jnp.int32)
        is_banned = np.isin(np.arange(models[0].vocab_size), banned)
        return search(Stepper(models, params), source, jnp.minimum(limits, length), length, is_banned)

    return parallel.map_rows(program)


@cache
def _score_program(models: tuple[Seq2Seq, ...]) -> Callable:
    return parallel.map_rows(lambda params, ids: Stepper(models, params).force(*ids))
