"""Each variant's alignment map for the sentences that a study shows."""

import logging
from collections.abc import Callable
from pathlib import Path

from jaxmt.analysis.attention import attention_layers, view_attention
from jaxmt.data.writing_systems import is_unspaced, sentence_lengths
from jaxmt.errors import JaxmtError
from jaxmt.inference.translator import Translator
from jaxmt.studies.identity import weights_of
from jaxmt.studies.jobs import Job
from jaxmt.studies.plan import Plan
from jaxmt.studies.stored import Record
from jaxmt.system import storage

log = logging.getLogger(__name__)

SHOWN_WORDS = 12


def alignment_maps(plan: Plan) -> list[Record]:
    """For each sentence, one map from each variant that has attention, from its first seed that can
    give one."""
    show, sources, jobs = plan.study.show, next(iter(plan.sets.values())).sources, plan.stages()[1]
    lengths, _ = sentence_lengths(sources)
    test_line = min(
        range(len(lengths)), key=lambda i: (lengths[i] == 0, abs(lengths[i] - SHOWN_WORDS))
    )
    shown: list[Record] = [{"source": text, "maps": []} for text in show or [sources[test_line]]]
    for name, candidates in plan.candidates.items():
        done = [
            job
            for job in jobs
            if job.variant == name and job.status == "done" and not job.has_diverged
        ]
        if not done or not attention_layers(
            next(x.model for x in candidates if x.config.model == done[0].config.model)
        ):
            continue
        load = _Translators().load
        for each in shown:
            # A variant may need a tag of its own before the test sentence.
            text = (
                each["source"]
                if show
                else candidates[0].corpus.eval_sets[next(iter(plan.sets))].sources[test_line]
            )
            maps = (_map(job, load, text, None if show else test_line) for job in done)
            if found := next(filter(None, maps), None):
                each["maps"].append({**found, "title": name + found["title"]})
            else:
                log.warning(f"No alignment map for {name}: none of its runs can be opened.")
    return [each for each in shown if each["maps"]]


class _Translators:
    """Loads each run once, and only if one of its maps has to be drawn."""

    def __init__(self) -> None:
        self.loaded: dict[Path, Translator] = {}

    def load(self, job: Job) -> Translator:
        if job.folder not in self.loaded:
            translator = Translator.load(job.folder, weights_of(job.config))
            self.loaded[job.folder] = translator.with_settings(job.config.decode)
        return self.loaded[job.folder]


def _map(
    job: Job, load: Callable[[Job], Translator], text: str, test_line: int | None
) -> Record | None:
    """Kept beside the run, so that it outlives it."""
    path, (first, evaluation) = job.maps, next(iter(job.keys.items()))
    key = f"{evaluation} {text}"
    kept = (
        storage.read_json(path, dict[str, Record], "Delete it to draw the maps again.")
        if path.exists()
        else {}
    )
    if key not in kept:
        # A test sentence has been translated already, which saves compiling a search for it.
        target = None if test_line is None else job.evaluations()[first]["translations"][test_line]
        try:
            view = view_attention(load(job), f", seed {job.config.seed}", text, target)
        except JaxmtError as error:
            log.warning(f"{job.variant}, seed {job.config.seed}: {error}")
            return None
        drawn = view.map(words=not (is_unspaced([text]) or is_unspaced([view.translation])))
        kept[key] = {**drawn._asdict(), "weights": drawn.weights.round(3).tolist()}
        storage.write_json(path, kept)
    return kept[key]
