"""`jaxmt compare`: the paired test for any systems' outputs."""

from collections.abc import Sequence
from itertools import chain

from jaxmt.data.inputs import Encoding, Input, Text, as_texts, is_path, read_parallel
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.comparison import Comparison, compare_systems
from jaxmt.evaluation.metrics import Scorer


def compare(
    references: Text | Sequence[Text],
    systems: Sequence[Text],
    tokenizer: str = "auto",
    encoding: Encoding = "utf-8",
) -> Comparison:
    """Score several systems' outputs, and test each against the first.

    The tests cover the choice of test sentences only, because outputs say nothing about seeds.

    Args:
        references: A file's path, a list of sentences, or a list of such texts. A list of strings
            is always sentences, so give several files as `Path` objects.
        systems: Each system's output, as a file's path or a list of sentences. The first is the
            baseline.
        tokenizer: The name of a BLEU tokenizer of sacreBLEU's. "auto" follows the references'
            script.
        encoding: The encoding of the files.

    Returns:
        Each system's BLEU and chrF, the intervals and p-values of its differences from the
        baseline, and sacreBLEU's signatures.

    Raises:
        JaxmtError: If there is no reference or no second system, if the texts differ in length,
            or if no one tokenizer suits the references.
    """
    references = as_texts(references)
    if is_path(systems):  # One file of WMT's XML can hold several systems.
        systems = [systems]
    inputs = []
    for number, text in enumerate(references, 1):
        inputs.append(Input(f"reference {number}", text, "reference"))
    for number, text in enumerate(systems, 1):
        inputs.append(Input(f"system {number}", text, "system"))

    texts = read_parallel(encoding, inputs)
    reference_versions = list(chain.from_iterable(texts[: len(references)]))
    outputs = list(chain.from_iterable(texts[len(references) :]))
    if not reference_versions or len(outputs) < 2:
        raise JaxmtError("Give at least one reference, a baseline and one other system.")
    scorer = Scorer([version.lines for version in reference_versions], tokenizer)
    return compare_systems(scorer, outputs)
