"""`jaxmt compare`: the paired test for any systems' outputs."""

from collections.abc import Iterator, Sequence
from typing import TypeGuard

from jaxmt.config.checking import check
from jaxmt.config.schema import DecodeConfig
from jaxmt.data.inputs import (
    Encoding,
    Input,
    Lines,
    Text,
    as_texts,
    is_path,
    only_version,
    read_parallel,
)
from jaxmt.data.text import require_parallel
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.comparison import Comparison, compare_systems
from jaxmt.evaluation.metrics import Scorer
from jaxmt.evaluation.registry import DEFAULT_METRICS, metrics_of
from jaxmt.runs.run import TEST, Run
from jaxmt.runs.test_outputs import SetText, read_outputs
from jaxmt.system.paths import FilePath, is_url, local_path


def compare(
    references: Text | Sequence[Text] | None,
    systems: Sequence[Text | Run],
    tokenizer: str = "auto",
    encoding: Encoding = "utf-8",
    *,
    metrics: Sequence[str] | None = None,
    source: Text | None = None,
    test: str | None = None,
    to: str | None = None,
    from_: str | None = None,
) -> Comparison:
    """Score several systems' outputs, and test each against the first.

    The tests cover the choice of test sentences only, because outputs say nothing about seeds.

    Args:
        references: A file's path, a list of sentences, or a list of such texts. A list of strings
            is always sentences, so give several files as `Path` objects. With None, they are those
            of the runs' test set.
        systems: Each system's output, as a file's path, a list of sentences, or a run's folder.
            The first is the baseline. A run stands for its stored translations of its test set.
        tokenizer: The name of a BLEU tokenizer of sacreBLEU's. "auto" follows the references'
            script.
        encoding: The encoding of the files.
        metrics: The names of the metrics. By default they are the first run's, or BLEU and chrF.
        source: The source sentences. Metrics can read them, and each run then translates them.
        test: The key of `data.tests` on which to compare runs, in place of `data.test`.
        to: The language that runs translate into, or to which their test set is narrowed.
        from_: The same for the language of the sources.

    Returns:
        Each system's scores, the intervals and p-values of its differences from the baseline, and
        the metrics' signatures.

    Raises:
        JaxmtError: If there is no reference or no second system, if the texts differ in length, if
            a run was scored on another set, if a metric is unknown, or if no one tokenizer suits
            the references.
    """
    if is_path(systems):  # One file of WMT's XML can hold several systems.
        systems = [systems]
    opened = [Run(system) if _is_folder(system) else system for system in systems]
    runs = [system for system in opened if isinstance(system, Run)]
    if not runs and (to or from_ or test):
        raise JaxmtError(
            "`to`, `from_` and `test` (--to, --from, --test) are for runs. Leave them out."
        )
    if test is not None and source is not None:
        raise JaxmtError("`test` (--test) names a set that the runs have stored. Give no `source`.")
    if metrics is None:
        metrics = metrics_of(runs[0].config) if runs else DEFAULT_METRICS
    metrics = check(DecodeConfig, {"metrics": metrics}).metrics

    test_set, files = _read_texts(source, references, opened, encoding)
    translations: list[list[str]] = []
    if runs and source is None:
        test_set, translations = read_outputs(runs, test or TEST, test_set.references, to, from_)
    if not test_set.references or len(runs) + sum(map(len, files)) < 2:
        raise JaxmtError("Give at least one reference, a baseline and one other system.")
    scorer = Scorer(test_set.references, tokenizer, metrics, test_set.sources, test_set.directions)
    if source is not None:
        translations = _translate(runs, test_set.sources or [], to, from_)

    outputs = _in_order(opened, iter(translations), iter(files))
    for output in outputs:
        require_parallel(**{output.name: output.lines, "the reference": test_set.references[0]})
    return compare_systems(scorer, outputs)


def _is_folder(system: object) -> TypeGuard[FilePath]:
    return is_path(system) and (is_url(system) or local_path(system).is_dir())


def _read_texts(
    source: Text | None,
    references: Text | Sequence[Text] | None,
    systems: Sequence[Text | Run],
    encoding: Encoding,
) -> tuple[SetText, list[list[Lines]]]:
    """Return the test set as it was given, and the outputs in each system that is not a run."""
    inputs = [] if source is None else [Input("source", source, "source")]
    for number, text in enumerate([] if references is None else as_texts(references), 1):
        inputs.append(Input(f"reference {number}", text, "reference"))
    for number, system in enumerate(systems, 1):
        if not isinstance(system, Run):
            inputs.append(Input(f"system {number}", system, "system"))

    sources = None
    reference_lines = []
    files = []
    for wanted, versions in zip(inputs, read_parallel(encoding, inputs), strict=True):
        if wanted.role == "source":
            sources = only_version(versions)
        elif wanted.role == "reference":
            reference_lines += [version.lines for version in versions]
        else:
            files.append(versions)
    return SetText(sources, reference_lines), files


def _in_order(
    systems: Sequence[Text | Run], translations: Iterator[list[str]], files: Iterator[list[Lines]]
) -> list[Lines]:
    """Merge the runs' translations and the files' outputs, in the order of `systems`."""
    outputs = []
    for system in systems:
        if isinstance(system, Run):
            outputs.append(Lines(system.location, next(translations)))
        else:
            outputs += next(files)
    return outputs


def _translate(
    runs: Sequence[Run], sources: list[str], to: str | None, from_: str | None
) -> list[list[str]]:
    """Translate the sources with each run's final weights and its own `decode` settings."""
    if not runs:
        return []
    # Only this way of comparing needs JAX.
    from jaxmt.inference.languages import mark_for_each
    from jaxmt.inference.translator import Translator

    marked = mark_for_each([run.tokenizer for run in runs], sources, to, from_)
    return [Translator.load(run).translate(lines) for run, lines in zip(runs, marked, strict=True)]
