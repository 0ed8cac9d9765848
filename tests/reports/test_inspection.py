import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import image
from matplotlib.textpath import TextPath
from scipy.stats import entropy
from support import equations, studies
from support.architectures import CONFIGS
from support.browser import WIDTHS, opened
from support.project import cli

import jaxmt
from jaxmt import JaxmtError
from jaxmt.analysis.attention import view_attention
from jaxmt.reports import drawing
from jaxmt.reports.inspection import Inspection
from jaxmt.reports.maps import draw_maps

SOURCE, TARGET = "The zebra sees a cat.", "Le zèbre voit un chat."
AWKWARD = "</script><script>alert(1)</script> $x$ \"&lt;' <!--"
ARABIC = "Tom يقرأ كتابا."


@pytest.fixture
def seen(untrained):
    def of(*names, source=SOURCE, target=TARGET):
        return Inspection(
            source, [view_attention(untrained(name), name, source, target) for name in names]
        )

    return of


def shown_map(panel):
    rows = "rows => rows.map(row => [...row.querySelectorAll('td')].map(cell => +cell.title))"
    return np.array(panel.locator(".map tbody tr").evaluate_all(rows))


def test_arrays_words_and_entropy_are_those_of_the_equations(seen, untrained):
    (view,) = seen("transformer").views
    params, tokenizer = untrained("transformer").params[0], untrained("transformer").tokenizer
    expected = np.array(
        equations.forward(CONFIGS["transformer"], params, view.source.ids, view.target.ids)[1]
    )
    np.testing.assert_allclose(view.weights["cross"], expected, atol=1e-5)
    np.testing.assert_allclose(
        view.entropy(), entropy(expected, base=2, axis=-1).mean(axis=-1), atol=1e-4
    )
    assert not np.triu(view.weights["decoder"], 1).any()
    assert view.weights["encoder"].shape[2:] == (len(view.source.ids),) * 2

    zebra, zebre = (
        np.flatnonzero(np.array(side.word_ids) == 1) for side in (view.source, view.target)
    )
    assert (
        tokenizer.decode([view.source.ids[i] for i in zebra]) == "zebra"
        and min(len(zebra), len(zebre)) > 1
    )
    for reading, shift in ("output", 0), ("input", 1):
        drawn = view.map(layer=2, head=1, reading=reading)
        pooled = expected[1, 0][zebre + shift][:, zebra].sum(axis=1).mean()
        assert drawn.weights[
            drawn.rows.index("zèbre"), drawn.columns.index("zebra")
        ] == pytest.approx(pooled, abs=1e-5)
        np.testing.assert_allclose(drawn.weights.sum(axis=1), 1, atol=1e-5)


def test_hovers_keys_and_clicks_show_the_right_weights(seen, tmp_path):
    both = seen("transformer", "rnnsearch")
    both.save(tmp_path / "page.html")
    with opened(tmp_path / "page.html") as page:
        first, second = page.locator(".panel").all()
        assert first.bounding_box()["y"] == second.bounding_box()["y"]
        assert (
            second.locator("select:visible").count() == 1
            and not second.locator(".glance").is_visible()
        )

        def check(panel=first, view=both.views[0], **options):
            expected = view.map(**options)
            np.testing.assert_allclose(shown_map(panel), expected.weights, atol=1e-3)
            assert panel.locator(".map tbody th").all_inner_texts() == expected.rows
            assert panel.locator(".map thead bdi").all_inner_texts() == expected.columns
            return expected.weights

        def values():
            return [float(text) for text in first.locator(".keys small").all_inner_texts() if text]

        check(second, both.views[1])
        weights = check()
        first.locator(".queries .word").nth(1).hover()
        assert values() == pytest.approx(weights[1], abs=0.006)
        reds = first.locator(".keys .word").evaluate_all(
            "words => words.map(w => parseInt(w.style.background.slice(4)))"
        )
        assert np.argmin(reds) == weights[1].argmax() and first.locator(
            ".readout"
        ).inner_text().startswith("zèbre")
        first.locator(".map tbody tr").nth(3).hover()
        assert values() == pytest.approx(weights[3], abs=0.006)
        page.mouse.move(0, 0)
        assert values() == []
        first.locator(".queries .word").nth(1).focus()
        page.keyboard.press("Tab")
        assert values() == pytest.approx(weights[2], abs=0.006)

        bits = [
            float(text.split()[0]) for text in first.locator(".glance button").all_inner_texts()
        ]
        assert bits == pytest.approx(both.views[0].entropy().ravel(), abs=0.006)
        first.get_by_title("Layer 2, head 1").click()
        check(layer=2, head=1)
        first.locator("[name=head]").select_option("2")
        first.locator("[name=layer]").select_option("1")
        first.locator("[name=reading]").select_option("input")
        check(layer=1, head=2, reading="input")
        for kind in "encoder", "decoder":
            first.locator("[name=kind]").select_option(kind)
            check(kind=kind, layer=1, head=2)
        page.get_by_label("Subwords").check()
        check(kind="decoder", layer=1, head=2, words=False)
        check(second, both.views[1], words=False)
        page.get_by_label("Weight by norm").check()
        check(kind="decoder", layer=1, head=2, words=False, by_norm=True)
        check(second, both.views[1], words=False, by_norm=True)


@pytest.mark.parametrize("width", WIDTHS)
def test_the_chosen_word_is_kept_and_the_map_is_named(seen, tmp_path, width):
    one = seen("transformer")
    one.save(tmp_path / "page.html")
    with opened(tmp_path / "page.html", width) as page:

        def check(label, name, **options):
            page.mouse.move(0, 0)
            expected = one.views[0].map(**options)
            shown = [float(text) for text in page.locator(".keys small").all_inner_texts()]
            assert (
                page.locator(".queries .active, .map .active th").all_inner_texts() == [label] * 2
            )
            assert shown == pytest.approx(expected.weights[expected.rows.index(label)], abs=0.006)
            assert page.inner_text(".map .name") == name

        page.locator(".queries .word").nth(1).click()
        page.locator(".queries .word").nth(3).hover()
        page.locator("[name=layer]").focus()
        page.locator("[name=layer]").select_option("1")
        check("zèbre", "Target to source, layer 1, mean of heads", layer=1)
        page.get_by_title("Layer 2, head 1").click()
        check("zèbre", "Target to source, layer 2, head 1", layer=2, head=1)
        page.locator("[name=head]").select_option("2")
        page.locator("[name=reading]").select_option("input")
        check("zèbre", "Target to source, layer 2, head 2", layer=2, head=2, reading="input")
        page.locator("[name=kind]").select_option("encoder")
        page.mouse.move(0, 0)
        assert not page.locator(".active").count()  # The chosen word is not in the source.
        page.locator("[name=kind]").select_option("decoder")
        page.get_by_label("Weight by norm").check()
        options = {"kind": "decoder", "layer": 2, "head": 2, "by_norm": True}
        check("zèbre", "Decoder, layer 2, head 2, by norm", **options)
        page.get_by_label("Subwords").check()
        target = one.views[0].target
        check(
            target.pieces[target.word_ids.index(1)],
            "Decoder, layer 2, head 2, by norm",
            **options,
            words=False,
        )
        page.keyboard.press("Escape")
        assert not page.locator(".active").count()


def test_text_stays_text_on_the_page_in_a_notebook_and_in_figures(seen, tmp_path):
    awkward = seen("transformer", source=AWKWARD, target=AWKWARD)
    awkward.save(tmp_path / "page.html")
    (tmp_path / "notebook.html").write_text(
        f"<meta charset=utf-8><h1>Notebook</h1>{awkward._repr_html_()}", "utf-8"
    )
    for name in "page", "notebook":
        with opened(tmp_path / f"{name}.html") as page:
            viewer = page.frame_locator("iframe") if name == "notebook" else page
            assert viewer.locator("h1").inner_text() == AWKWARD
            assert viewer.locator(".keys bdi").all_inner_texts() == [*AWKWARD.split(), "</s>"]
    for suffix in "svg", "pdf", "PNG":
        awkward.save(tmp_path / f"map.{suffix}")
    svg = (tmp_path / "map.svg").read_text()
    assert (
        "<script" not in svg and "$x$" in svg and "Oblique" not in svg
    )  # mathematics would be italic
    assert (tmp_path / "map.pdf").read_bytes().startswith(b"%PDF") and image.imread(
        tmp_path / "map.PNG"
    ).std() > 0.05


def test_arabic_runs_from_the_right_with_its_letters_joined(seen, tmp_path):
    arabic = seen("transformer", source=ARABIC, target=ARABIC)
    arabic.save(tmp_path / "page.html")
    with opened(tmp_path / "page.html") as page:
        for selector in ".keys bdi", ".queries bdi", ".map thead bdi":
            lefts = [word.bounding_box()["x"] for word in page.locator(selector).all()]
            assert len(lefts) == 4 and lefts == sorted(lefts, reverse=True)

    with drawing.style():
        figures = [draw_maps([each.views[0].map()]) for each in (arabic, seen("transformer"))]
        assert [figure.axes[0].xaxis_inverted() for figure in figures] == [True, False]
        # A word from its plain letters, and from their final, medial and initial forms one by one.
        word = TextPath((0, 0), "كتب", size=100)
        outlines = [
            TextPath((0, 0), form, size=100).vertices[:, 1] for form in "\ufe90\ufe98\ufedb"
        ]
        np.testing.assert_allclose(
            np.sort(word.vertices[:, 1]), np.sort(np.concatenate(outlines)), atol=0.1
        )
        assert (
            word.vertices[word.vertices[:, 1].argmax(), 0] > word.get_extents().width / 2
        )  # the tall kaf is first


def test_the_command_shows_the_models_own_translation(trained, tmp_path):
    runs, text = [trained(), trained("recurrent")], "My dog hides a bag."
    printed = cli(
        "inspect", runs[0], text, "--beside", runs[1], "--head", 2, "--out", tmp_path / "page.html"
    ).stdout
    assert printed.splitlines() == [jaxmt.translate(run, [text])[0] for run in runs]
    assert str(runs[0].parent) not in (tmp_path / "page.html").read_text("utf-8")
    with opened(tmp_path / "page.html") as page:
        assert page.locator("h2").all_inner_texts() == ["run-transformer", "run-recurrent"]
        assert (
            page.locator(".queries").last.locator("bdi").all_inner_texts()[:-1]
            == printed.splitlines()[1].split()
        )
    assert (
        "End its name in"
        in cli("inspect", runs[0], text, "--out", tmp_path / "page.txt", status=1).stderr
    )


def test_what_cannot_be_shown_gets_a_message(seen, tmp_path, monkeypatch):
    with pytest.raises(JaxmtError, match="rnnencdec: This model has no attention"):
        seen("rnnencdec")
    with pytest.raises(JaxmtError, match="sentence is empty"):
        seen("rnnsearch", source=" ")
    for options, message in (
        ({"kind": "encoder"}, "has no 'encoder' attention"),
        ({"head": 2}, "no head 2"),
    ):
        with pytest.raises(JaxmtError, match=message):
            seen("rnnsearch").save(tmp_path / "page.html", **options)
    monkeypatch.setattr("jaxmt.reports.inspection.MAX_DRAWN_TOKENS", 5)
    with pytest.raises(JaxmtError, match="at most 5 can be drawn"):
        seen("rnnsearch").save(tmp_path / "map.png")
    assert not list(tmp_path.iterdir())


def test_after_going_back_the_controls_name_the_map_that_is_drawn(seen, tmp_path):
    both = seen("transformer")
    both.save(tmp_path / "page.html")
    with opened(tmp_path / "page.html") as page:
        page.locator("[name=layer]").select_option("1")
        page.locator("[name=head]").select_option("2")
        page.get_by_label("Subwords").check()
        page.goto("about:blank")
        page.go_back()
        page.wait_for_timeout(100)
        layer, head = (
            int(page.locator(f"[name={name}]").input_value()) for name in ("layer", "head")
        )
        expected = both.views[0].map(
            layer=layer, head=head or None, words=not page.get_by_label("Subwords").is_checked()
        )
        np.testing.assert_allclose(shown_map(page), expected.weights, atol=1e-3)
        page.locator(".queries .word").nth(2).hover()
        readout = page.locator(".readout bdi").all_inner_texts()
        assert readout[:2] == [expected.rows[2], expected.columns[expected.weights[2].argmax()]]


def test_a_name_in_the_other_direction_keeps_its_word_order(seen, tmp_path):
    seen("transformer", source="سيارة Range Rover جديدة", target="He read ألف ليلة today .").save(
        tmp_path / "page.html"
    )
    with opened(tmp_path / "page.html") as page:

        def from_the_left(selector):
            return [
                word.inner_text()
                for word in sorted(
                    page.locator(selector).all(), key=lambda w: w.bounding_box()["x"]
                )
            ]

        assert from_the_left(".keys bdi") == ["</s>", "جديدة", "Range", "Rover", "سيارة"]
        assert from_the_left(".queries bdi") == ["He", "read", "ليلة", "ألف", "today", ".", "</s>"]
        assert page.locator(".side").all_inner_texts() == ["Source", "Target"]


def test_on_a_phone_labels_and_readout_stay_in_sight_and_follow_taps(seen, tmp_path):
    long = " ".join(["cat", "dog"] * 15 + ["book"])
    seen("transformer", source=long, target=long).save(tmp_path / "page.html")
    with opened(
        tmp_path / "page.html", viewport={"width": 400, "height": 500}, has_touch=True
    ) as page:
        page.locator(".queries .word").first.tap()
        assert page.locator(".readout bdi").first.inner_text() == "cat"
        row = page.locator(".map tbody tr").nth(30)
        row.locator("td").nth(30).tap()
        page.wait_for_timeout(100)
        assert page.locator(".readout bdi").first.inner_text() == "book"
        on_top = """node => {
            const box = node.getBoundingClientRect();
            const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
            return node.contains(top);
        }"""
        labels = page.locator(".readout"), row.locator("th"), page.locator(".map thead bdi").nth(30)
        assert (
            page.evaluate("scrollY") > 300
            and [label.evaluate(on_top) for label in labels] == [True] * 3
        )


def test_a_studys_run_is_called_by_its_variant(shared, files):
    jobs = jaxmt.plan_study(studies.spec(files), studies.finished(shared, files))
    both = jaxmt.inspect(jobs[0].folder, SOURCE, TARGET, beside=jobs[4].folder)
    assert [view.name for view in both.views] == ["base, seed 1", f"{studies.AWKWARD}, seed 2"]


def test_figures_use_an_installed_font_that_has_the_letters_or_say_once_that_none_has(
    seen, tmp_path, monkeypatch, caplog, recwarn
):
    cherokee, installed = seen("transformer", source="ᏣᎳ", target="ᎳᏣ"), []
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", lambda: installed)
    cherokee.save(tmp_path / "boxes.svg")
    assert [("No installed font" in line, "CHEROKEE" in line) for line in caplog.messages] == [
        (True, True)
    ]

    builder, pen = FontBuilder(1000), TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((300, 700))
    pen.lineTo((600, 0))
    pen.closePath()
    builder.setupGlyphOrder([".notdef", "letter"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, "ᏣᎳ"), "letter"))
    builder.setupGlyf(dict.fromkeys([".notdef", "letter"], pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys([".notdef", "letter"], (600, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable(
        {"familyName": "Triangles", "styleName": "Regular", "psName": "Triangles"}
    )
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(tmp_path / "triangles.ttf")
    installed.append(str(tmp_path / "triangles.ttf"))
    cherokee.save(tmp_path / "letters.svg")
    assert "Triangles" in (tmp_path / "letters.svg").read_text() and len(caplog.messages) == 1
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]
