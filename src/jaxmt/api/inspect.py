"""`jaxmt inspect`: what a model attends to in one sentence."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from jaxmt.analysis.attention import view_attention
from jaxmt.data.text import clean, has_surrogates
from jaxmt.errors import JaxmtError
from jaxmt.inference.languages import mark_for_each
from jaxmt.inference.translator import OneRun, Translator
from jaxmt.reports.inspection import Inspection
from jaxmt.runs.outputs import RESULTS, is_study
from jaxmt.runs.run import Run
from jaxmt.studies.result_files import load_results
from jaxmt.system.paths import is_url


def inspect(
    run: OneRun,
    text: str,
    target: str | None = None,
    beside: OneRun | None = None,
    beam: int | None = None,
    weights: str | int = "final",
    *,
    to: str | None = None,
    from_: str | None = None,
) -> Inspection:
    """Show a model's attention while it translates one sentence.

    Args:
        run: A run's folder, or a loaded `Translator` of one model.
        text: The source sentence.
        target: Its translation. By default each model translates the sentence itself.
        beside: A second run, to show on the same sentence.
        beam: The beam size for translating. By default it is the run's.
        weights: Which of each run's weights to load, as for `Translator.load`.
        to: The target language, for a model that has several.
        from_: The language of `text`, for a model that needs to be told.

    Returns:
        The weights of each model. The result displays itself in a notebook, and `save` writes it
        as a page or a figure.

    Raises:
        JaxmtError: If a model has no attention or is an ensemble, if the sentence is empty, too
            long or not UTF-8, if a language is unknown or missing, or if both `target` and `beam`
            are given.
    """
    if has_surrogates(text) or (target is not None and has_surrogates(target)):
        raise JaxmtError("The sentence is not UTF-8 text. Set your terminal's encoding to UTF-8.")
    if target is not None and beam is not None:
        raise JaxmtError("A given `target` needs no search. Leave out `beam` (--beam).")
    text = clean(text)
    if target is not None:
        target = clean(target)

    requested = [run] if beside is None else [run, beside]
    models = [model if isinstance(model, Translator) else Run(model) for model in requested]
    marked = mark_for_each([model.tokenizer for model in models], [text], to, from_)
    views = []
    for model, name, (source,) in zip(models, _display_names(models), marked, strict=True):
        translator = Translator.load(model, weights)
        views.append(view_attention(translator, name, source, target, beam))
    return Inspection(text, views)


def _display_names(models: Sequence[Run | Translator]) -> list[str]:
    """Name each model by just enough of its path to tell them apart, because pages get shared."""
    folder_names = [_display_path(model).name for model in models if isinstance(model, Run)]
    depth = 1 if len(set(folder_names)) == len(folder_names) else 2
    names = []
    for number, model in enumerate(models, 1):
        if isinstance(model, Translator):
            names.append(f"Model {number}")
            continue
        name = _name_in_study(model)
        if name is None:
            name = "/".join(_display_path(model).parts[-depth:])
        names.append(name)
    return names


def _display_path(run: Run) -> Path:
    """Return the run's folder, or its URL without any user name and password."""
    if is_url(run.location):
        _, _, address = run.location.rpartition("@")
        return Path(os.path.normpath(address))
    return Path(os.path.normpath(run.folder))


def _name_in_study(run: Run) -> str | None:
    """Return the variant and seed of a run in STUDY/runs/VARIANT-HASH/, or None for other runs."""
    variant_folder = run.folder.resolve().parent
    study = variant_folder.parent.parent
    match = re.fullmatch(r"(.+)-[0-9a-f]{12}", variant_folder.name)
    if match is None or not is_study(study):
        return None

    # The folder has only a simplified name, so the study's results are the better source.
    variant = match[1]
    if (study / RESULTS).exists():
        params_sha256 = run.progress().params_sha256
        for row in load_results(study).runs:
            if row.training and row.training.params_sha256 == params_sha256:
                variant = row.variant
                break
    return f"{variant}, seed {run.config.seed}"
