"""`jaxmt compare`: the paired test for any systems' outputs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxmt.data.formats.segments import Role
from jaxmt.data.inputs import Encoding, Text, is_path, read_parallel, several
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import SIGNATURES, Scorer
from jaxmt.evaluation.sentences import corpus_scores, resampled_scores
from jaxmt.evaluation.significance import bootstrap_weights, can_resample, randomization_test

FEWEST_DIFFERING = 6
"""With fewer sentences on which two systems differ, even all of them pointing one way has p above 0.05."""


def compare(
    references: Text | Sequence[Text],
    systems: Sequence[Text],
    tokenizer: str = "auto",
    encoding: Encoding = "utf-8",
) -> dict[str, Any]:
    """Scores each system, and tests each against the first. Each text is a path or a list of lines."""
    references, systems = several(references), several(systems) if is_path(systems) else systems
    given: list[tuple[str, Text, Role]] = [
        (f"reference {n}", x, "reference") for n, x in enumerate(references, 1)
    ]
    given += [(f"system {n}", text, "system") for n, text in enumerate(systems, 1)]
    texts = read_parallel(encoding, given)
    truth = [each.lines for text in texts[: len(references)] for each in text]
    outputs = [each for text in texts[len(references) :] for each in text]
    if not truth or len(outputs) < 2:
        raise JaxmtError("Give at least one reference, a baseline and one other system.")
    scorer = Scorer(truth, tokenizer)
    counts = [scorer.counts(output.lines) for output in outputs]
    scores = [
        scorer.scores(output.lines, each) for output, each in zip(outputs, counts, strict=True)
    ]
    rows: list[dict[str, Any]] = [
        {
            "name": output.name,
            **{key: each[key] for key in ("bleu", "chrf", "as_given") if key in each},
        }
        for output, each in zip(outputs, scores, strict=True)
    ]
    weights, enough = bootstrap_weights(len(truth[0])), can_resample(scorer.references[0])
    for (name, metric), prefix in zip(scorer.metrics.items(), ("", "chrf_"), strict=True):
        baseline = counts[0][name]
        resampled_baseline = resampled_scores(partial(corpus_scores, metric), baseline, weights)
        for row, other in zip(rows[1:], (each[name] for each in counts[1:]), strict=True):
            gaps = (
                resampled_scores(partial(corpus_scores, metric), other, weights)
                - resampled_baseline
            )
            supported = enough and not 0 < (other != baseline).any(axis=1).sum() < FEWEST_DIFFERING
            p_value = randomization_test(metric, baseline, other)
            row[f"{prefix}interval"] = (
                np.quantile(gaps, [0.025, 0.975]).tolist() if supported else None
            )
            row[f"{prefix}p_value"] = p_value
            row[f"{prefix}p_corrected"] = min(1.0, p_value * (len(rows) - 1))
    # The longest signature is the one that says most about what was cleaned.
    return {
        "systems": rows,
        **{key: max((each[key] for each in scores), key=len) for key in SIGNATURES.values()},
    }
