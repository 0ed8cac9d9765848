"""`jaxmt heads`: each attention head's importance and role, and BLEU as heads are pruned."""

import numpy as np

from jaxmt import limits
from jaxmt.analysis.heads import (
    Sides,
    all_heads,
    gate_gradients,
    masked_bleu,
    pruning_curves,
    roles,
    spare_heads,
)
from jaxmt.analysis.words import sentences_from_text
from jaxmt.data.inputs import Encoding, Text, parallel_lines
from jaxmt.data.text import has_text
from jaxmt.errors import JaxmtError
from jaxmt.evaluation.metrics import Scorer
from jaxmt.inference.translator import OneRun, Translator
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
    """Rank a Transformer's heads, say what each looks at, and find how many it can spare.

    Args:
        run: A run's folder, or a loaded `Translator` of one model.
        source: The sentences on which the heads are ranked.
        reference: Their correct translations.
        test_source: Other sentences, on which pruning is scored. By default, every second pair is.
        test_reference: Their correct translations.
        points: How many points each pruning curve has. With 0, nothing is translated.
        random_orders: How many curves prune in a random order, to compare with.
        beam: The beam size for pruning.
        weights: Which of the run's weights to load.
        encoding: The encoding of the files.

    Returns:
        Each head's importance and role, the pruning curves, and the heads that can go for under
        1 BLEU.

    Raises:
        JaxmtError: If the model has no multi-head attention, no pair has text, a count is out of
            range, or over a quarter of the test sources also rank the heads.
    """
    for name, count in ("points", points), ("random_orders", random_orders):
        if not 0 <= count <= limits.PRUNING_PASSES:
            raise JaxmtError(
                f"`{name}` is {count}. Give a number from 0 to {limits.PRUNING_PASSES}."
            )
    if (test_source is None) != (test_reference is None):
        raise JaxmtError(
            "Give `test_source` and `test_reference` (--test-source, --test-reference) together."
        )
    given = parallel_lines(encoding, source=source, reference=reference)
    kept = [
        number for number, pair in enumerate(zip(*given, strict=True)) if all(map(has_text, pair))
    ]
    if not kept:
        raise JaxmtError("No pair has text on both sides.")
    if test_source is None or test_reference is None:
        ranked = {given[0][number] for number in kept[::2]}
        others = [number for number in kept[1::2] if given[0][number] not in ranked]
        scored, ranking = (
            [[lines[number] for number in others] for lines in given],
            slice(0, None, 2),
        )
    else:
        scored, ranking = (
            parallel_lines(encoding, source=test_source, reference=test_reference),
            slice(None),
        )
        if len({*scored[0]} & {*given[0]}) > len({*scored[0]}) / 4:
            raise JaxmtError(
                "Over a quarter of the test sources also rank the heads. Give others, or none."
            )

    translator = Translator.load(run, weights).require_one_model()
    names, tokenizer = all_heads(translator), translator.tokenizer
    whole = (
        sentences_from_text(tokenizer, given[0], "source"),
        sentences_from_text(tokenizer, given[1], "target"),
    )
    sides: Sides = [whole[0][number] for number in kept], [whole[1][number] for number in kept]
    sizes = np.abs(gate_gradients(translator, sides))
    importance = sizes.sum(axis=0) / sum(len(sentence.ids) for sentence in sides[1])
    rows = zip(names, importance.tolist(), roles(translator, sides), strict=True)
    listed = [{**head._asdict(), "importance": size, **role} for head, size, role in rows]
    if not (points and scored[0]):
        return HeadReport(listed, len(kept), None)

    order = [names[i] for i in np.argsort(sizes[ranking].sum(axis=0), kind="stable")]
    scorer = Scorer([scored[1]], translator.settings.bleu_tokenizer)
    bleu = masked_bleu(translator, scored[0], scorer, beam)
    curve = pruning_curves(bleu, order, points, random_orders)
    pruning = {
        "ranked_on": len(sizes[ranking]),
        "scored_on": len(scored[0]),
        "beam": beam,
        "signature": scorer.scores(scored[1])["signature"],
        "order": list(map(str, order)),
        "curve": curve,
        "spare": spare_heads(bleu, order, [point["pruned"] for point in curve]),
    }
    return HeadReport(listed, len(kept), pruning)
