"""Checks what can be known of every model from the configs alone, before anything trains."""

from pathlib import Path
from typing import cast

from jaxmt.assembly.models import build_model
from jaxmt.assembly.unused_keys import require_effect, without_effect
from jaxmt.config import Config, flatten
from jaxmt.config.data import Source
from jaxmt.config.overrides import nest_overrides
from jaxmt.config.schema import FromVariant
from jaxmt.data.sources import require_files
from jaxmt.errors import JaxmtError, suggest
from jaxmt.inference.options import DecodeOptions, resolve_options
from jaxmt.models.base import Params, param_shapes
from jaxmt.runs.checkpoints import shape_misfit
from jaxmt.studies.spec import Entry, Study, about_variant


def check_configs(study: Study) -> None:
    """Refuse a model that can't be built or can't use those that it needs, and any idle key."""
    baseline = study.entries[study.baseline].config
    idle = []
    for name, entry in study.entries.items():
        with about_variant(name):
            for tried, config in entry.candidates:
                _shapes(config)
                idle.append(without_effect(config))
                own_keys = [] if study.lists_every_key else entry.own_keys
                require_effect([*own_keys, *flatten(nest_overrides(tried))], idle[-1])
                _check_parent(study, config)
                if config.train.deterministic != baseline.train.deterministic:
                    raise JaxmtError(
                        "train.deterministic holds for a whole process, so set it in the base."
                    )
            for source in entry.config.data.train:
                _check_teacher(study, source)
            if entry.ensemble:
                _require_one_tokenizer(study, study.entries[entry.ensemble])
    always_idle = [key for key in study.shared_keys if all(key in keys for keys in idle)]
    require_effect(always_idle, idle[0])


def require_no_variants_name(study: Study, config: Config) -> None:
    """Refuse a `train.init_from` that is no path, but a variant's name written as one."""
    path = Path(config.train.parent_path or ".")
    if not path.exists() and path.name in study.entries:
        raise JaxmtError(
            f"train.init_from is the path {path}, which does not exist. "
            f"For the variant, write {{variant: {path.name}}}."
        )


def _shapes(config: Config) -> Params:
    return param_shapes(build_model(config.model, config.tokenizer.vocab_size))


def _check_parent(study: Study, config: Config) -> None:
    """Refuse a model or a tokenizer that fits none of the parent variant's candidates."""
    init_from = config.train.init_from
    if not isinstance(init_from, FromVariant):
        return
    name = init_from.variant
    parents = [candidate.config for candidate in study.entries[name].candidates]
    as_parents = [parent.model_copy(update={"tokenizer": config.tokenizer}) for parent in parents]
    misfits = [shape_misfit(_shapes(parent), _shapes(config)) for parent in as_parents]
    if all(misfits):
        raise JaxmtError(
            f"The weights of '{name}' won't fit this model: {misfits[0]}. "
            "Use the same `model` settings."
        )


def _check_teacher(study: Study, source: Source) -> None:
    """Refuse a teacher that does not exist, its input if that is missing, and bad options."""
    if not source.translated:
        return
    require_files([source])
    teacher = source.translated.translated_by
    if isinstance(teacher, FromVariant):
        options = source.translated.options
        options.pop("weights", None)
        settings = study.entries[teacher.variant].config.decode
        resolve_options(settings, cast(DecodeOptions, options), n_best=1, batch_size=None)
    elif not Path(teacher).exists():
        name = Path(teacher).name
        raise JaxmtError(
            f"translated_by names '{name}', which is neither a variant, an auxiliary model nor a "
            f"run's folder. {suggest(name, study.entries)}"
        )


def _require_one_tokenizer(study: Study, members: Entry) -> None:
    """Refuse an ensemble whose members each learn a tokenizer from their own teacher's text."""
    config = members.config
    parent = config.train.init_from
    if config.tokenizer.pinned:
        return
    if parent and not config.train.new_vocabulary:
        if isinstance(parent, FromVariant):
            _require_one_tokenizer(study, study.entries[parent.variant])
    elif any(isinstance(teacher.translated_by, FromVariant) for teacher in config.data.teachers):
        raise JaxmtError(
            "Each seed learns a tokenizer from the text of its own teacher, so they can't be an "
            "ensemble. Set tokenizer.pinned for them."
        )
