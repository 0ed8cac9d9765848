"""Validates a model during training, and keeps track of the best step."""

import logging
from statistics import fmean

from jaxmt.data.corpus import Corpus
from jaxmt.errors import Interrupted
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.registry import find_metric, format_score, label_of, metric_code, metrics_of
from jaxmt.evaluation.scores import (
    CorpusScores,
    metric_scores,
    signature_key,
    signatures_of,
    values_of,
)
from jaxmt.inference.scoring import losses_by_direction, mean_perplexity
from jaxmt.inference.translator import Translator
from jaxmt.lifecycle.divergence import require_finite
from jaxmt.lifecycle.signals import StopRequest
from jaxmt.models.base import Seq2Seq
from jaxmt.runs.checkpoints import Progress, Validation
from jaxmt.runs.logs import Logs, MetricsRow
from jaxmt.runs.run import Run
from jaxmt.system import parallel
from jaxmt.training.step import TrainState

log = logging.getLogger(__name__)

LOSS = "loss"


class Validator:
    """Measures the validation loss, and scores greedy translations by the run's metrics.

    With several directions, each figure is the mean over them.
    """

    def __init__(
        self, run: Run, model: Seq2Seq, corpus: Corpus, progress: Progress, stop: StopRequest
    ) -> None:
        valid = corpus.eval_sets["valid"]
        self._run = run
        self._model = model
        self._sources = valid.sources_for(run.tokenizer)
        self._targets = [target for _, target in valid.pairs]
        bleu_tokenizer = run.manifest.validation.bleu_tokenizer
        self._scorer = Scorer.of(valid, bleu_tokenizer, metrics_of(run.config))
        self._progress = progress
        self._stop = stop
        # A user's metric that fails should do so before any training, and not after hours of it.
        parallel.on_main_host(self._scorer.try_metrics)
        _warn_of_edited_metrics(run)

    def validate(self, step: int, state: TrainState, logs: Logs | None) -> None:
        """Score a step's weights, and record the result in `progress` and in any `logs`."""
        translator = Translator(
            [self._model],
            [state.average or state.params],
            self._run.tokenizer,
            self._run.manifest.validation,
            before_batch=self._stop_on_signal,
        )
        forced = translator.force(self._sources, self._targets)
        losses = losses_by_direction(self._scorer.lines, forced)
        loss = fmean(losses.values())
        require_finite(self._run, step, "The validation loss", loss)
        scores = self._score(translator.translate(self._sources, beam=1))

        select_by = self._run.config.train.select_by
        result = Validation.model_validate({"step": step, LOSS: loss, **values_of(scores)})
        _record_result(self._progress, result, select_by)
        row = _validation_row(self._progress, losses, scores)
        if logs:
            logs.add_row(row)
        best = "  (best)" if self._progress.best is result else ""
        log.info(f"step {step}  validation loss {loss:.3f}  greedy {_describe(scores)}{best}")
        if "valid_by_direction" in row:
            log.info(_describe_directions(row["valid_by_direction"], select_by))

    def _score(self, translations: list[str]) -> CorpusScores:
        """Score on the main host only, so that all hosts agree even if a user's metric varies."""
        scores = parallel.on_main_host(lambda: self._scorer.scores(translations))
        from_main_host = parallel.from_each_host(scores)[0]
        assert from_main_host
        return from_main_host

    def _stop_on_signal(self) -> None:
        """Raise `Interrupted` on all hosts if any of them has received a signal."""
        signal_number = self._stop.received_by_any_host()
        if signal_number:
            raise Interrupted("A signal interrupted validation.", signal_number)


def _warn_of_edited_metrics(run: Run) -> None:
    """Warn if a user's metric has other code than it had at the run's latest validation."""
    for name, code in metric_code(metrics_of(run.config)).items():
        key = f"valid_{signature_key(name)}"
        signatures = [row[key] for row in run.metrics() if key in row]
        if code and signatures and code not in signatures[-1]:
            log.warning(
                f"The code of the metric '{name}' has changed since the last validation. Its new "
                "scores are compared with the earlier ones. If they don't compare, start a new run."
            )


def _record_result(progress: Progress, result: Validation, select_by: str) -> None:
    """Update the best results. In a tie, the earlier step stays the best."""
    measures = [name for name in result.model_dump() if name != "step"]
    # A measure that an earlier validation lacked has no known best step.
    if progress.best is not None:
        measures = [name for name in measures if name in progress.best_by]
    best_by = {}
    for measure in measures:
        best = progress.best_by.get(measure)
        best_by[measure] = best if best and not _is_better(result, best, measure) else result
    progress.best_by = best_by
    if _is_better(result, progress.best, select_by):
        progress.best = result
        progress.validations_since_best = 0
    else:
        progress.validations_since_best += 1
    progress.validated_step = result.step


def _is_better(result: Validation, best: Validation | None, measure: str) -> bool:
    return best is None or _merit(result, measure) > _merit(best, measure)


def _merit(validation: Validation, measure: str) -> tuple[float, float]:
    """Return a key that is higher for a better validation.

    The loss breaks ties, because a metric can be 0 every time early in training.
    """
    value = validation.value(measure)
    assert value is not None
    higher_is_better = measure != LOSS and find_metric(measure).higher_is_better
    return value if higher_is_better else -value, -validation.loss


def _validation_row(
    progress: Progress, losses: dict[str, float], scores: CorpusScores
) -> MetricsRow:
    figures: MetricsRow = {
        LOSS: fmean(losses.values()),
        "perplexity": mean_perplexity(losses),
        **metric_scores(values_of(scores), signatures_of(scores)),
    }
    if "empty_references" in scores:
        figures["empty_references"] = scores["empty_references"]
    if "by_direction" in scores:
        figures["by_direction"] = {
            direction: {LOSS: losses[direction], **values_of(direction_scores)}
            for direction, direction_scores in scores["by_direction"].items()
        }
    row: MetricsRow = progress.model_dump(include={"step", "tokens", "seconds"})
    return row | {f"valid_{name}": value for name, value in figures.items()}


def _describe(scores: CorpusScores) -> str:
    values = values_of(scores).items()
    return "  ".join(f"{label_of(name)} {format_score(name, value)}" for name, value in values)


def _describe_directions(by_direction: dict[str, dict[str, float]], measure: str) -> str:
    """Return a line with each direction's score by the measure that chooses the checkpoint."""
    parts = [f"  {label_of(measure)} by direction:"]
    for direction, values in by_direction.items():
        parts.append(f"{direction} {format_score(measure, values[measure])}")
    return "  ".join(parts)
