"""Lets an earlier run go on: with its own tokenizer and held-out sets, and otherwise by today's rules."""

import logging
from contextlib import suppress

import numpy as np

from jaxmt.config import dump_config
from jaxmt.config.data import SPLITS, DataConfig
from jaxmt.data import held_out
from jaxmt.data.corpus import Corpus, given_split, open_corpus
from jaxmt.data.held_out import HeldOut
from jaxmt.data.locate_data import files_sha256
from jaxmt.data.prepared import prepare_training_set
from jaxmt.data.sources import require_files
from jaxmt.data.text import clean
from jaxmt.data.train_test_overlap import pair_hashes, sentence_hash
from jaxmt.errors import JaxmtError
from jaxmt.migration.data_rules import changed_batches
from jaxmt.runs.manifest import Migration
from jaxmt.runs.outputs import CONFIG, MANIFEST
from jaxmt.runs.run import SEEN, Run, parent_of
from jaxmt.system import storage

log = logging.getLogger(__name__)

REREAD_KINDS = "tmx", "xml", "sacrebleu"
"""The same files of these kinds can give other text than in format 2, whose readers had faults."""


def kept_held_out(run: Run, data: DataConfig) -> HeldOut | None:
    """Return the sentences that an earlier run held out, or None if today's choice is the run's own."""
    migration = run.manifest.migration
    if not (migration and data.train):
        return None
    if migration.held_out:
        return migration.held_out
    require_files(source for sources in data.splits.values() for source in sources)
    if given_split(data, "valid"):
        return None
    # Those formats took the sources with the smallest hashes: first for validation, and then for the test.
    given_test = given_split(data, "test")
    tested = np.array([sentence_hash(clean(example.source)) for example in given_test], np.uint64)
    hashes, is_fit = held_out.read_candidates(data)
    valid_pairs = run.manifest.pairs["valid"]
    all_pairs = valid_pairs + (0 if given_test else run.manifest.pairs["test"])
    ranked = np.setdiff1d(hashes[is_fit, 0], tested)[:all_pairs].tolist()
    examples = held_out.take(data, {"ranked": ranked})["ranked"]
    sources = [sentence_hash(example.source) for example in examples]
    sets = {"valid": sources[:valid_pairs], "test": sources[valid_pairs:all_pairs]}
    return {split: list(dict.fromkeys(members)) for split, members in sets.items() if members}


def expected_data_sha256(run: Run, corpus: Corpus) -> dict[str, str]:
    """Return the hashes that the run's text must have today. A mended reader changes those of unchanged files."""
    migration = run.manifest.migration
    data = run.config.data
    if (
        not migration
        or migration.after_step is not None
        or corpus.sha256 == run.manifest.data_sha256
    ):
        return run.manifest.data_sha256
    is_reread = any(
        source.kind in REREAD_KINDS for split in SPLITS for source in data.splits[split]
    )
    same_sources = all(corpus.config.splits[split] == data.splits[split] for split in SPLITS)
    if is_reread and same_sources and files_sha256(data) == run.manifest.files_sha256:
        return corpus.sha256
    return run.manifest.data_sha256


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
        f"This run began under an earlier release, and its steps can't be replayed, because now {rule}. "
        "Verify a copy with that release, after renaming any manifest.original.json and config.original.yaml back."
        for rule in changed_rules(run, corpus)
    ]


def trained_sentences(run: Run) -> np.ndarray | None:
    """Return the hashes of the sentences behind a run's weights, or None if they can't be known."""
    with suppress(OSError, ValueError, EOFError):
        return np.load(run.folder / SEEN)
    # Format 1 kept no such file, so its data has to be at hand.
    with suppress(JaxmtError):
        if run.manifest.migration and not run.manifest.imported:
            return _from_data(
                run, open_corpus(run.config.data, kept_held_out(run, run.config.data))
            )
    return None


def _from_data(run: Run, corpus: Corpus) -> np.ndarray | None:
    inherited: np.ndarray | None = np.empty(0, np.uint64)
    if run.config.train.init_from:
        inherited = None
        with suppress(JaxmtError):
            inherited = trained_sentences(parent_of(run.config.train.init_from)[0])
    if inherited is None or corpus.sha256["train"] != run.manifest.data_sha256["train"]:
        return None
    return np.union1d(inherited, pair_hashes(corpus.text.with_other_sources()))


def directly_trained_sentences(run: Run, corpus: Corpus) -> np.ndarray:
    """Return the hashes of the sentences that the run itself has trained on, without those of its parents."""
    seen = trained_sentences(run)
    if seen is not None and not run.config.train.init_from:
        return seen
    kept = prepare_training_set(corpus, run.tokenizer).hashes()
    if not (run.manifest.migration and corpus.withheld):
        return kept
    # An earlier release trained on the pairs that are now withheld.
    return np.union1d(
        kept, pair_hashes(filter(corpus.text.would_leak, corpus.text.with_other_sources()))
    )


def stored_upgrade(run: Run, corpus: Corpus, step: int, trains_on: bool) -> Run:
    """Write the run in today's format. The manifest comes last, so that after a kill all is done again."""
    earlier = run.manifest.migration
    if not earlier or earlier.after_step is not None:
        return run
    data = prepare_training_set(corpus, run.tokenizer)
    seen = trained_sentences(run) if (run.folder / SEEN).exists() else _from_data(run, corpus)
    if seen is not None:
        with storage.staged(run.folder / SEEN) as scratch, scratch.open("wb") as file:
            np.save(file, np.union1d(seen, data.hashes()) if trains_on else seen)
    pairs = run.manifest.pairs | _overlap(run, corpus)
    migration = Migration(
        from_format=earlier.from_format, held_out=kept_held_out(run, corpus.config)
    )
    changes = {"pairs": pairs, "migration": migration}
    if trains_on:
        migration.after_step = step
        migration.changed_rules = changed_rules(run, corpus)
        migration.earlier_pairs = dict(pairs)
        pairs |= {**data.counts, "withheld": corpus.withheld}
        changes["data_sha256"] = corpus.sha256
        if migration.changed_rules:
            log.warning(
                f"From step {step + 1}, this run follows today's rules: {'; '.join(migration.changed_rules)}."
            )
    # With these, the release that began the run can still open a copy of it.
    for path in run.folder / CONFIG, run.folder / MANIFEST:
        original = path.with_suffix(f".original{path.suffix}")
        if not original.exists():
            storage.write_bytes(original, path.read_bytes())
    storage.write_text(run.folder / CONFIG, dump_config(run.config))
    storage.write_json(run.folder / MANIFEST, run.manifest.model_copy(update=changes).model_dump())
    return Run(run)


def _overlap(run: Run, corpus: Corpus) -> dict[str, int]:
    """Count the seen pairs again, since those formats compared only sources with sources."""
    counts = {}
    own = directly_trained_sentences(run, corpus)
    with_parents = trained_sentences(run) if run.config.train.init_from else None
    for split in "valid", "test":
        is_custom = corpus.held[split].seen_in(own)
        counts[f"{split}_in_train"] = int(is_custom.sum())
        if with_parents is not None:
            # The run doesn't record which of its own sentences its parents saw too.
            only_parents = int(np.sum(corpus.held[split].seen_in(with_parents) & ~is_custom))
            counts[f"{split}_in_parent"] = max(
                only_parents, run.manifest.pairs.get(f"{split}_in_parent", 0)
            )
    return counts


own_sentences = directly_trained_sentences  # TRANSITIONAL
