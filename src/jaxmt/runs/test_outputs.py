"""Reads the translations that runs have stored for a test set, with that set's text."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from jaxmt.data.tags import split_tag
from jaxmt.data.text import clean
from jaxmt.errors import JaxmtError, listed
from jaxmt.runs.run import TEST, Run

log = logging.getLogger(__name__)


class SetText(NamedTuple):
    """Holds the text of a test set.

    Attributes:
        sources: The source lines without tags, if they are known.
        references: One list of lines for each reference.
        directions: The direction of each line, if scores are to be given by direction.
    """

    sources: list[str] | None
    references: list[list[str]]
    directions: list[str] | None = None


def read_outputs(
    runs: Sequence[Run], name: str, references: list[list[str]], to: str | None, from_: str | None
) -> tuple[SetText, list[list[str]]]:
    """Return the set that all the runs were scored on, and each run's translations of it.

    Args:
        runs: Finished runs.
        name: "test" for `data.test`, or a key of `data.tests`.
        references: References to use in place of the first run's. One must be a run's own.
        to: Keep only the lines with this target language.
        from_: Keep only the lines with this source language.

    Raises:
        JaxmtError: If a run has not been scored on the set, or on other text than the rest.
    """
    stored = [_read_output(run, name, to, from_) for run in runs]
    first, _ = stored[0]
    references = references or first.references
    cleaned_references = [list(map(clean, lines)) for lines in references]
    directions = None
    for run, (test_set, _) in zip(runs, stored, strict=True):
        has_reference = list(map(clean, test_set.references[0])) in cleaned_references
        if test_set.sources != first.sources or not has_reference:
            raise JaxmtError(
                f"The set '{name}' of {run.location} is not the text that the systems are compared "
                "on. Choose another with --test, or one direction with --to, or give --source and "
                "--reference for the runs to translate."
            )
        directions = directions or test_set.directions
    translations = [lines for _, lines in stored]
    return SetText(first.sources, references, directions), translations


def _read_output(
    run: Run, name: str, to: str | None, from_: str | None
) -> tuple[SetText, list[str]]:
    """Return one run's set and translations, in the directions that fit `to` and `from_`."""
    _check_scores(run, name)
    folder = run.test_folder(name)
    size = len(run.test_lines("source", name))
    wanted = _wanted_directions(run, to, from_)
    rows: Sequence[int] = range(size)

    def read(kind: str) -> list[str]:
        lines = run.test_lines(kind, name)
        if len(lines) != size:
            raise JaxmtError(f"{folder} is damaged. Delete it, and run the training command again.")
        return [lines[row] for row in rows]

    directions = None
    if (folder / "direction.txt").exists():
        if to or from_:
            rows = [row for row, direction in enumerate(read("direction")) if direction in wanted]
        directions = read("direction")
    if not rows:
        raise JaxmtError(f"The set '{name}' of {run.location} has no lines in {listed(wanted)}.")

    sources = [split_tag(line, run.manifest.tags.known)[1] for line in read("source")]
    references = [read("reference")]
    while (folder / f"reference-{len(references) + 1}.txt").exists():
        references.append(read(f"reference-{len(references) + 1}"))
    return SetText(sources, references, directions), read("translation")


def _check_scores(run: Run, name: str) -> None:
    """Refuse a set that the run has not been scored on, and warn of one that it has partly seen."""
    scored = [each for each in (TEST, *run.config.data.tests) if run.test_scores(each)]
    if name not in scored:
        choice = f"Choose from {listed(scored)} with --test" if scored else "Train it with that set"
        raise JaxmtError(
            f"{run.location} has no translations of the set '{name}'. {choice}, or give --source "
            "and --reference for it to translate."
        )
    scores = run.test_scores(name)
    assert scores
    seen = (scores.get("sources_in_train") or 0) + (scores.get("sources_in_parent") or 0)
    if seen:
        log.warning(
            f"{seen} pairs of the set '{name}' share a sentence with the training data behind "
            f"{run.location}, which may raise its scores."
        )


def _wanted_directions(run: Run, to: str | None, from_: str | None) -> list[str]:
    """Return the run's directions that fit `to` and `from_`, and refuse languages that fit none."""
    known = run.manifest.tags.directions
    wanted = [str(direction) for direction in known if direction.fits(to, from_)]
    if known and not wanted:
        raise JaxmtError(
            f"No direction of {run.location} fits --to and --from. "
            f"It has {', '.join(map(str, known))}."
        )
    return wanted
