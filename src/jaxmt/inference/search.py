"""Beam search, sampling and MBR, from the ids of sentences to their n-best lists."""

import math
from dataclasses import dataclass

import jax
import numpy as np

from jaxmt import limits
from jaxmt.config.schema import SamplingOptions
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.decoding.beam import BeamSearch
from jaxmt.decoding.ranking import Hypotheses
from jaxmt.decoding.sampling import Sampler
from jaxmt.inference.batching import MIN_SENTENCES_PER_SHAPE
from jaxmt.inference.options import ResolvedOptions
from jaxmt.inference.programs import search_program
from jaxmt.inference.queues import default_rows
from jaxmt.inference.results import (
    Translation,
    rank_by_expected_chrf,
    to_translations,
    without_duplicates,
)
from jaxmt.inference.runner import Runner, check_batch_size
from jaxmt.inference.splitting import Place
from jaxmt.inference.utf8_constraint import constraint_of
from jaxmt.models.base import count_params
from jaxmt.system import runtime

MBR_EPSILON = 0.05
"""MBR samples with this cutoff, unless the call shapes the distribution in some way itself."""


@dataclass(frozen=True)
class SentenceSearch:
    """Translates encoded sentences with the method that the options choose."""

    runner: Runner
    tokenizer: Tokenizer
    options: ResolvedOptions

    def __call__(self, sources: dict[Place, list[int]]) -> dict[Place, list[Translation]]:
        """Return the n-best list of each source."""
        if self.options.sampling is None:
            n_best_lists = self._beam_search(list(sources.values()))
        else:
            n_best_lists = self._sample(sources, self.options.sampling)
        return dict(zip(sources, n_best_lists, strict=True))

    def _beam_search(self, sources: list[list[int]]) -> list[list[Translation]]:
        """Return the best distinct translations of each source, best first."""
        decode = self.options.decode
        n_best = self.options.n_best
        # Different tokens can spell the same text, so an n-best list needs spare hypotheses.
        hypotheses = 1 if n_best == 1 else 2 * n_best
        search = BeamSearch(
            decode.beam, decode.length_penalty, hypotheses, decode.coverage_penalty, decode.stop
        )
        found = self._run(search, sources, self._rows(decode.beam))
        return [without_duplicates(translations)[:n_best] for translations in found]

    def _sample(
        self, sources: dict[Place, list[int]], sampling: SamplingOptions
    ) -> list[list[Translation]]:
        """Return samples of each source in the order drawn, or with MBR the best of them."""
        decode = self.options.decode
        n_best = self.options.n_best
        draws = n_best if sampling.mbr is None else sampling.mbr
        sampler = Sampler(
            sampling.temperature,
            sampling.top_k,
            sampling.top_p,
            _epsilon(sampling),
            decode.length_penalty,
            decode.coverage_penalty,
        )

        # Each draw is a row. Its random numbers depend on its seeds alone, not on its batch.
        rows = []
        seeds = []
        for place, ids in sources.items():
            for draw in range(draws):
                rows.append(ids)
                seeds.append((sampling.seed, place.line, place.sentence * limits.SAMPLES + draw))
        found = self._run(sampler, rows, self._rows(1), np.array(seeds, np.uint32))

        samples = [translations[0] for translations in found]
        groups = [samples[start : start + draws] for start in range(0, len(samples), draws)]
        if sampling.mbr is None:
            return groups
        return [rank_by_expected_chrf(group)[:n_best] for group in groups]

    def _rows(self, beams: int) -> int:
        """Return how many sentences each device decodes at once."""
        parameters = sum(count_params(params) for params in self.runner.params)
        precision = self.options.decode.precision
        rows = default_rows(beams, parameters, runtime.device_platform(), precision)
        if self.options.batch_size is not None:
            check_batch_size(self.options.batch_size)
            rows = math.ceil(self.options.batch_size / jax.device_count())
        return rows

    def _run(
        self,
        search: BeamSearch | Sampler,
        sources: list[list[int]],
        rows: int,
        seeds: np.ndarray | None = None,
    ) -> list[list[Translation]]:
        """Compile a search, run it, and return all the hypotheses of each source as text."""
        # A mask is in the weights, and splitting comes before search. Resetting both lets calls
        # that differ only in them share one compiled program.
        reset = {"mask_heads": "", "split_sentences": "never"}
        decode = self.options.decode.model_copy(update=reset)
        constraint = constraint_of(self.tokenizer.token_bytes(decode.allow_unknown))

        def run(indices: list[int], is_short: bool) -> list[Hypotheses]:
            program = search_program(self.runner.models, search, decode, constraint, is_short)
            chosen = [sources[index] for index in indices]
            extra = None if seeds is None else seeds[indices]
            return self.runner.run_search(program, chosen, rows, extra)

        # Attention costs as much as the cache is long. So many sentences first get a short one, and
        # the few that outgrow it start again. For fewer, a second program would take longer.
        is_short = len(sources) > MIN_SENTENCES_PER_SHAPE
        found = run(list(range(len(sources))), is_short)
        unfinished = [index for index, each in enumerate(found) if not np.isfinite(each.scores[0])]
        if is_short and unfinished:
            for index, hypotheses in zip(unfinished, run(unfinished, is_short=False), strict=True):
                found[index] = hypotheses
        return [to_translations(self.tokenizer, hypotheses) for hypotheses in found]


def _epsilon(sampling: SamplingOptions) -> float:
    """Return the probability below which a token is never sampled."""
    if sampling.epsilon is not None:
        return sampling.epsilon
    shapes_distribution = sampling.model_fields_set & {"temperature", "top_k", "top_p"}
    if sampling.mbr is not None and not shapes_distribution:
        return MBR_EPSILON
    return 0.0
