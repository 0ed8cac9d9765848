"""`jaxmt compare`: the paired test for any systems' outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import CHRF

from jaxmt.data.text import Text, parallel_lines, text_name
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import bleu_metric
from jaxmt.evaluation.sentences import score_of, scores_of, sentence_counts
from jaxmt.evaluation.significance import bootstrap_weights, randomization_test


def compare(
    references: Sequence[Text], systems: Sequence[Text], tokenizer: str = "13a", encoding: str = "utf-8"
) -> dict[str, Any]:
    """Scores each system, and tests each against the first. Each text is a path or a list of lines."""
    if not references or len(systems) < 2:
        raise JaxmtError("Give at least one reference, a baseline and one other system.")
    texts = {f"reference {n}": text for n, text in enumerate(references, 1)}
    names = {f"system {n}": text for n, text in enumerate(systems, 1)}
    lines = parallel_lines(encoding, **texts, **names)
    truth, outputs = lines[: len(references)], lines[len(references) :]
    if not truth[0]:
        raise JaxmtError("There are no sentences to score.")
    rows: list[dict[str, Any]] = [{"name": text_name(text, name)} for name, text in names.items()]
    weights, signatures = bootstrap_weights(len(truth[0])), {}
    for name, prefix, metric in ("bleu", "", bleu_metric(tokenizer)), ("chrf", "chrf_", CHRF()):
        counts = [sentence_counts(metric, output, truth) for output in outputs]
        resampled = [scores_of(metric, weights @ each) for each in counts]
        for row, each in zip(rows, counts, strict=True):
            row[name] = score_of(metric, each)
        for row, each, samples in zip(rows[1:], counts[1:], resampled[1:], strict=True):
            p_value = randomization_test(metric, counts[0], each)
            row[f"{prefix}interval"] = np.quantile(samples - resampled[0], [0.025, 0.975]).tolist()
            row[f"{prefix}p_value"] = p_value
            row[f"{prefix}p_corrected"] = min(1.0, p_value * (len(rows) - 1))
        signatures[f"{prefix}signature"] = str(metric.get_signature())
    return {"systems": rows, **signatures}
