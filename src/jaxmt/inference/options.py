"""The options of one call to `Translator.search`, and the checks that they agree."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from jaxmt import limits
from jaxmt.config.checking import check, require_within_limits
from jaxmt.config.schema import DecodeConfig, SamplingOptions
from jaxmt.errors import JaxmtError

Heads = str | Sequence[str | tuple[str, int, int]]
"""Heads are named as in "cross:2:1,encoder:1:3", or listed as names or (kind, layer, head)."""

WEIGHTS_ALREADY_LOADED = (
    "A Translator has its weights already. Choose others with Translator.load(run, weights)."
)


class DecodeOptions(TypedDict, total=False):
    """A call can set any of the run's `decode` keys, and the sampling options.

    None leaves an option as it is. docs/configuration.md describes the `decode` keys, and
    docs/translating.md describes sampling.
    """

    beam: int | None
    length_penalty: float | None
    coverage_penalty: float | None
    stop: str | None
    precision: str | None
    max_extra_length: int | None
    max_length_ratio: float | None
    allow_unknown: bool | None
    split_sentences: str | None
    mask_heads: Heads | None
    metrics: Sequence[str] | None
    bleu_tokenizer: str | None
    sample: bool | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    epsilon: float | None
    mbr: int | None
    seed: int | None


class SearchOptions(DecodeOptions, total=False):
    """These are the decoding options, with the languages and the sizes of lists and batches."""

    to: str | None
    from_: str | None
    n_best: int
    batch_size: int | None


class ResolvedOptions(NamedTuple):
    """These are the checked options of one search, with the run's settings filled in."""

    decode: DecodeConfig
    sampling: SamplingOptions | None
    """This is None for beam search."""
    n_best: int
    batch_size: int | None


def resolve_options(
    defaults: DecodeConfig, options: DecodeOptions, n_best: int, batch_size: int | None
) -> ResolvedOptions:
    """Apply a call's options to the run's settings, and refuse options that conflict."""
    chosen = {key: value for key, value in options.items() if value is not None}
    if not chosen.get("sample"):  # Any sampling key turns sampling on, so False must not stay.
        chosen.pop("sample", None)
    if "weights" in chosen:
        raise JaxmtError(WEIGHTS_ALREADY_LOADED)

    sampling_keys = {key: chosen.pop(key) for key in SamplingOptions.model_fields if key in chosen}
    decode = check(DecodeConfig, defaults.model_dump() | chosen)
    require_within_limits(decode, "decode.")
    sampling = check(SamplingOptions, sampling_keys) if sampling_keys else None

    if n_best < 1:
        raise JaxmtError(f"An n-best list has at least 1 entry, not {n_best}.")
    limits.require_within(limits.SAMPLES, n_best, "The n-best list's size")
    if sampling is not None:
        _check_sampling(sampling, n_best, has_beam="beam" in chosen or "stop" in chosen)
    elif n_best > decode.beam:
        raise JaxmtError(
            f"An n-best list of {n_best} needs a beam at least as wide, not {decode.beam}. "
            "Raise `beam` (--beam)."
        )
    return ResolvedOptions(decode, sampling, n_best, batch_size)


def _check_sampling(sampling: SamplingOptions, n_best: int, has_beam: bool) -> None:
    """Refuse sampling options that would have no effect, or could not fill the n-best list."""
    if sampling.model_fields_set == {"seed"}:
        raise JaxmtError(
            "Beam search uses no random numbers. "
            "Add `sample` or `mbr` (--sample, --mbr), or leave out `seed`."
        )
    if has_beam:
        raise JaxmtError(
            "Sampling uses no beam. "
            "Leave out `beam` and `stop` (--beam, --stop), or the sampling options."
        )
    if sampling.mbr is None:
        return
    limits.require_within(limits.SAMPLES, sampling.mbr, "The number of MBR samples")
    if n_best > sampling.mbr:
        raise JaxmtError(
            f"An n-best list of {n_best} needs at least as many MBR samples, not {sampling.mbr}. "
            "Raise `mbr` (--mbr)."
        )
