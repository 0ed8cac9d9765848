"""Lets a run of an earlier release resume.

It keeps its tokenizer and its held-out sets, and otherwise follows today's rules.
"""

import logging
from contextlib import suppress

import numpy as np

from jaxmt.config import dump_config
from jaxmt.config.data import SPLITS, DataConfig
from jaxmt.data import held_out
from jaxmt.data.corpus import Corpus, open_corpus
from jaxmt.data.eval_sets import read_eval_split
from jaxmt.data.held_out import HeldOut
from jaxmt.data.locate_data import files_sha256
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.sources import require_files
from jaxmt.data.text import clean
from jaxmt.data.train_test_overlap import pair_hashes, sentence_hash
from jaxmt.errors import JaxmtError
from jaxmt.migration.data_rules import changed_batches
from jaxmt.runs.manifest import Manifest, Migration
from jaxmt.runs.outputs import CONFIG, MANIFEST
from jaxmt.runs.run import SEEN, Run, parent_of
from jaxmt.system import storage

log = logging.getLogger(__name__)

REREAD_KINDS = ("tmx", "xml", "sacrebleu")
"""Format 2's readers of these kinds had faults, so the same files can give other text today."""


def kept_held_out(run: Run, data: DataConfig) -> HeldOut | None:
    """Return the sentences that an earlier release held out, or None if today's choice applies."""
    migration = run.manifest.migration
    if not migration or not data.train:
        return None
    if migration.held_out:
        return migration.held_out
    for sources in data.splits.values():
        require_files(sources)
    if read_eval_split(data, "valid"):
        return None
    return _former_held_out(data, run.manifest.pairs)


def _former_held_out(data: DataConfig, counts: dict[str, int]) -> HeldOut:
    """Choose the held-out sets again, as earlier formats did.

    They took the sources with the smallest hashes: first for validation, and then for the test.
    """
    test_set = read_eval_split(data, "test")
    test_hashes = [sentence_hash(clean(example.source)) for example in test_set]
    valid_count = counts["valid"]
    total_count = valid_count if test_set else valid_count + counts["test"]

    hashes, is_eligible, _ = held_out.read_candidates(data)
    sorted_sources = np.setdiff1d(hashes[is_eligible, 0], np.array(test_hashes, np.uint64))
    smallest = sorted_sources[:total_count].tolist()
    examples = held_out.take(data, {"smallest": smallest})["smallest"]
    sources = [sentence_hash(example.source) for example in examples]
    sets = {"valid": sources[:valid_count], "test": sources[valid_count:total_count]}
    return {split: list(dict.fromkeys(members)) for split, members in sets.items() if members}


def expected_data_sha256(run: Run, corpus: Corpus) -> dict[str, str]:
    """Return the hashes that the run's text must have today.

    These are the recorded ones, unless a corrected reader gives other text from the same files.
    """
    recorded = run.manifest.data_sha256
    migration = run.manifest.migration
    if not migration or migration.after_step is not None or corpus.sha256 == recorded:
        return recorded
    data = run.config.data
    kinds: set[str] = set()
    for split in SPLITS:
        kinds.update(source.kind for source in data.splits[split])
    is_reread = not kinds.isdisjoint(REREAD_KINDS)
    same_sources = all(corpus.config.splits[split] == data.splits[split] for split in SPLITS)
    if is_reread and same_sources and files_sha256(data) == run.manifest.files_sha256:
        return corpus.sha256
    return recorded


def changed_rules(run: Run, corpus: Corpus) -> list[str]:
    """List the ways in which the run's earlier steps had other batches than today's rules give."""
    migration = run.manifest.migration
    if not migration:
        return []
    if migration.after_step is not None:
        return migration.changed_rules
    rules = changed_batches(corpus, run.tokenizer, run.manifest.pairs["too_long"])
    if corpus.sha256 != run.manifest.data_sha256:
        rules.append("its TMX, XML or sacreBLEU files are read otherwise")
    return rules


def unreplayable(run: Run, corpus: Corpus) -> list[str]:
    """Say why the run's first steps can't be replayed, if their batches can no longer be made."""
    return [
        "This run began under an earlier release, and its steps can't be replayed, "
        f"because now {rule}. Verify a copy with that release, "
        "after renaming any manifest.original.json and config.original.yaml back."
        for rule in changed_rules(run, corpus)
    ]


def trained_sentences(run: Run) -> np.ndarray | None:
    """Return the hashes of the sentences behind a run's weights, or None if they can't be known."""
    with suppress(OSError, ValueError, EOFError):
        return np.load(run.folder / SEEN)
    if not run.manifest.migration or run.manifest.imported:
        return None
    # Format 1 kept no such file, so its data has to be at hand.
    try:
        corpus = open_corpus(run.config.data, kept_held_out(run, run.config.data))
        return _trained_sentences_from_data(run, corpus)
    except JaxmtError:
        return None


def _trained_sentences_from_data(run: Run, corpus: Corpus) -> np.ndarray | None:
    """Work out `trained_sentences` from the corpus and the run's parent, if both are unchanged."""
    inherited = _inherited_sentences(run)
    if inherited is None or corpus.sha256["train"] != run.manifest.data_sha256["train"]:
        return None
    return np.union1d(inherited, pair_hashes(corpus.text.with_other_sources()))


def _inherited_sentences(run: Run) -> np.ndarray | None:
    """Return the parent's `trained_sentences`, which are none for a run without a parent."""
    if not run.config.train.parent_path:
        return np.empty(0, np.uint64)
    try:
        parent, _ = parent_of(run.config.train.parent_path)
        return trained_sentences(parent)
    except JaxmtError:
        return None


def directly_trained_sentences(run: Run, corpus: Corpus) -> np.ndarray:
    """Return the hashes of the sentences that the run has trained on, without its parents'."""
    seen = trained_sentences(run)
    if seen is not None and not run.config.train.init_from:
        return seen
    kept = prepare_training_set(corpus, run.tokenizer).hashes()
    if not run.manifest.migration or not corpus.withheld:
        return kept
    # An earlier release trained on the pairs that are now withheld.
    withheld = filter(corpus.text.would_leak, corpus.text.with_other_sources())
    return np.union1d(kept, pair_hashes(withheld))


def stored_upgrade(run: Run, corpus: Corpus, step: int, trains_on: bool) -> Run:
    """Write a run in today's format, and open it again. Other runs are returned as they are.

    The manifest is written last, so that after a kill the whole upgrade is done again.

    Args:
        run: The run.
        corpus: Its data.
        step: The step that it resumes from.
        trains_on: Whether it is about to make more updates.
    """
    earlier = run.manifest.migration
    if not earlier or earlier.after_step is not None:
        return run
    training_set = prepare_training_set(corpus, run.tokenizer)
    if (run.folder / SEEN).exists():
        seen = trained_sentences(run)
    else:
        seen = _trained_sentences_from_data(run, corpus)
    if seen is not None:
        if trains_on:
            seen = np.union1d(seen, training_set.hashes())
        with storage.staged(run.folder / SEEN) as scratch, scratch.open("wb") as file:
            np.save(file, seen)

    manifest = run.manifest.model_copy()
    manifest.pairs = manifest.pairs | _count_overlap(run, corpus)
    manifest.migration = Migration(
        from_format=earlier.from_format, held_out=kept_held_out(run, corpus.config)
    )
    if trains_on:
        rules = changed_rules(run, corpus)
        if rules:
            log.warning(
                f"From step {step + 1}, this run follows today's rules: {'; '.join(rules)}."
            )
        manifest.migration.after_step = step
        manifest.migration.changed_rules = rules
        manifest.migration.earlier_pairs = manifest.pairs
        manifest.pairs = {**manifest.pairs, **training_set.counts, "withheld": corpus.withheld}
        manifest.data_sha256 = corpus.sha256
    _write_upgraded(run, manifest)
    return Run(run)


def _write_upgraded(run: Run, manifest: Manifest) -> None:
    """Replace the config and the manifest, and keep the originals beside them.

    With the originals, the release that began the run can still open a copy of it.
    """
    for path in run.folder / CONFIG, run.folder / MANIFEST:
        original = path.with_suffix(f".original{path.suffix}")
        if not original.exists():
            storage.write_bytes(original, path.read_bytes())
    storage.write_text(run.folder / CONFIG, dump_config(run.config))
    storage.write_json(run.folder / MANIFEST, manifest.model_dump())


def _count_overlap(run: Run, corpus: Corpus) -> dict[str, int]:
    """Count the held-out pairs that training has seen. Earlier formats compared only sources."""
    counts = {}
    direct = directly_trained_sentences(run, corpus)
    with_parents = trained_sentences(run) if run.config.train.init_from else None
    for split in "valid", "test":
        eval_set = corpus.eval_sets[split]
        in_train = eval_set.seen_in(direct)
        counts[f"{split}_in_train"] = int(in_train.sum())
        if with_parents is not None:
            # The run doesn't record which of its sentences its parents saw too, so this count may
            # be too low. A higher recorded one is kept.
            only_in_parents = int(np.sum(eval_set.seen_in(with_parents) & ~in_train))
            recorded = run.manifest.pairs.get(f"{split}_in_parent", 0)
            counts[f"{split}_in_parent"] = max(only_in_parents, recorded)
    return counts
