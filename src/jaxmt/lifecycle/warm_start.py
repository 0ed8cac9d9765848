"""What a new run starts from: its tokenizer, and any weights of another run."""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaxmt.assembly.models import build_model
from jaxmt.config import Config
from jaxmt.config.data import TokenizerConfig
from jaxmt.data.corpus import Corpus
from jaxmt.data.prepared import prepare_tokenizer
from jaxmt.data.tags import Tags
from jaxmt.data.tokenizing.base import SPECIAL, Side, Tokenizer
from jaxmt.data.tokenizing.imported import Imported
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.data.vocabulary_size import suited_tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.lifecycle.updates import seeded_params
from jaxmt.migration.continuing import trained_sentences
from jaxmt.models.base import Params, param_shapes
from jaxmt.runs.checkpoints import params_sha256, shape_misfit
from jaxmt.runs.outputs import CONFIG
from jaxmt.runs.run import Run, parent_of
from jaxmt.system import storage


class Start(NamedTuple):
    tokenizer: Tokenizer
    parent: Run | None = None
    params: Params | None = None
    """The parent's, for its own vocabulary."""
    params_sha256: str | None = None
    seen: np.ndarray | None = np.empty(0, np.uint64)
    """Hashes of the sentences that those weights were trained on, or None if that can't be known."""

    def sha256(self) -> tuple[str | None, str]:
        """Return the hashes of the weights, if there are any, and of the tokenizer."""
        return self.params_sha256, storage.bytes_sha256(self.tokenizer.data)


def starting_point(init_from: str) -> tuple[Run, Params]:
    """A run with its final weights, or with those of one of its checkpoints."""
    run, weights = parent_of(init_from)
    return run, run.params(weights)


def start_of(config: Config, corpus: Corpus) -> Start:
    parent, params = (
        starting_point(config.train.init_from) if config.train.init_from else (None, None)
    )
    if parent and config.tokenizer.kind.name == "imported":
        _require_prefix(config, parent)
    if parent is None or config.train.new_vocabulary:
        tokenizer = _new_tokenizer(config, corpus, parent)
    elif config.tokenizer == parent.config.tokenizer or (
        config.tokenizer.pinned and pinned_tokenizer(config).data == parent.tokenizer.data
    ):
        tokenizer = parent.tokenizer
    else:
        raise JaxmtError(
            f"train.init_from reuses the tokenizer of {parent.folder}, so `tokenizer` must be as in its config. "
            f"Start yours with `extends: {parent.folder / CONFIG}`, or set train.new_vocabulary: true."
        )
    if parent and (
        misfit := shape_misfit(
            params, param_shapes(build_model(config.model, parent.tokenizer.size))
        )
    ):
        raise JaxmtError(
            f"The weights of train.init_from don't fit this model: {misfit}. Use the same `model` settings."
        )
    tags = Tags.of(config.data)
    if parent is None:
        return Start(tokenizer.with_tags(tags))
    tags = tags.after(parent.manifest.tags) if config.train.steps else parent.manifest.tags
    return Start(
        tokenizer.with_tags(tags), parent, params, params_sha256(params), trained_sentences(parent)
    )


def _new_tokenizer(config: Config, corpus: Corpus, parent: Run | None) -> Tokenizer:
    wanted = config.tokenizer
    if wanted.pinned:
        return pinned_tokenizer(config)
    if parent is None or wanted.kind.name != "imported":
        return prepare_tokenizer(corpus, wanted)
    # An imported model's config can't say how its vocabulary was learnt, and its size suits a far larger corpus.
    if wanted.vocab_size == parent.config.tokenizer.vocab_size:
        learnt = suited_tokenizer(corpus)
    else:
        learnt = prepare_tokenizer(corpus, TokenizerConfig(vocab_size=wanted.vocab_size))
    pieces = learnt.vocabulary("target")[len(SPECIAL) :]
    return Imported.of([learnt.data] * 2, [pieces] * 2, wanted.prefix)


def _require_prefix(config: Config, lender: Run) -> None:
    if config.tokenizer.prefix != (prefix := lender.config.tokenizer.prefix):
        raise JaxmtError(
            f"{lender.folder} has the prefix {prefix!r}. Set tokenizer.prefix to that, or import it again with yours."
        )


def planned_vocab_size(config: Config) -> int:
    """As far as it is known without the corpus."""
    if config.train.init_from and not config.train.new_vocabulary:
        return parent_of(config.train.init_from)[0].tokenizer.size
    return pinned_tokenizer(config).size if config.tokenizer.pinned else config.tokenizer.vocab_size


def pinned_tokenizer(config: Config) -> Tokenizer:
    path, wanted = Path(config.tokenizer.pinned or ""), config.tokenizer
    if path.is_dir():
        theirs = Run(path).config.tokenizer
        if theirs.kind != wanted.kind and not (theirs.is_sentencepiece and wanted.is_sentencepiece):
            raise JaxmtError(
                f"tokenizer.pinned is of the kind {theirs.kind}. Set tokenizer.kind to that."
            )
        _require_prefix(config, Run(path))
        return Run(path).tokenizer
    try:
        return load_tokenizer(wanted, path.read_bytes())
    except (OSError, RuntimeError, ValueError, KeyError, TypeError):
        raise JaxmtError(
            f"tokenizer.pinned is {path}, which is neither a run nor like its {tokenizer_file(wanted)}."
        ) from None


def initial_params(config: Config, start: Start) -> Params | None:
    """The parent's weights. With another vocabulary, new pieces get the rows that this seed would give them."""
    if start.parent is None or start.parent.tokenizer.data == start.tokenizer.data:
        return start.params
    old, new = start.parent.tokenizer, start.tokenizer
    fresh = seeded_params(build_model(config.model, new.size), config.seed)

    def carried(
        path: tuple, theirs: np.ndarray, ours: np.ndarray, if_larger: jax.ShapeDtypeStruct
    ) -> np.ndarray:
        axes = [axis for axis, size in enumerate(ours.shape) if size != if_larger.shape[axis]]
        if not axes:
            return theirs
        side: Side = "source" if "source" in jax.tree_util.keystr(path) else "target"
        row_of = {piece: row for row, piece in enumerate(old.vocabulary(side))}
        shared = [
            (row, row_of[piece])
            for row, piece in enumerate(new.vocabulary(side))
            if piece in row_of
        ]
        result, (our_rows, their_rows) = np.array(ours), np.array(shared).T
        np.moveaxis(result, axes[0], 0)[our_rows] = np.moveaxis(theirs, axes[0], 0)[their_rows]
        return result

    return jax.tree.map_with_path(
        carried, start.params, fresh, param_shapes(build_model(config.model, new.size + 1))
    )
