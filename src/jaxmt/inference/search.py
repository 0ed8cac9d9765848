"""Beam search, sampling and MBR, from the ids of sentences to their n-best lists."""

from dataclasses import dataclass

import numpy as np

from jaxmt import limits
from jaxmt.config.schema import SamplingOptions
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.decoding.beam import BeamSearch
from jaxmt.decoding.sampling import Sampler
from jaxmt.inference.batching import BATCH_SIZE
from jaxmt.inference.options import ResolvedOptions
from jaxmt.inference.programs import search_program
from jaxmt.inference.results import (
    Translation,
    rank_by_expected_chrf,
    to_translations,
    without_duplicates,
)
from jaxmt.inference.runner import Runner
from jaxmt.inference.splitting import Place
from jaxmt.inference.utf8_constraint import constraint_of

MAX_HYPOTHESES = 512
"""A batch of the default size holds at most this many, so a wide beam makes it smaller."""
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
        search = BeamSearch(decode.beam, decode.length_penalty, hypotheses, decode.coverage_penalty)
        batch_size = self.options.batch_size
        if batch_size is None:
            batch_size = min(BATCH_SIZE, max(1, MAX_HYPOTHESES // decode.beam))
        found = self._run(search, sources, batch_size)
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
        found = self._run(sampler, rows, self.options.batch_size, np.array(seeds, np.uint32))

        samples = [translations[0] for translations in found]
        groups = [samples[start : start + draws] for start in range(0, len(samples), draws)]
        if sampling.mbr is None:
            return groups
        return [rank_by_expected_chrf(group)[:n_best] for group in groups]

    def _run(
        self,
        search: BeamSearch | Sampler,
        sources: list[list[int]],
        batch_size: int | None,
        seeds: np.ndarray | None = None,
    ) -> list[list[Translation]]:
        """Compile a search, run it, and return all the hypotheses of each source as text."""
        # A mask is in the weights, and splitting comes before search. Resetting both lets calls
        # that differ only in them share one compiled program.
        reset = {"mask_heads": "", "split_sentences": "never"}
        decode = self.options.decode.model_copy(update=reset)
        constraint = constraint_of(self.tokenizer.token_bytes(decode.allow_unknown))
        program = search_program(self.runner.models, search, decode, constraint)
        rows = self.runner.run(program, [sources], batch_size, extra=seeds)
        return [to_translations(self.tokenizer, hypotheses) for hypotheses in rows]


def _epsilon(sampling: SamplingOptions) -> float:
    """Return the probability below which a token is never sampled."""
    if sampling.epsilon is not None:
        return sampling.epsilon
    shapes_distribution = sampling.model_fields_set & {"temperature", "top_k", "top_p"}
    if sampling.mbr is not None and not shapes_distribution:
        return MBR_EPSILON
    return 0.0
