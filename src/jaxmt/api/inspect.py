"""`jaxmt inspect`: what a model attends to in one sentence."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from jaxmt.analysis.attention import view_attention
from jaxmt.data.text import clean, has_surrogates
from jaxmt.errors import JaxmtError
from jaxmt.inference.translator import OneRun, Translator
from jaxmt.reports.inspection import Inspection
from jaxmt.runs.outputs import RESULTS, is_study
from jaxmt.runs.run import Run
from jaxmt.studies.stored import read_results
from jaxmt.system import storage


def inspect(
    run: OneRun,
    text: str,
    target: str | None = None,
    beside: OneRun | None = None,
    beam: int | None = None,
    weights: str | int = "final",
) -> Inspection:
    """Attention while a run translates `text`, or reads the given `target`. `beside` is a second run."""
    if has_surrogates(text) or has_surrogates(target or ""):
        raise JaxmtError("The sentence is not UTF-8 text. Set your terminal's encoding to UTF-8.")
    if target is not None and beam is not None:
        raise JaxmtError("A given `target` needs no search. Leave out `beam` (--beam).")
    runs = [
        each if isinstance(each, Translator) else Run(each)
        for each in (run, beside)
        if each is not None
    ]
    text, of_runs = clean(text), iter(_names([each for each in runs if isinstance(each, Run)]))
    names = [
        next(of_runs) if isinstance(each, Run) else f"Model {n}" for n, each in enumerate(runs, 1)
    ]
    return Inspection(
        text,
        [
            view_attention(
                Translator.load(each, weights), name, text, target and clean(target), beam
            )
            for each, name in zip(runs, names, strict=True)
        ],
    )


def _names(runs: Sequence[Run]) -> list[str]:
    """Enough of each path to tell them apart. A page gets shared, so it holds no more."""
    places = (
        run.given.rpartition("@")[2] if storage.is_url(run.given) else run.folder for run in runs
    )  # no password
    folders = [Path(os.path.normpath(place)) for place in places]
    depth = 1 if len({folder.name for folder in folders}) == len(folders) else 2
    return [
        _name_in_study(run) or "/".join(folder.parts[-depth:])
        for run, folder in zip(runs, folders, strict=True)
    ]


def _name_in_study(run: Run) -> str | None:
    folder = run.folder.resolve()
    study, variant = (
        folder.parent.parent.parent,
        re.fullmatch(r"(.+)-[0-9a-f]{12}", folder.parent.name),
    )
    if not (variant and is_study(study)):
        return None
    rows = read_results(study)["runs"] if (study / RESULTS).exists() else []
    names = (
        row["variant"] for row in rows if row.get("params_sha256") == run.progress().params_sha256
    )
    return f"{next(names, variant[1])}, seed {run.config.seed}"
