"""Everything that can refuse a config, done before a run's folder is written."""

from pathlib import Path

from jaxmt.config import Config
from jaxmt.data.corpus import Corpus
from jaxmt.data.prepared import prepare_tokenizer, prepare_training_set
from jaxmt.data.tokenizer import SIDES, Tokenizer
from jaxmt.errors import JaxmtError
from jaxmt.models.base import Params, param_shapes
from jaxmt.models.building import build_model
from jaxmt.runs.checkpoints import named_leaves
from jaxmt.runs.run import CONFIG, Run, has_manifest
from jaxmt.runs.translator import encode_lines
from jaxmt.training.updates import plan_batches


def starting_point(init_from: str) -> tuple[Run, Params]:
    """A run with its final weights, or with those of one of its checkpoints."""
    path = Path(init_from)
    is_checkpoint = path.parent.name == "checkpoints" and has_manifest(path.parent.parent)
    run = Run(path.parent.parent if is_checkpoint else path)
    return run, run.params(path.name if is_checkpoint else "final")


def prepare(config: Config, corpus: Corpus) -> tuple[Tokenizer, Params | None, dict[str, int]]:
    """The tokenizer, any given weights, and counts of pairs."""
    parent, params = starting_point(config.train.init_from) if config.train.init_from else (None, None)
    if parent and parent.config.tokenizer != config.tokenizer:
        raise JaxmtError(
            f"train.init_from reuses the tokenizer of {parent.folder}, so `tokenizer` must be as in its config. "
            f"Start yours with `extends: {parent.folder / CONFIG}`."
        )
    tokenizer = parent.tokenizer if parent else prepare_tokenizer(corpus, config.tokenizer)
    for split, pairs in ("valid", corpus.valid), ("test", corpus.test):
        try:
            for i, side in enumerate(SIDES):
                encode_lines(tokenizer, [pair[i] for pair in pairs], side)
        except JaxmtError as error:
            raise JaxmtError(f"data.{split}: {error}") from None
    model, data = build_model(config.model, tokenizer.size), prepare_training_set(corpus, tokenizer)
    plan_batches(config, data, model.packs)
    shapes = param_shapes(model)
    if params is not None:
        _require_same_shapes(params, shapes)
    overlap = {f"{split}_in_train": count for split, count in corpus.overlap.items()}
    return tokenizer, params, {**data.counts, "valid": len(corpus.valid), "test": len(corpus.test), **overlap}


def _require_same_shapes(given: Params, wanted: Params) -> None:
    theirs, ours = ({name: leaf.shape for name, leaf in named_leaves(p, "/").items()} for p in (given, wanted))
    for name in sorted(theirs.keys() | ours.keys()):
        if theirs.get(name) != ours.get(name):
            raise JaxmtError(
                f"The weights of train.init_from don't fit this model: {name} is {theirs.get(name, 'absent')} "
                f"there and {ours.get(name, 'absent')} here. Use the same `model` settings."
            )
