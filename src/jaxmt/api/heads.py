"""`jaxmt heads`: each attention head's importance and role, and BLEU as heads are pruned."""

import numpy as np

from jaxmt import limits
from jaxmt.analysis.heads import Sides, all_heads, gate_gradients, pruning_curves, roles
from jaxmt.analysis.words import from_text
from jaxmt.data.inputs import Encoding, Text, parallel_lines
from jaxmt.data.text import has_text
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import Scorer
from jaxmt.inference.translator import OneRun, Translator, require_length
from jaxmt.reports.heads import HeadReport


def heads(
    run: OneRun,
    source: Text,
    reference: Text,
    *,
    test_source: Text | None = None,
    test_reference: Text | None = None,
    points: int = 10,
    random_orders: int = 3,
    beam: int = 1,
    weights: str | int = "final",
    encoding: Encoding = "utf-8",
) -> HeadReport:
    """Pruning is scored on other sentences than ranked the heads: the test files, or else every second pair.

    Its curves have this many `points`, and with 0 there are none.
    """
    for name, count in ("points", points), ("random_orders", random_orders):
        if not 0 <= count <= limits.PRUNING_PASSES:
            raise JaxmtError(f"`{name}` is {count}. Give a number from 0 to {limits.PRUNING_PASSES}.")
    if (test_source is None) != (test_reference is None):
        raise JaxmtError("Give `test_source` and `test_reference` (--test-source, --test-reference) together.")
    given = parallel_lines(encoding, source=source, reference=reference)
    kept = [number for number, pair in enumerate(zip(*given, strict=True)) if all(map(has_text, pair))]
    if not kept:
        raise JaxmtError("No pair has text on both sides.")
    if test_source is None or test_reference is None:
        ranked = {given[0][number] for number in kept[::2]}
        others = [number for number in kept[1::2] if given[0][number] not in ranked]
        scored, ranking = [[lines[number] for number in others] for lines in given], slice(0, None, 2)
    else:
        scored, ranking = parallel_lines(encoding, source=test_source, reference=test_reference), slice(None)
        if len({*scored[0]} & {*given[0]}) > len({*scored[0]}) / 4:
            raise JaxmtError("Over a quarter of the test sources also rank the heads. Give others, or none.")

    translator = Translator.load(run, weights).require_one_model()
    names, tokenizer = all_heads(translator), translator.tokenizer
    whole = from_text(tokenizer, given[0], "source"), from_text(tokenizer, given[1], "target")
    require_length((sentence.ids for sentence in whole[0]), "source")
    require_length((sentence.ids for sentence in whole[1]), "target")
    sides: Sides = [whole[0][number] for number in kept], [whole[1][number] for number in kept]
    sizes = np.abs(gate_gradients(translator, sides))
    importance = sizes.sum(axis=0) / sum(len(sentence.ids) for sentence in sides[1])
    rows = zip(names, importance.tolist(), roles(translator, sides), strict=True)
    listed = [{**head._asdict(), "importance": size, **role} for head, size, role in rows]
    if not (points and scored[0]):
        return HeadReport(listed, len(kept), None)

    order = [names[i] for i in np.argsort(sizes[ranking].sum(axis=0), kind="stable")]
    scorer = Scorer([scored[1]], translator.settings.bleu_tokenizer)
    pruning = {
        "ranked_on": len(sizes[ranking]),
        "scored_on": len(scored[0]),
        "beam": beam,
        "signature": scorer.scores(scored[1])["signature"],
        "order": list(map(str, order)),
        "curve": pruning_curves(translator, order, scored[0], scorer, points, random_orders, beam),
    }
    return HeadReport(listed, len(kept), pruning)
