"""What a new run starts from: its tokenizer and, when fine-tuning, its parent's weights."""

import logging
from collections.abc import Mapping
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
from jaxmt.data.tokenizing.growing import Grown, with_characters, with_languages
from jaxmt.data.tokenizing.imported import Imported
from jaxmt.data.tokenizing.kinds import load_tokenizer, tokenizer_file
from jaxmt.data.vocabulary import missing_pieces, prepare_tokenizer
from jaxmt.data.vocabulary_size import suited_tokenizer
from jaxmt.errors import JaxmtError, listed
from jaxmt.lifecycle.updates import seeded_params
from jaxmt.migration.continuing import trained_sentences
from jaxmt.models.base import Params, param_shapes
from jaxmt.runs.checkpoints import params_sha256, shape_misfit
from jaxmt.runs.outputs import CONFIG
from jaxmt.runs.run import Run, parent_of
from jaxmt.system import hashing
from jaxmt.training.freezing import without_frozen

log = logging.getLogger(__name__)

_NO_ADDITIONS = {"new_languages": {}, "new_characters": False}


class Start(NamedTuple):
    """A new run's tokenizer, and the parent that `train.init_from` names, if any."""

    tokenizer: Tokenizer
    parent: Run | None = None
    params: Params | None = None
    """Holds the parent's weights, which are for the parent's vocabulary."""
    params_sha256: str | None = None
    seen: np.ndarray | None = np.empty(0, np.uint64)
    """Holds the hashes of the sentences that those weights have seen, or None if unknown."""
    relatives: Mapping[str, str] = {}
    """Gives, for each added piece, the parent's piece from whose embeddings it starts."""

    def sha256(self) -> tuple[str | None, str]:
        """Return the hashes of the weights, if there are any, and of the tokenizer."""
        return self.params_sha256, hashing.bytes_sha256(self.tokenizer.data)


def start_of(config: Config, corpus: Corpus) -> Start:
    """Learn or load a config's tokenizer, and load the weights of its parent if it has one."""
    if not config.train.parent_path:
        tokenizer = _new_tokenizer(config, corpus)
        tokenizer = tokenizer.with_tags(Tags.of(config.data))
        _require_language_to_force(config, tokenizer)
        return Start(tokenizer)

    parent, params = load_parent(config.train.parent_path)
    tokenizer, relatives = _fine_tuning_tokenizer(config, corpus, parent)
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
    tokenizer = tokenizer.with_tags(tags)
    _require_language_to_force(config, tokenizer)
    _require_language_tokens(config, tokenizer)
    if relatives:
        _require_trained_embeddings(config, params)
    return Start(
        tokenizer=tokenizer,
        parent=parent,
        params=params,
        params_sha256=params_sha256(params),
        seen=trained_sentences(parent),
        relatives=relatives,
    )


def _require_language_to_force(config: Config, tokenizer: Tokenizer) -> None:
    """Refuse `decoder_start: language` unless the target language is each source's first token."""
    if getattr(config.model, "decoder_start", None) != "language":
        return
    tokens = list(tokenizer.language_tokens("target").values())
    is_one_id = all(len(ids) == 1 for ids in tokenizer.encode_words(tokens, "source"))
    if not tokens or not is_one_id or tokenizer.prefix:
        raise JaxmtError(
            "model.decoder_start: language needs a token for each target language, and no prefix. "
            "Train on several target languages, or remove that key."
        )


def _require_language_tokens(config: Config, tokenizer: Tokenizer) -> None:
    """Refuse to train an imported model on a language that it has no token for."""
    for direction in config.data.directions:
        try:
            tokenizer.start_for(direction)
        except JaxmtError as error:
            raise JaxmtError(
                f"data.train has {direction}. {error} Use those names in each source's "
                "`languages`, or add a language with tokenizer.new_languages: {NEW: RELATED}."
            ) from None


def _require_trained_embeddings(config: Config, params: Params) -> None:
    """Refuse to freeze embeddings that have new rows, which would stay copies of old ones."""
    trained = without_frozen(config.train.freeze, params)
    if any(table is None for table in trained.get("embeddings", {}).values()):
        raise JaxmtError(
            "train.freeze names the embeddings, so the tokens that tokenizer.new_languages and "
            "tokenizer.new_characters add could learn nothing. Freeze only layers, such as "
            '["encoder_*"].'
        )


def load_parent(init_from: str) -> tuple[Run, Params]:
    """Return the run that `train.init_from` names, with its final weights or a checkpoint's."""
    run, weights = parent_of(init_from)
    return run, run.params(weights)


def _fine_tuning_tokenizer(config: Config, corpus: Corpus, parent: Run) -> Grown:
    """Return the parent's tokenizer with this config's additions, or a new one."""
    if config.tokenizer.kind.name == "imported":
        _require_same_prefix(config, parent)
    tokenizer, relatives = with_languages(parent.tokenizer, config.tokenizer.new_languages)
    if config.train.new_vocabulary:
        languages = tokenizer.forced_languages if isinstance(tokenizer, Imported) else {}
        return Grown(_replaced_tokenizer(config, corpus, parent, languages), relatives)
    _require_parents_tokenizer(config, parent)
    if not config.tokenizer.new_characters:
        return Grown(tokenizer, relatives)

    if not isinstance(tokenizer, Imported):
        raise JaxmtError(
            "tokenizer.new_characters adds only to an imported vocabulary. Remove it. jaxmt's own "
            "subwords spell any text, and other kinds need train.new_vocabulary: true."
        )
    missing = missing_pieces(corpus, tokenizer)
    named = listed([repr(piece) for piece in missing], most=20) if missing else "none"
    log.info(f"Characters added to the vocabulary: {named}")
    tokenizer, more_relatives = with_characters(tokenizer, missing)
    return Grown(tokenizer, relatives | more_relatives)


def _require_parents_tokenizer(config: Config, parent: Run) -> None:
    """Refuse a `tokenizer` section that describes another tokenizer than the parent's."""
    wanted = config.tokenizer.model_copy(update=_NO_ADDITIONS)
    if wanted == parent.config.tokenizer.model_copy(update=_NO_ADDITIONS):
        return
    if config.tokenizer.pinned and pinned_tokenizer(config).data == parent.tokenizer.data:
        return
    raise JaxmtError(
        f"train.init_from reuses the tokenizer of {parent.folder}, so `tokenizer` must be as in "
        f"its config. Start yours with `extends: {parent.folder / CONFIG}`, or set "
        "train.new_vocabulary: true."
    )


def _new_tokenizer(config: Config, corpus: Corpus) -> Tokenizer:
    """Load the pinned tokenizer if there is one, and else learn a tokenizer from the corpus."""
    if config.tokenizer.pinned:
        return pinned_tokenizer(config)
    return prepare_tokenizer(corpus, config.tokenizer)


def _replaced_tokenizer(
    config: Config, corpus: Corpus, parent: Run, forced_languages: Mapping[str, str]
) -> Tokenizer:
    """Return the tokenizer that `train.new_vocabulary` makes, which keeps any forced languages."""
    wanted = config.tokenizer
    if wanted.pinned or wanted.kind.name != "imported":
        return _new_tokenizer(config, corpus)
    # An imported model's config doesn't say how its vocabulary was learnt, so this learns BPE. Its
    # size was chosen for a far larger corpus, so a size is used only if the user has changed it.
    if wanted.vocab_size == parent.config.tokenizer.vocab_size:
        learnt = suited_tokenizer(corpus)
    else:
        learnt = prepare_tokenizer(corpus, TokenizerConfig(vocab_size=wanted.vocab_size))
    pieces = [*learnt.vocabulary("target")[len(SPECIAL_TOKENS) :], *forced_languages.values()]
    models = [learnt.data, learnt.data]
    return Imported.of(models, [pieces, pieces], wanted.prefix, forced_languages)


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

    Pieces that both vocabularies have keep their rows, and an added piece copies its relative's.
    Other pieces get the rows that a new model with this seed would have.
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
        old_rows, new_rows = _rows_of_shared_pieces(old, new, side, start.relatives)
        weights = np.array(fresh)
        by_piece = np.moveaxis(weights, axes[0], 0)  # This is a view of `weights`.
        by_piece[new_rows] = np.moveaxis(inherited, axes[0], 0)[old_rows]
        return weights

    return jax.tree.map_with_path(transfer, start.params, fresh_params, grown_shapes)


def _rows_of_shared_pieces(
    old: Tokenizer, new: Tokenizer, side: Side, relatives: Mapping[str, str]
) -> tuple[list[int], list[int]]:
    """Return the ids, in the old and in the new vocabulary, of the pieces that both have.

    An added piece counts as its relative.
    """
    old_row_of = {piece: row for row, piece in enumerate(old.vocabulary(side))}
    old_rows = []
    new_rows = []
    for row, piece in enumerate(new.vocabulary(side)):
        old_piece = piece if piece in old_row_of else relatives.get(piece)
        if old_piece in old_row_of:
            old_rows.append(old_row_of[old_piece])
            new_rows.append(row)
    return old_rows, new_rows
