"""Validates a model during training, and keeps track of the best step."""

import logging

from jaxmt.data.corpus import Corpus
from jaxmt.errors import Interrupted
from jaxmt.evaluation.metrics import CorpusScores, Scorer
from jaxmt.inference.scoring import perplexity, token_loss
from jaxmt.inference.translator import Translator
from jaxmt.lifecycle.divergence import require_finite
from jaxmt.lifecycle.signals import StopRequest
from jaxmt.models.base import Seq2Seq
from jaxmt.runs.checkpoints import Progress, Validation
from jaxmt.runs.logs import Logs, MetricsRow
from jaxmt.runs.run import Run
from jaxmt.training.step import TrainState

log = logging.getLogger(__name__)

MEASURES = ("bleu", "chrf", "loss")


class Validator:
    """Measures the validation loss, and the BLEU and chrF of greedy translations."""

    def __init__(
        self, run: Run, model: Seq2Seq, corpus: Corpus, progress: Progress, stop: StopRequest
    ) -> None:
        self._run = run
        self._model = model
        self._sources = [source for source, _ in corpus.valid]
        self._targets = [target for _, target in corpus.valid]
        references = corpus.eval_sets["valid"].references
        self._scorer = Scorer(references, run.manifest.validation.bleu_tokenizer)
        self._progress = progress
        self._stop = stop

    def validate(self, step: int, state: TrainState, logs: Logs | None) -> None:
        """Score a step's weights, and record the result in `progress` and in any `logs`."""
        translator = Translator(
            [self._model],
            [state.average or state.params],
            self._run.tokenizer,
            self._run.manifest.validation,
            before_batch=self._stop_on_signal,
        )
        loss = token_loss(translator, self._sources, self._targets)
        require_finite(self._run, step, "The validation loss", loss)
        scores = self._scorer.scores(translator.translate(self._sources, beam=1))

        result = Validation(step=step, loss=loss, bleu=scores["bleu"], chrf=scores["chrf"])
        _record_result(self._progress, result, self._run.config.train.select_by)
        if logs:
            logs.add_row(_validation_row(self._progress, loss, scores))
        best = "  (best)" if self._progress.best is result else ""
        greedy = f"greedy BLEU {result.bleu:.2f}  chrF {result.chrf:.2f}"
        log.info(f"step {step}  validation loss {loss:.3f}  {greedy}{best}")

    def _stop_on_signal(self) -> None:
        """Raise `Interrupted` on all hosts if any of them has received a signal."""
        signal_number = self._stop.received_by_any_host()
        if signal_number:
            raise Interrupted("A signal interrupted validation.", signal_number)


def _record_result(progress: Progress, result: Validation, select_by: str) -> None:
    """Update the best results. In a tie, the earlier step stays the best."""
    # If only one measure was followed in earlier validations, the others' best steps are unknown.
    if progress.best is None or progress.best_by:
        for measure in MEASURES:
            if _is_better(result, progress.best_by.get(measure), measure):
                progress.best_by[measure] = result
    if _is_better(result, progress.best, select_by):
        progress.best = result
        progress.validations_since_best = 0
    else:
        progress.validations_since_best += 1
    progress.validated_step = result.step


def _is_better(result: Validation, best: Validation | None, measure: str) -> bool:
    return best is None or result.merit(measure) > best.merit(measure)


def _validation_row(progress: Progress, loss: float, scores: CorpusScores) -> MetricsRow:
    return {
        "step": progress.step,
        "tokens": progress.tokens,
        "seconds": progress.seconds,
        "valid_loss": loss,
        "valid_perplexity": perplexity(loss),
        "valid_bleu": scores["bleu"],
        "valid_signature": scores["signature"],
        "valid_chrf": scores["chrf"],
        "valid_chrf_signature": scores["chrf_signature"],
    }
