"""Each variant's alignment map for the sentences that a study shows."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from jaxmt.analysis.attention import attention_layers, view_attention
from jaxmt.assembly.models import build_model
from jaxmt.data.corpus import Corpus
from jaxmt.data.scripts import is_unspaced, sentence_lengths
from jaxmt.errors import JaxmtError
from jaxmt.inference.translator import Translator
from jaxmt.studies.plan import Job
from jaxmt.studies.spec import Study
from jaxmt.studies.stored import Record, read_job_result
from jaxmt.system import storage

log = logging.getLogger(__name__)

SHOWN_WORDS = 12


def alignment_maps(study: Study, jobs: Sequence[Job], corpus: Corpus) -> list[Record]:
    """For each sentence, one map from each variant that has attention, from its first seed that can give one."""
    lengths, _ = sentence_lengths([source for source, _ in corpus.test])
    test_line = min(range(len(lengths)), key=lambda i: (lengths[i] == 0, abs(lengths[i] - SHOWN_WORDS)))
    shown: list[Record] = [{"source": text, "maps": []} for text in study.show or [corpus.test[test_line][0]]]
    for name, config in study.variants.items():
        done = [job for job in jobs if job.variant == name and job.status == "done"]
        if not done or not attention_layers(build_model(config.model, config.tokenizer.vocab_size)):
            continue
        load = cache(Translator.load)
        for each in shown:
            maps = (_map(job, load, each["source"], None if study.show else test_line) for job in done)
            if found := next(filter(None, maps), None):
                each["maps"].append({**found, "title": name + found["title"]})
            else:
                log.warning(f"No alignment map for {name}: none of its runs can be opened.")
    return [each for each in shown if each["maps"]]


def _map(job: Job, load: Callable[[Path], Translator], text: str, test_line: int | None) -> Record | None:
    """Kept beside the run, so that it outlives it."""
    path = job.maps
    kept = storage.read_json(path, dict[str, Record], "Delete it to draw the maps again.") if path.exists() else {}
    if text not in kept:
        # A test sentence has been translated already, which saves compiling a search for it.
        target = None if test_line is None else read_job_result(job.result)["translations"][test_line]
        try:
            view = view_attention(load(job.folder), f", seed {job.config.seed}", text, target)
        except JaxmtError as error:
            log.warning(f"{job.variant}, seed {job.config.seed}: {error}")
            return None
        drawn = view.map(words=not (is_unspaced([text]) or is_unspaced([view.translation])))
        kept[text] = {**drawn._asdict(), "weights": drawn.weights.round(3).tolist()}
        storage.write_json(path, kept)
    return kept[text]
