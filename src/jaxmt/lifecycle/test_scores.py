"""Scores a finished run on its test sets. When new scores replace old ones, the old are kept."""

import filecmp
import logging
import math
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from jaxmt.data.corpus import Corpus
from jaxmt.data.eval_sets import EvalSet
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.registry import metrics_of
from jaxmt.evaluation.scores import signatures_of, values_of
from jaxmt.inference import splitting
from jaxmt.inference.provenance import translation_code
from jaxmt.inference.scoring import Evaluation, evaluate_set
from jaxmt.inference.translator import Translator
from jaxmt.migration.continuing import directly_trained_sentences, trained_sentences
from jaxmt.runs.outputs import next_earlier
from jaxmt.runs.run import SCORES, TEST, Run
from jaxmt.runs.scores import scoring_inputs
from jaxmt.system import parallel, storage
from jaxmt.system.fingerprint import Fingerprint, first_changed

log = logging.getLogger(__name__)


def score_test_sets(run: Run, corpus: Corpus) -> None:
    """Translate and score each test set whose stored scores are missing or stale."""
    load_translator = cache(lambda: Translator.load(run))
    for name in corpus.tests:
        _score_test_set(run, corpus, name, load_translator)


def _score_test_set(
    run: Run, corpus: Corpus, name: str, load_translator: Callable[[], Translator]
) -> None:
    """Bring one set's scores up to date. All hosts translate, and the main host writes."""
    test_set = corpus.eval_sets[name]
    if parallel.on_every_host(lambda: is_scored(run, name, test_set)):
        if run.manifest.migration:
            parallel.on_main_host(lambda: _recount_overlap(run, corpus, name))
        return
    log.info(f"Testing: translating the {len(test_set.pairs):,} sentences of {name}")
    translator = parallel.on_every_host(load_translator)
    evaluation = evaluate_set(translator, test_set)
    parallel.on_main_host(lambda: keep_scores(run, corpus, name, evaluation))


def is_scored(run: Run, name: str, test_set: EvalSet) -> bool:
    """Return whether the stored scores are those that this code would give."""
    return has_scores_of(run, name, test_set) and not has_other_code(run, name)


def has_scores_of(run: Run, name: str, test_set: EvalSet) -> bool:
    """Return whether the stored scores are of the final weights, this text and `decode`."""
    made_with = run.made_with(name)
    if made_with is None:
        return False
    # An input that an older run didn't record counts as unchanged.
    inputs = _current_inputs(run, test_set)
    return all(made_with.get(key, value) == value for key, value in inputs.items())


def has_other_code(run: Run, name: str) -> bool:
    """Return whether the code that made a set's stored scores has changed since."""
    made_with = run.made_with(name)
    if not made_with:
        return False
    if None in made_with.get("metrics", {}).values():  # That metric's code has no file to compare.
        return True
    recorded = {part: Fingerprint(**fields) for part, fields in made_with["code"].items()}
    return first_changed(recorded, translation_code()) is not None


def _current_inputs(run: Run, test_set: EvalSet) -> dict[str, JsonValue]:
    """Return a record of the weights, text and settings with which a set would be scored now."""
    decode = run.config.decode
    metrics = metrics_of(run.config)
    bleu_tokenizer = Scorer.of(test_set, decode.bleu_tokenizer, metrics).tokenizer
    decode = splitting.effective_settings(decode, test_set.sources)
    decode = decode.model_copy(update={"bleu_tokenizer": bleu_tokenizer, "metrics": metrics})
    texts = [test_set.sources_for(run.tokenizer), *test_set.references]
    if test_set.directions:
        texts.append(test_set.directions)
    return scoring_inputs(run, run.weight_steps(), decode, texts)


def _overlap(run: Run, corpus: Corpus, name: str) -> dict[str, int | None]:
    """Count the set's pairs that are in the run's training data, and in its parents' only."""
    if name == TEST:
        pairs = run.manifest.pairs
        return {
            "sources_in_train": pairs["test_in_train"],
            "sources_in_parent": pairs.get("test_in_parent"),
        }
    test_set = corpus.eval_sets[name]
    is_in_train = test_set.seen_in(directly_trained_sentences(run, corpus))
    has_parents = run.config.train.init_from or run.config.data.teachers
    with_parents = trained_sentences(run) if has_parents else None
    in_parent = None
    if with_parents is not None:
        in_parent = int(np.sum(test_set.seen_in(with_parents) & ~is_in_train))
    return {"sources_in_train": int(is_in_train.sum()), "sources_in_parent": in_parent}


def _recount_overlap(run: Run, corpus: Corpus, name: str) -> None:
    """Correct the overlap in stored scores, which an earlier release counted by another rule."""
    stored = run.test_scores(name)
    assert stored
    recounted = {**stored, **_overlap(run, corpus, name)}
    if recounted != stored:
        storage.write_json(run.test_folder(name) / SCORES, recounted)


def keep_scores(run: Run, corpus: Corpus, name: str, evaluation: Evaluation) -> None:
    """Write a set's texts, translations and scores. Different older ones move to `earlier/`."""
    test_set = corpus.eval_sets[name]
    code = {part: fingerprint.model_dump() for part, fingerprint in translation_code().items()}
    scores = {
        **evaluation.scores,
        **_overlap(run, corpus, name),
        "checkpoints": run.weight_steps(),
        "made_with": {**_current_inputs(run, test_set), "code": code},
    }
    texts = {
        "source": test_set.sources,
        "reference": test_set.references[0],
        "translation": evaluation.translations,
    }
    for number, lines in enumerate(test_set.references[1:], start=2):
        texts[f"reference-{number}"] = lines
    if test_set.directions:
        texts["direction"] = test_set.directions

    folder = run.test_folder(name)
    with storage.staged(folder) as scratch:
        for kind, lines in texts.items():
            storage.write_text(scratch / f"{kind}.txt", "".join(line + "\n" for line in lines))
        storage.write_json(scratch / SCORES, scores)
        if folder.exists() and not _differs_only_in_code(run, name, scratch):
            kept = next_earlier(run.folder)
            kept.parent.mkdir(exist_ok=True)
            folder.rename(kept)
            log.info(f"The earlier translations and scores of {name} are kept in {kept}.")


def _differs_only_in_code(run: Run, name: str, new_folder: Path) -> bool:
    """Return whether new code has given the stored texts and scores again, as after an upgrade."""
    folder = run.test_folder(name)
    old = run.test_scores(name)
    new = storage.read_json(new_folder / SCORES)
    texts = [path.name for path in folder.iterdir() if path.name != SCORES]
    equal_texts, _, _ = filecmp.cmpfiles(folder, new_folder, texts, shallow=False)
    if not old or len(equal_texts) < len(texts):
        return False
    if old["checkpoints"] != new["checkpoints"] or signatures_of(old) != signatures_of(new):
        return False
    old_numbers = {**values_of(old), "perplexity": old["perplexity"]}
    has_same_numbers = all(
        math.isclose(value, new[name], rel_tol=1e-5) for name, value in old_numbers.items()
    )
    return has_same_numbers and has_other_code(run, name)
