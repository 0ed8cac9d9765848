"""Text of mixed directions has one order. The reference is Chromium's own layout of plain text."""

import html
import json
import random
import shutil

import numpy as np
import pytest
from support.browser import WIDTHS, cut_off, opened

import jaxmt
from jaxmt.analysis.attention import AttentionView, HeatMap
from jaxmt.analysis.words import END, Sentence
from jaxmt.config.loading import shipped_folder
from jaxmt.reports import bidi, drawing
from jaxmt.reports.inspection import Inspection
from jaxmt.reports.maps import draw_maps

# A bar separates the pieces of a word.
MIXED = "Tom اشتر|ى Land Cru|iser جديد|ة في عام 19|9|8"
WORDS_FROM_THE_LEFT = [END, "1998", "عام", "في", "جديدة", "Land", "Cruiser", "اشترى", "Tom"]
PIECES_FROM_THE_LEFT = f"{END} ▁19 9 8 ▁عام ▁في ة ▁جديد ▁Land ▁Cru iser ى ▁اشتر ▁Tom".split()

LEFT_EDGES = """(node, places) => places.map((place) => {
    const letter = document.createRange();
    letter.setStart(node.firstChild, place);
    letter.setEnd(node.firstChild, place + 1);
    const box = letter.getBoundingClientRect();
    return box.left;
})"""


def sentence(text):
    words = []
    pieces = []
    word_ids = []
    for number, word in enumerate(text.split()):
        words.append(word.replace("|", ""))
        pieces += f"▁{word}".split("|")
        word_ids += [number] * (word.count("|") + 1)
    return Sentence([5] * (len(pieces) + 1), [*pieces, END], [*words, END], [*word_ids, len(words)])


def inspection_of(text):
    """Return an inspection with `text` on both sides, and random weights in two heads."""
    source = sentence(text)
    size = len(source.pieces)
    weights = np.random.default_rng(0).dirichlet(np.full(size, 0.3), (1, 2, size))
    norms = np.ones((1, 2, 1, size))
    plain = text.replace("|", "")
    view = AttentionView("run", source, sentence(text), plain, {"cross": weights}, {"cross": norms})
    return Inspection(plain, [view])


def from_the_left(arrangement):
    return arrangement.order[::-1] if arrangement.direction == "rtl" else arrangement.order


def as_in_plain_text(node, labels):
    """Return the labels' numbers, sorted by where the node shows their first letters or digits."""
    text = node.text_content()
    places = []
    start = 0
    for label in labels:
        letters = label.removeprefix("▁")
        start = text.index(letters, start)
        places.append(start + next((i for i, x in enumerate(letters) if x.isalnum()), 0))
        start += len(letters)
    return np.argsort(node.evaluate(LEFT_EDGES, places)).tolist()


def texts_from_the_left(nodes):
    return [node.inner_text() for node in sorted(nodes.all(), key=lambda x: x.bounding_box()["x"])]


def columns_from_the_left(figure):
    """Return a still map's labels, and its weights in the same order."""
    axes = figure.axes[0]
    step = -1 if axes.xaxis_inverted() else 1
    labels = [label.get_text() for label in axes.get_xticklabels()]
    return labels[::step], axes.collections[0].get_array()[:, ::step]


def test_words_and_pieces_stand_where_chromium_puts_them_in_plain_text(tmp_path):
    words = """كت|اب جد|يد مَ|دِين|ة של|ום Ne|w York A|4 19|9|8 7 3|.|5 1|,|000 ١٩|٩|٨
        50|% $|20 12|:|30 1990|-|95 و|20|24 B|-|52 نعم|. ok|. ، - ?
        (|Ne|w York|) (|20|24|) [|جد|يد|] (|A|4|)""".split()  # noqa: SIM905
    rng = random.Random(0)
    sentences = [sentence(" ".join(rng.choices(words, k=rng.randint(2, 8)))) for _ in range(150)]
    lines = ['<meta charset="utf-8"><style>p { white-space: nowrap; }</style>']
    for each in sentences:
        text = html.escape(" ".join(each.words[:-1]))
        lines.append(f'<p dir="{bidi.sentence_direction(each.words)}">{text}</p>')
    (tmp_path / "plain.html").write_text("\n".join(lines), "utf-8")
    with opened(tmp_path / "plain.html") as page:
        for each, node in zip(sentences, page.locator("p").all(), strict=True):
            for labels in each.words, each.pieces:
                arranged = bidi.arrange(each, by_words=labels is each.words)
                order = from_the_left(arranged)
                order.remove(len(labels) - 1)
                assert order == as_in_plain_text(node, labels[:-1]), labels
                assert bidi.arrange_labels(labels).order == arranged.order


@pytest.mark.parametrize("width", WIDTHS)
def test_the_heading_the_lines_and_the_map_have_one_order(tmp_path, width):
    seen = inspection_of(MIXED)
    seen.save(tmp_path / "page.html")
    with opened(tmp_path / "page.html", width) as page:
        page.add_style_tag(content="h1, .sentence { white-space: nowrap; }")
        for words, expected in (True, WORDS_FROM_THE_LEFT), (False, PIECES_FROM_THE_LEFT):
            page.get_by_label("Subwords").set_checked(not words)
            drawn = seen.views[0].map(words=words)
            in_heading = as_in_plain_text(page.locator("h1"), drawn.columns[:-1])
            assert [END, *(drawn.columns[i] for i in in_heading)] == expected
            for selector in ".keys bdi", ".queries bdi", ".map thead bdi":
                assert texts_from_the_left(page.locator(selector)) == expected
            assert page.locator(".map tbody th").all_inner_texts() == drawn.rows

            cells = page.locator(".map tbody tr").first.locator("td").all()
            cells.sort(key=lambda cell: cell.bounding_box()["x"])
            weights = drawn.weights[0, [drawn.columns.index(label) for label in expected]]
            assert [float(x.get_attribute("title")) for x in cells] == pytest.approx(
                weights, abs=1e-3
            )

        reds = page.locator("canvas").first.evaluate(
            "x => [...x.getContext('2d').getImageData(0, 0, x.width, 1).data]"
            ".filter((_, i) => i % 4 == 0)"
        )
        strongest = seen.views[0].weights["cross"][0, 0, 0].argmax()
        assert expected[np.argmin(reds)] == drawn.columns[strongest]


@pytest.mark.parametrize(
    ("words", "expected"), [(True, WORDS_FROM_THE_LEFT), (False, PIECES_FROM_THE_LEFT)]
)
def test_still_figures_have_that_order_too(tmp_path, monkeypatch, words, expected):
    seen = inspection_of(MIXED)
    drawn = seen.views[0].map(words=words)
    stored = HeatMap(**{**drawn._asdict(), "weights": drawn.weights.tolist()})
    figures = [draw_maps([stored])]
    monkeypatch.setattr(drawing, "figure_bytes", lambda x, _: figures.append(x) or b"")
    seen.save(tmp_path / "map.svg", words=words)
    assert len(figures) == 2
    for figure in figures:
        labels, weights = columns_from_the_left(figure)
        assert labels == expected
        np.testing.assert_allclose(
            weights, drawn.weights[:, [drawn.columns.index(x) for x in labels]]
        )


def test_on_a_phone_a_number_is_not_split_and_the_map_opens_at_the_start(tmp_path):
    inspection_of("جد|يد 1|2|3|4|5 " * 6).save(tmp_path / "page.html", words=False)
    with opened(tmp_path / "page.html", min(WIDTHS)) as page:
        tops = np.reshape(
            [x.bounding_box()["y"] for x in page.locator(".keys .word").all()[:-1]], (6, 7)
        )
        assert np.ptp(tops) > 0 and not np.ptp(tops[:, 2:], axis=1).any()
        assert cut_off(page, "h1, p, label, .map tbody th, .map thead th:nth-child(2)") == []


def test_bytes_unknown_pieces_and_a_prefix_keep_their_words_places():
    pieces = ["▁to", "▁en", "▁", "4", "2", "▁", "<0xD9>", "<0x88>", "<unk>", "<unk>", END]
    words = ["to en", "42", "و", "كتاب", "جديد", END]
    odd = Sentence([], pieces, words, [0, 0, 1, 1, 1, 2, 2, 2, 3, 4, 5], first_word=1)
    assert from_the_left(bidi.arrange(odd, by_words=True)) == [5, 4, 3, 2, 1, 0]
    assert from_the_left(bidi.arrange(odd, by_words=False)) == [10, 9, 8, 7, 6, 5, 2, 3, 4, 1, 0]


def test_punctuation_stands_on_the_side_where_its_sentence_has_it():
    arranged = bidi.arrange(sentence("عام (|19|98|) جديد 20|24|."), by_words=True)
    assert arranged.directions == ["rtl", "rtl", "rtl", "rtl", "ltr"]


def test_a_reports_caption_has_its_maps_direction(tmp_path):
    seen = inspection_of(MIXED)
    drawn = seen.views[0].map()
    maps = [{**drawn._asdict(), "weights": drawn.weights.tolist()}]
    shutil.copy(shipped_folder("experiments") / "small-model/results.json", tmp_path)
    (tmp_path / "examples.json").write_text(
        json.dumps({"maps": [{"source": seen.text, "maps": maps}]})
    )
    with opened(jaxmt.report(tmp_path).page) as page:
        order = as_in_plain_text(page.locator("figure:has(.map) figcaption"), drawn.columns[:-1])
    assert [END, *(drawn.columns[i] for i in order)] == WORDS_FROM_THE_LEFT
