"""Scores a finished run on its test sets. Scores that new ones take the place of are kept."""

import logging
from functools import cache
from typing import Any

import numpy as np

from jaxmt.data.corpus import Corpus, HeldSet
from jaxmt.evaluation.metrics import settle_tokenizer
from jaxmt.inference.scoring import Evaluation, translate_and_score
from jaxmt.inference.translator import Translator
from jaxmt.runs.outputs import next_earlier
from jaxmt.runs.run import SCORES, Run
from jaxmt.system import parallel, storage
from jaxmt.training.exposure import trained_sentences

log = logging.getLogger(__name__)


def score_test_sets(run: Run, corpus: Corpus) -> None:
    """Those whose stored scores are not already of these weights, sentences and `decode` settings."""
    load = cache(lambda: Translator.load(run))

    def score(name: str, held: HeldSet) -> None:
        if not parallel.on_every_host(lambda: is_scored(run, name, held)):
            log.info(f"Testing: translating the {len(held.pairs):,} sentences of {name}")
            found = translate_and_score(parallel.on_every_host(load), held.sources, held.references)
            parallel.on_main_host(lambda: keep_scores(run, name, held, found))

    for name, held in corpus.tests.items():
        score(name, held)


def is_scored(run: Run, name: str, held: HeldSet) -> bool:
    return (run.test_scores(name) or {}).get("made_with") == _recipe(run, held)


def _recipe(run: Run, held: HeldSet) -> dict[str, Any]:
    tokenizer = settle_tokenizer(run.config.decode.bleu_tokenizer, held.references[0])
    decode = run.config.decode.model_copy(update={"bleu_tokenizer": tokenizer})
    return run.test_recipe(run.weight_steps(), decode, [held.sources, *held.references])


def keep_scores(run: Run, name: str, held: HeldSet, found: Evaluation) -> None:
    in_parent = run.manifest.pairs.get("test_in_parent")
    if name != "test" and run.config.train.init_from and (seen := trained_sentences(run)) is not None:
        in_parent = int(np.sum(np.isin(held.hashes[:, 0], seen) & ~held.in_train))
    overlap = {"sources_in_train": int(held.in_train.sum()), "sources_in_parent": in_parent}
    scores = {**found.scores, **overlap, "checkpoints": run.weight_steps(), "made_with": _recipe(run, held)}
    texts = {"source": held.sources, "reference": held.references[0], "translation": found.translations}
    texts |= {f"reference-{number}": lines for number, lines in enumerate(held.references[1:], 2)}
    folder = run.test_folder(name)
    with storage.staged(folder) as scratch:
        for kind, lines in texts.items():
            storage.write_text(scratch / f"{kind}.txt", "".join(line + "\n" for line in lines))
        storage.write_json(scratch / SCORES, scores)
        if folder.exists():
            kept = next_earlier(run.folder)
            kept.parent.mkdir(exist_ok=True)
            folder.rename(kept)
            log.info(f"The earlier translations and scores of {name} are kept in {kept}.")
