"""Text to text with trained weights."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from jaxmt import parallel, runtime
from jaxmt.config.checking import check
from jaxmt.config.schema import DecodeConfig, SamplingOptions
from jaxmt.data.text import FilePath, clean, require_lines, require_parallel
from jaxmt.data.tokenizer import Side, Tokenizer
from jaxmt.decoding.beam import BeamSearch, Hypotheses
from jaxmt.decoding.mbr import expected_chrf
from jaxmt.decoding.sampling import Sampler
from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.building import build_model
from jaxmt.models.numerics import Numerics
from jaxmt.runs.batching import SHORTEST, SHORTEST_FORCED, map_sentences
from jaxmt.runs.programs import score_program, search_program
from jaxmt.runs.run import Run
from jaxmt.tokens import EOS

Runs = FilePath | Run | Sequence[FilePath | Run]
"""One run, or an ensemble."""

MOST_TOKENS = {"source": 2048, "target": 4096}
BATCH_SIZE = 32


class Translation(NamedTuple):
    text: str
    log_prob: float
    score: float
    """The log-probability divided by the length penalty: what search ranks by. With MBR, the expected chrF."""
    ids: list[int]


class ForcedScore(NamedTuple):
    log_prob: float
    tokens: int
    """Including the end token."""


def encode_lines(tokenizer: Tokenizer, lines: Sequence[str], side: Side, first_line: int = 1) -> list[list[int]]:
    require_lines(lines)
    sentences = tokenizer.encode([clean(line) for line in lines], side)
    require_length(sentences, side, first_line)
    return sentences


def require_length(sentences: Iterable[list[int]], side: Side, first_line: int = 1) -> None:
    for number, ids in enumerate(sentences, first_line):
        if len(ids) > MOST_TOKENS[side]:
            raise JaxmtError(
                f"The {side} on line {number} has {len(ids)} tokens, and the limit is {MOST_TOKENS[side]}. "
                "Split it into sentences, one on each line."
            )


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
    def load(cls, run: Runs, weights: str | int = "final") -> "Translator":
        """`weights` is "final", "best", "latest", "average", or a checkpoint's step.

        Several runs make an ensemble, with the `decode` settings of the first.
        """
        runtime.use_compilation_cache()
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
        models = [build_model(each.config.model, first.tokenizer.size) for each in runs]
        return cls(models, [each.params(weights) for each in runs], first.tokenizer, first.config.decode)

    def translate(self, lines: Sequence[str], **options: Any) -> list[str]:
        """One translation for each line. The options are those of `search`."""
        return [found[0].text for found in self.search(lines, **options)]

    def search(
        self,
        lines: Sequence[str],
        n_best: int = 1,
        batch_size: int | None = None,
        first_line: int = 1,
        **settings: Any,
    ) -> list[list[Translation]]:
        """Each line's `n_best` translations: best first, or when sampling, in the order drawn.

        `settings` are keys of the run's `decode`, and `sample`, `temperature`, `top_k`, `top_p`, `seed` and `mbr`.
        """
        config, sampling = self._settle(settings, n_best)
        sources = encode_lines(self.tokenizer, lines, "source", first_line)
        filled = {line: ids for line, ids in enumerate(sources, first_line) if ids != [EOS]}
        banned = tuple(self.tokenizer.unwritable(config.allow_unknown))
        if sampling:
            draws = sampling.mbr or n_best
            sampler = Sampler(sampling.temperature, sampling.top_k, sampling.top_p, config.length_penalty)
            identities = np.array([(sampling.seed, line, draw) for line in filled for draw in range(draws)], np.uint32)
            repeated = [ids for ids in filled.values() for _ in range(draws)]
            program = search_program(self.models, sampler, config, banned)
            rows = iter(self.run(program, [repeated], batch_size, tags=identities))
            found = {line: [self._translations(row)[0] for row in islice(rows, draws)] for line in filled}
            if sampling.mbr:
                found = {line: _by_expected_chrf(samples)[:n_best] for line, samples in found.items()}
        else:
            search = BeamSearch(config.beam, config.length_penalty, n_best)
            rows = iter(self.run(search_program(self.models, search, config, banned), [[*filled.values()]], batch_size))
            found = {line: self._translations(next(rows)) for line in filled}
        return [found.get(line) or [Translation("", 0.0, 0.0, [])] for line, _ in enumerate(sources, first_line)]

    def _settle(self, settings: dict[str, Any], n_best: int) -> tuple[DecodeConfig, SamplingOptions | None]:
        given = {key: value for key, value in settings.items() if value is not None and (value or key != "sample")}
        asked = {key: given.pop(key) for key in SamplingOptions.model_fields if key in given}
        config = check(DecodeConfig, {**self.settings.model_dump(), **given})
        sampling = check(SamplingOptions, asked) if asked else None
        if n_best < 1:
            raise JaxmtError(f"An n-best list has at least 1 entry, not {n_best}.")
        if asked.keys() == {"seed"}:
            raise JaxmtError("Beam search uses no random numbers. Add --sample or --mbr, or leave out --seed.")
        if sampling and "beam" in given:
            raise JaxmtError("Sampling uses no beam. Leave out --beam, or the sampling options.")
        if sampling and n_best > (sampling.mbr or n_best):
            raise JaxmtError(f"An n-best list of {n_best} needs at least as many MBR samples, not {sampling.mbr}.")
        if not sampling and n_best > config.beam:
            raise JaxmtError(f"An n-best list of {n_best} needs a beam at least as wide, not {config.beam}.")
        return config, sampling

    def score(self, sources: Sequence[str], targets: Sequence[str], batch_size: int | None = None) -> list[ForcedScore]:
        """The natural-log probability of each given translation."""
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
        """One of `runs.programs`, with these weights, over lists of ids."""
        if batch_size is not None and batch_size < 1:
            raise JaxmtError(f"The batch size must be at least 1, not {batch_size}.")
        size = batch_size or BATCH_SIZE
        return map_sentences(lambda *batch: program(self.params, batch), sides, size, shortest, self.before_batch, tags)

    def _translations(self, found: Hypotheses) -> list[Translation]:
        translations = []
        for tokens, log_prob, score in zip(*(part.tolist() for part in found), strict=True):
            if np.isfinite(score):
                ids = tokens[: tokens.index(EOS) + 1]
                translations.append(Translation(self.tokenizer.decode(ids[:-1]), log_prob, score, ids))
        if not translations:
            raise JaxmtError("The model's scores are not finite. Train it again with a lower learning rate.")
        return translations


def _by_expected_chrf(samples: list[Translation]) -> list[Translation]:
    """The distinct texts, best first."""
    utilities = expected_chrf([sample.text for sample in samples]).tolist()
    distinct = {each.text: each._replace(score=utility) for each, utility in zip(samples, utilities, strict=True)}
    return sorted(distinct.values(), key=lambda each: -each.score)
