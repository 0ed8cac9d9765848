"""Scores a finished run on its test sets. Scores that new ones take the place of are kept."""

import filecmp
import logging
import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from jaxmt.assembly.fingerprints import Fingerprint, changed
from jaxmt.data.corpus import Corpus, HeldSet
from jaxmt.evaluation.metrics import settle_tokenizer
from jaxmt.inference import splitting
from jaxmt.inference.provenance import translation_code
from jaxmt.inference.scoring import Evaluation, translate_and_score
from jaxmt.inference.translator import Translator
from jaxmt.migration.continuing import own_sentences, trained_sentences
from jaxmt.runs.outputs import next_earlier
from jaxmt.runs.run import SCORES, Run
from jaxmt.system import parallel, storage

log = logging.getLogger(__name__)


def score_test_sets(run: Run, corpus: Corpus) -> None:
    """Those whose stored scores are not already of these weights, sentences, `decode` settings and code."""
    load = cache(lambda: Translator.load(run))

    def score(name: str, held: HeldSet) -> None:
        if not parallel.on_every_host(lambda: is_scored(run, name, held)):
            log.info(f"Testing: translating the {len(held.pairs):,} sentences of {name}")
            found = translate_and_score(parallel.on_every_host(load), held.sources, held.references)
            parallel.on_main_host(lambda: keep_scores(run, corpus, name, found))
        elif run.manifest.migration:
            parallel.on_main_host(lambda: _recount_overlap(run, corpus, name))

    for name, held in corpus.tests.items():
        score(name, held)


def is_scored(run: Run, name: str, held: HeldSet) -> bool:
    """Return whether the stored scores are those that this code would give."""
    return has_scores_of(run, name, held) and not has_other_code(run, name)


def has_scores_of(run: Run, name: str, held: HeldSet) -> bool:
    """Return whether the stored scores are of the final weights, these sentences and the `decode` settings."""
    made_with = run.made_with(name)
    if made_with is None:
        return False
    return all(made_with.get(key, value) == value for key, value in _recipe(run, held).items())


def has_other_code(run: Run, name: str) -> bool:
    """Return whether the code that made a set's stored scores has changed since."""
    made_with = run.made_with(name) or {"code": {}}
    recorded = {part: Fingerprint(**each) for part, each in made_with["code"].items()}
    return changed(recorded, translation_code()) is not None


def _recipe(run: Run, held: HeldSet) -> dict[str, Any]:
    tokenizer = settle_tokenizer(run.config.decode.bleu_tokenizer, held.references[0])
    decode = splitting.in_force(run.config.decode, held.sources)
    decode = decode.model_copy(update={"bleu_tokenizer": tokenizer})
    return run.test_recipe(run.weight_steps(), decode, [held.sources, *held.references])


def _overlap(run: Run, corpus: Corpus, name: str) -> dict[str, int | None]:
    """Count the set's pairs that the run has seen in its own training data, and in that of its parents."""
    if name == "test":
        in_train, in_parent = (
            run.manifest.pairs["test_in_train"],
            run.manifest.pairs.get("test_in_parent"),
        )
        return {"sources_in_train": in_train, "sources_in_parent": in_parent}
    held = corpus.held[name]
    is_trained = held.seen_in(own_sentences(run, corpus))
    with_parents = trained_sentences(run) if run.config.train.init_from else None
    in_parent = (
        None if with_parents is None else int(np.sum(held.seen_in(with_parents) & ~is_trained))
    )
    return {"sources_in_train": int(is_trained.sum()), "sources_in_parent": in_parent}


def _recount_overlap(run: Run, corpus: Corpus, name: str) -> None:
    """Correct the counts beside scores that stand, if they were made by another rule."""
    scores = run.test_scores(name) or {}
    counted = scores | _overlap(run, corpus, name)
    if counted != scores:
        storage.write_json(run.test_folder(name) / SCORES, counted)


def keep_scores(run: Run, corpus: Corpus, name: str, found: Evaluation) -> None:
    held = corpus.held[name]
    code = {name: each.model_dump() for name, each in translation_code().items()}
    made_with = {**_recipe(run, held), "code": code}
    scores = {
        **found.scores,
        **_overlap(run, corpus, name),
        "checkpoints": run.weight_steps(),
        "made_with": made_with,
    }
    texts = {
        "source": held.sources,
        "reference": held.references[0],
        "translation": found.translations,
    }
    texts |= {f"reference-{number}": lines for number, lines in enumerate(held.references[1:], 2)}
    folder = run.test_folder(name)
    with storage.staged(folder) as scratch:
        for kind, lines in texts.items():
            storage.write_text(scratch / f"{kind}.txt", "".join(line + "\n" for line in lines))
        storage.write_json(scratch / SCORES, scores)
        if folder.exists() and not _says_the_same(run, name, scratch):
            kept = next_earlier(run.folder)
            kept.parent.mkdir(exist_ok=True)
            folder.rename(kept)
            log.info(f"The earlier translations and scores of {name} are kept in {kept}.")


def _says_the_same(run: Run, name: str, new_folder: Path) -> bool:
    """Return whether the stored texts and scores equal the new ones, as after an upgrade that changes nothing."""
    folder = run.test_folder(name)
    old = run.test_scores(name) or {}
    new = storage.read_json(new_folder / SCORES)
    texts = [path.name for path in folder.iterdir() if path.name != SCORES]
    equal_texts, _, _ = filecmp.cmpfiles(folder, new_folder, texts, shallow=False)
    if not old or len(equal_texts) < len(texts):
        return False
    same_labels = all(
        old[key] == new[key] for key in ("checkpoints", "signature", "chrf_signature")
    )
    same_numbers = all(
        math.isclose(old[key], new[key], rel_tol=1e-5) for key in ("bleu", "chrf", "perplexity")
    )
    return same_labels and same_numbers and has_other_code(run, name)
