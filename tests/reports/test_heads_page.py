"""The page about heads, from a report that is made up for the test."""

import pytest
from support.browser import WIDTHS, cut_off, opened

from jaxmt.config.heads import KINDS
from jaxmt.reports.heads import HeadReport


def report(count=3, bleu=30.0, random_orders=3):
    """Return a report on 12 layers of 16 heads, of which the first `count` are spare."""
    roles = {"previous_word": 0.45, "next_word": 0.4, "end_token": 0.1, "entropy": 3.21}
    heads = [
        {"kind": kind, "layer": layer, "head": head, "importance": layer * head / 1000, **roles}
        for kind in KINDS
        for layer in range(1, 13)
        for head in range(1, 17)
    ]
    order = ["{kind}:{layer}:{head}".format_map(head) for head in heads]
    curve = [
        {"pruned": 57 * i, "by_importance": 30 - 3 * i, "at_random": [10.5] * random_orders}
        for i in range(10)
    ]
    spare = {
        "count": count,
        "heads": order[:count],
        "bleu": 0.98 * bleu,
        "bleu_with_all": bleu,
        "tolerance": 1.0,
    }
    pruning = {
        "ranked_on": 50,
        "scored_on": 50,
        "beam": 1,
        "metric": "bleu",
        "signature": "nrefs:1|" * 9,
    }
    return HeadReport(heads, 100, {**pruning, "order": order, "curve": curve, "spare": spare})


@pytest.mark.parametrize("width", WIDTHS)
def test_the_page_is_whole_and_names_the_heads_that_can_go(tmp_path, width):
    found = report(count=40)
    found.save(tmp_path / "heads.html")
    with opened(tmp_path / "heads.html", width) as page:
        assert cut_off(page) == []
        assert page.inner_text("#answer").startswith("40 of 576 heads can go for under 1 BLEU")
        assert page.inner_text("#spare span") == ",".join(found.pruning["order"][:40])
        assert page.locator(".grid .spare").count() == 40


def test_rows_keep_their_names_in_a_table_that_must_scroll(tmp_path):
    report(random_orders=20).save(tmp_path / "heads.html")
    with opened(tmp_path / "heads.html", min(WIDTHS)) as page:
        assert (
            page.eval_on_selector(
                ".scroll:has(#curve)", "x => { x.scrollBy(9999, 0); return x.scrollLeft }"
            )
            > 0
        )
        assert cut_off(page, "#curve th[scope=row]") == []


def test_the_answer_says_when_none_can_go_or_there_was_nothing_to_lose():
    assert "from 30.00 to 29.40" in report().answer
    assert "even the least important costs more" in report(count=0).answer
    assert "says nothing of the heads" in report(count=576, bleu=0.4).answer
