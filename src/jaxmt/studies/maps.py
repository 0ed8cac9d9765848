"""Draws each variant's alignment map for the sentences that a study shows."""

import logging
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from jaxmt.analysis.attention import attention_layers, view_attention
from jaxmt.data.writing_systems import is_unspaced, sentence_lengths
from jaxmt.errors import JaxmtError
from jaxmt.inference.translator import Translator
from jaxmt.studies.identity import weights_of
from jaxmt.studies.jobs import Job
from jaxmt.studies.plan import Plan
from jaxmt.studies.results import AlignmentMap, ShownSentence
from jaxmt.studies.shared_sets import Lines
from jaxmt.studies.work import Score
from jaxmt.system import storage

log = logging.getLogger(__name__)

SHOWN_WORDS = 12


class _Request(NamedTuple):
    """This asks for the map of a user's own text, or else of one line of a set."""

    set_name: str
    lines: Lines
    line: int
    text: str | None


def alignment_maps(plan: Plan) -> list[ShownSentence]:
    """Return a map of each sentence from each variant, by its first seed that can give one.

    They are in the direction of the main set that most variants translate.
    """
    set_name, directions = next(iter(plan.sets.items()))
    members = max(directions.values(), key=len)
    first = next(iter(members.values()))
    sources = first.of(first.held.sources)
    lengths, _ = sentence_lengths(sources)
    index = min(range(len(sources)), key=lambda i: (not lengths[i], abs(lengths[i] - SHOWN_WORDS)))
    texts: list[str | None] = [*plan.study.show] or [None]

    maps: list[list[AlignmentMap]] = [[] for _ in texts]
    for name in filter(members.__contains__, plan.study.variants):
        jobs = [job for job in plan.jobs if job.variant == name and _has_attention(job)]
        load = cache(_load)  # A run is opened only if one of its maps has to be drawn.
        for text, found in zip(texts, maps, strict=True) if jobs else ():
            request = _Request(set_name, members[name], index, text)
            drawn = next(filter(None, (_map(job, request, load) for job in jobs)), None)
            if drawn:
                found.append(drawn.model_copy(update={"title": name + drawn.title}))
            else:
                log.warning(f"No alignment map for {name}: none of its runs can be opened.")
    shown = zip(texts, maps, strict=True)
    return [ShownSentence(source=text or sources[index], maps=x) for text, x in shown if x]


def _has_attention(job: Job) -> bool:
    """Return whether a job has scored one sound model that has attention."""
    is_sound = job.status == "done" and not job.diverged and not job.trial
    if not (is_sound and job.prepared and len(job.trainings) == 1):
        return False
    return bool(attention_layers(job.prepared.model))


def _load(job: Job) -> Translator:
    assert isinstance(job.work, Score)
    config = job.work.config
    return Translator.load(job.work.folder, weights_of(config)).with_settings(config.decode)


def _map(job: Job, request: _Request, load: Callable[[Job], Translator]) -> AlignmentMap | None:
    """Return one map. It is kept beside the run, so that it outlives the run."""
    assert isinstance(job.work, Score) and job.prepared
    held = request.lines.held
    row = request.lines.rows[request.line]
    text = request.text or held.sources[row]
    start = job.prepared.start.tokenizer.start_for(held.languages[row])
    source = f"{start} {text}" if start and not text.startswith(start) else text

    path = job.work.beside(".maps")
    key = f"{job.work.keys[request.set_name]} {source}"
    kept = {}
    if path.exists():
        kept = storage.read_json(path, dict[str, AlignmentMap], "Delete it to draw the maps again.")
    if key not in kept:
        # A test sentence has been translated already, which saves compiling a search for it.
        target = None if request.text else job.evaluations[request.set_name].translations[row]
        try:
            view = view_attention(load(job), f", seed {job.seed}", source, target)
        except JaxmtError as error:
            log.warning(f"{job.variant}, seed {job.seed}: {error}")
            return None
        drawn = view.map(words=not (is_unspaced([text]) or is_unspaced([view.translation])))
        kept[key] = {**drawn._asdict(), "weights": drawn.weights.round(3).tolist()}
        storage.write_json(path, kept)
    return AlignmentMap(**kept[key])
