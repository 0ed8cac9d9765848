"""What a new run starts from: its tokenizer and, when fine-tuning, its parent's weights."""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.tree_util import KeyPath

from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.corpus import Corpus
from jaxmt.data.tags import Tags
from jaxmt.data.tokenizing.base import SPECIAL_TOKENS, Side, Tokenizer
from jaxmt.data.tokenizing.imported import Imported
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.data.vocabulary import prepare_tokenizer
from jaxmt.data.vocabulary_size import suited_tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.updates import seeded_params
from jaxmt.migration.continuing import trained_sentences
from jaxmt.models.base import Params, param_shapes
from jaxmt.runs.checkpoints import params_sha256, shape_misfit
from jaxmt.runs.outputs import CONFIG
from jaxmt.runs.run import Run, parent_of
from jaxmt.system import hashing


class Start(NamedTuple):
    """A new run's tokenizer, and the parent that `train.init_from` names, if any."""

    tokenizer: Tokenizer
    parent: Run | None = None
    params: Params | None = None
    """Holds the parent's weights, which are for the parent's vocabulary."""
    params_sha256: str | None = None
    seen: np.ndarray | None = np.empty(0, np.uint64)
    """Holds the hashes of the sentences that those weights have seen, or None if unknown."""

    def sha256(self) -> tuple[str | None, str]:
        """Return the hashes of the weights, if there are any, and of the tokenizer."""
        return self.params_sha256, hashing.bytes_sha256(self.tokenizer.data)


def start_of(config: Config, corpus: Corpus) -> Start:
    """Learn or load a config's tokenizer, and load the weights of its parent if it has one."""
    if not config.train.parent_path:
        tokenizer = _new_tokenizer(config, corpus, parent=None)
        return Start(tokenizer.with_tags(Tags.of(config.data)))

    parent, params = load_parent(config.train.parent_path)
    tokenizer = _fine_tuning_tokenizer(config, corpus, parent)
    model = build_model(config.model, parent.tokenizer.size)
    misfit = shape_misfit(params, param_shapes(model))
    if misfit:
        raise JaxmtError(
            f"The weights of train.init_from don't fit this model: {misfit}. "
            "Use the same `model` settings."
        )
    tags = parent.manifest.tags
    if config.train.steps:  # Without updates, the model learns none of this config's tags.
        tags = Tags.of(config.data).after(tags)
    return Start(
        tokenizer=tokenizer.with_tags(tags),
        parent=parent,
        params=params,
        params_sha256=params_sha256(params),
        seen=trained_sentences(parent),
    )


def load_parent(init_from: str) -> tuple[Run, Params]:
    """Return the run that `train.init_from` names, with its final weights or a checkpoint's."""
    run, weights = parent_of(init_from)
    return run, run.params(weights)


def _fine_tuning_tokenizer(config: Config, corpus: Corpus, parent: Run) -> Tokenizer:
    """Return the parent's tokenizer, or a new one if `train.new_vocabulary` is set."""
    if config.tokenizer.kind.name == "imported":
        _require_same_prefix(config, parent)
    if config.train.new_vocabulary:
        return _new_tokenizer(config, corpus, parent)
    if config.tokenizer == parent.config.tokenizer:
        return parent.tokenizer
    if config.tokenizer.pinned and pinned_tokenizer(config).data == parent.tokenizer.data:
        return parent.tokenizer
    raise JaxmtError(
        f"train.init_from reuses the tokenizer of {parent.folder}, so `tokenizer` must be as in "
        f"its config. Start yours with `extends: {parent.folder / CONFIG}`, or set "
        "train.new_vocabulary: true."
    )


def _new_tokenizer(config: Config, corpus: Corpus, parent: Run | None) -> Tokenizer:
    """Load the pinned tokenizer if there is one, and else learn a tokenizer from the corpus."""
    wanted = config.tokenizer
    if wanted.pinned:
        return pinned_tokenizer(config)
    if parent is None or wanted.kind.name != "imported":
        return prepare_tokenizer(corpus, wanted)
    # An imported model's config doesn't say how its vocabulary was learnt, so this learns BPE. Its
    # size was chosen for a far larger corpus, so a size is used only if the user has changed it.
    if wanted.vocab_size == parent.config.tokenizer.vocab_size:
        learnt = suited_tokenizer(corpus)
    else:
        learnt = prepare_tokenizer(corpus, TokenizerConfig(vocab_size=wanted.vocab_size))
    pieces = learnt.vocabulary("target")[len(SPECIAL_TOKENS) :]
    return Imported.of([learnt.data, learnt.data], [pieces, pieces], wanted.prefix)


def pinned_tokenizer(config: Config) -> Tokenizer:
    """Load the tokenizer from the run or the file that `tokenizer.pinned` names."""
    wanted = config.tokenizer
    path = Path(wanted.pinned or "")
    if path.is_dir():
        run = Run(path)
        stored = run.config.tokenizer
        both_sentencepiece = stored.is_sentencepiece and wanted.is_sentencepiece
        if stored.kind != wanted.kind and not both_sentencepiece:
            raise JaxmtError(
                f"tokenizer.pinned is of the kind {stored.kind}. Set tokenizer.kind to that."
            )
        _require_same_prefix(config, run)
        return run.tokenizer
    try:
        return load_tokenizer(wanted, path.read_bytes())
    except (OSError, RuntimeError, ValueError, KeyError, TypeError):
        raise JaxmtError(
            f"tokenizer.pinned is {path}, which is neither a run nor a file like a run's "
            f"{tokenizer_file(wanted)}. Give one of those."
        ) from None


def _require_same_prefix(config: Config, run: Run) -> None:
    """Refuse a `tokenizer.prefix` that differs from that of the run whose tokenizer is used."""
    prefix = run.config.tokenizer.prefix
    if config.tokenizer.prefix != prefix:
        raise JaxmtError(
            f"{run.folder} has the prefix {prefix!r}. Set tokenizer.prefix to that, or import it "
            "again with yours."
        )


def planned_vocab_size(config: Config) -> int:
    """Return the size of a config's vocabulary, as far as it is known without the corpus."""
    if config.train.parent_path and not config.train.new_vocabulary:
        parent, _ = parent_of(config.train.parent_path)
        return parent.tokenizer.size
    if config.tokenizer.pinned:
        return pinned_tokenizer(config).size
    return config.tokenizer.vocab_size


def initial_params(config: Config, start: Start) -> Params | None:
    """Return the parent's weights for the new run's vocabulary, or None if there is no parent.

    Pieces that both vocabularies have keep their rows. New pieces get the rows that a new model
    with this seed would have.
    """
    if start.parent is None or start.parent.tokenizer.data == start.tokenizer.data:
        return start.params
    old = start.parent.tokenizer
    new = start.tokenizer
    fresh_params = seeded_params(build_model(config.model, new.size), config.seed)
    # An axis runs over the vocabulary if it grows when the vocabulary does.
    grown_shapes = param_shapes(build_model(config.model, new.size + 1))

    def transfer(
        path: KeyPath, inherited: np.ndarray, fresh: np.ndarray, grown: jax.ShapeDtypeStruct
    ) -> np.ndarray:
        axes = [axis for axis, size in enumerate(fresh.shape) if size != grown.shape[axis]]
        if not axes:
            return inherited
        side: Side = "source" if "source" in jax.tree_util.keystr(path) else "target"
        old_rows, new_rows = _rows_of_shared_pieces(old, new, side)
        weights = np.array(fresh)
        by_piece = np.moveaxis(weights, axes[0], 0)  # This is a view of `weights`.
        by_piece[new_rows] = np.moveaxis(inherited, axes[0], 0)[old_rows]
        return weights

    return jax.tree.map_with_path(transfer, start.params, fresh_params, grown_shapes)


def _rows_of_shared_pieces(
    old: Tokenizer, new: Tokenizer, side: Side
) -> tuple[list[int], list[int]]:
    """Return the ids, in the old and in the new vocabulary, of the pieces that both have."""
    old_row_of = {piece: row for row, piece in enumerate(old.vocabulary(side))}
    old_rows = []
    new_rows = []
    for row, piece in enumerate(new.vocabulary(side)):
        if piece in old_row_of:
            old_rows.append(old_row_of[piece])
            new_rows.append(row)
    return old_rows, new_rows
