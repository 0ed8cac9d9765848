"""The scores that a run stores for each test set, and the record of what produced them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, Self, TypedDict, cast

from pydantic import BaseModel, JsonValue, model_validator

from jaxmt.config.schema import Config, DecodeConfig
from jaxmt.evaluation.registry import metric_code
from jaxmt.evaluation.scores import CorpusScores, signatures_of, values_of
from jaxmt.migration.run_files import upgraded_made_with
from jaxmt.system import hashing, storage

if TYPE_CHECKING:
    from jaxmt.runs.run import Run


class Provenance(TypedDict):
    """What produced a test set's scores. They are stale once any of it changes.

    Attributes:
        weights_sha256: The hash of the checkpoints. The oldest runs lack it.
        text_sha256: The hash of the sources and references. The oldest runs lack it.
        decode: The `decode` settings that were in force.
        metrics: The hash of the code of each metric that is a user's, if there is one.
        code: The fingerprints of the code that translated, as plain values.
    """

    weights_sha256: NotRequired[str]
    text_sha256: NotRequired[str]
    decode: dict[str, Any]
    metrics: NotRequired[dict[str, str | None]]
    code: dict[str, dict[str, Any]]


class StoredScores(CorpusScores):
    """The content of `scores.json`: what `jaxmt.evaluate` returns, and the run's own additions.

    Attributes:
        checkpoints: The steps of the checkpoints that translated.
        sources_in_train: How many of the set's pairs overlap with the run's training data.
        sources_in_parent: How many others overlap with that of its parents and teachers, if known.
        made_with: What produced the scores. `Run.made_with` completes it for older runs.
    """

    perplexity: float
    character_perplexity: NotRequired[float]
    split_lines: NotRequired[int]
    no_unk: NotRequired[CorpusScores | None]
    mask_heads: NotRequired[str]
    weights: NotRequired[str]
    checkpoints: list[int]
    sources_in_train: NotRequired[int | None]
    sources_in_parent: NotRequired[int | None]
    made_with: NotRequired[Provenance]


class _RequiredScores(BaseModel, extra="allow"):
    """The keys without which a file of scores counts as damaged."""

    perplexity: float
    checkpoints: list[int]

    @model_validator(mode="after")
    def _require_a_score(self) -> Self:
        others = self.model_extra or {}
        values = values_of(others).values()
        if not values or not all(isinstance(value, int | float) for value in values):
            raise ValueError("it holds no score with a signature")
        if not all(isinstance(signature, str) for signature in signatures_of(others).values()):
            raise ValueError("a signature is not text")
        return self


def read_scores(path: Path) -> StoredScores | None:
    """Return the content of a `scores.json`, or None if there is no such file."""
    if not path.exists():
        return None
    remedy = "Delete it, and run the training command to score it again."
    return storage.read_json(path, _RequiredScores, remedy)


def provenance_of(scores: StoredScores, config: Config) -> Provenance:
    """Return the record of what produced `scores`, in today's format."""
    return cast(Provenance, upgraded_made_with(scores, config))


def scoring_inputs(
    run: Run, steps: list[int], decode: DecodeConfig, texts: Sequence[Sequence[str]]
) -> dict[str, JsonValue]:
    """Return all that decides a run's test scores: the keys of `Provenance`, except `code`.

    Args:
        run: The run that is scored.
        steps: The checkpoints that translate.
        decode: The settings that are in force.
        texts: The sources, and then each reference.
    """
    hashes = [run.checkpoints.progress(step).params_sha256 for step in steps]
    inputs: dict[str, JsonValue] = {
        "weights_sha256": hashing.json_sha256(hashes),
        "text_sha256": hashing.json_sha256(texts),
        "decode": decode.score_record(),
    }
    custom_code = metric_code(decode.metrics)
    if custom_code:
        inputs["metrics"] = dict(custom_code)
    return inputs
