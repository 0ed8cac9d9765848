import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt
from support import studies
from support.browser import WIDTHS, cut_off, opened
from support.project import cli, copy
from support.results import shipped, view_of

import jaxmt
from jaxmt.reports import curves, findings, footnotes
from jaxmt.reports.latex_escaping import escape_latex
from jaxmt.reports.word_diff import mark_differences

BOLD_CELLS = """all => all.filter(x => getComputedStyle(x).fontWeight > 500)
    .map(x => (x.closest("td") ?? x).textContent)"""


def test_the_page_opens_offline_and_text_stays_text(shared, files, tmp_path):
    out = copy(studies.finished(shared, files), tmp_path)
    examples = json.loads((out / "examples.json").read_text())
    examples["disagreements"][0]["source"] = "<img src=x onerror=alert(1)>"
    (out / "examples.json").write_text(json.dumps(examples))
    with opened(jaxmt.report(out).page) as page:
        assert page.inner_text("h1") == "<b>Rates</b>"
        assert page.locator("#results tbody bdi").all_inner_texts() == [
            "base",
            studies.AWKWARD,
            "diverges",
        ]
        assert "train.learning_rate: 0.0005" in page.inner_text("#settings")
        assert "non-finite" in page.inner_text("#failures") and "tok:13a" in page.inner_text("body")
        assert page.locator(".example .source").first.inner_text() == "<img src=x onerror=alert(1)>"
        assert (
            page.eval_on_selector_all(".plot", "plots => plots.map(plot => plot.naturalWidth > 0)")
            == [True] * 6
        )
        assert page.eval_on_selector_all(
            ".map", "maps => maps.map(map => map.naturalWidth > 0)"
        ) == [True]
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_names_are_escaped_in_each_table_and_figure(shared, files):
    out = studies.finished(shared, files)
    assert list(csv.DictReader((out / "table.csv").open()))[1]["variant"] == "'" + studies.AWKWARD
    cells = [
        token
        for token in MarkdownIt().enable("table").parse((out / "table.md").read_text())
        if token.children
    ]
    assert [("text", studies.AWKWARD)] in [
        [(part.type, part.content) for part in cell.children] for cell in cells
    ]
    row = next(line for line in (out / "table.tex").read_text().splitlines() if "script" in line)
    assert (
        row.startswith(r"=\_\textless{}script\textgreater{}alert(1)")
        and r"\$x\$ \& 50\% \textbar{} \textbackslash{}b" in row
    )
    for name in "differences", "length", "learning-curves", "alignments-1":
        figure = (out / f"figures/{name}.svg").read_text()
        assert (
            "<script" not in figure and "$x$" in figure and "Oblique" not in figure
        )  # mathematics would be italic
        assert (out / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_the_report_is_rebuilt_from_the_small_files_alone(shared, files, tmp_path):
    out = studies.finished(shared, files)
    shutil.copy(out / "results.json", tmp_path)
    assert "report.html" in cli("report", tmp_path).stdout
    assert (tmp_path / "table.md").read_text() == (out / "table.md").read_text()
    with pytest.raises(jaxmt.JaxmtError, match="No run has finished"):
        jaxmt.study(studies.spec(files), tmp_path, train=False)
    shutil.copy(out / "examples.json", tmp_path)
    assert jaxmt.report(tmp_path).page.read_text() == (out / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "compares", "one_seed"),
    [("small-model", False, False), ("small-model-choice", True, True), ("demo", True, False)],
)
def test_notes_explain_only_what_the_table_shows(name, compares, one_seed):
    results = view_of(shipped(name))
    notes = " ".join([*footnotes.notes(results), *footnotes.caveats(results)])
    assert ("Differences are from" in notes, "†" in notes) == (compares, one_seed)


def many_variants(folder, names):
    """Table 3's results, with its variants repeated under these names."""
    results = shipped("vaswani-table-3")
    test_set = results["tests"]["test"]
    variants = []
    runs = []
    scores = {}
    for index, name in enumerate(names):
        original = results["variants"][index and 1 + (index - 1) % 7]
        variants.append({**original, "name": name})
        runs += [
            {**x, "variant": name} for x in results["runs"] if x["variant"] == original["name"]
        ]
        scores[name] = test_set["variants"][original["name"]]
    test_set["variants"] = scores
    results |= {"variants": variants, "runs": runs, "baseline": names[0]}
    (folder / "results.json").write_text(json.dumps(results))
    return folder


def differences(results, index):
    name = results["variants"][index]["name"]
    return results["tests"]["test"]["variants"][name]["versus_baseline"]["differences"]


def test_the_answer_is_made_from_the_numbers():
    results = shipped("vaswani-table-3")
    assert "about 5 seeds would settle the +1.70 of no dropout" in findings.answer(view_of(results))
    differences(results, 4)["bleu"]["significant"] = True
    assert "more seeds alone would not settle the +0.47 of learned positions" in findings.answer(
        view_of(results)
    )
    differences(results, 6)["bleu"]["seeds_needed"] = 14
    assert findings.answer(view_of(results)) == (
        "no dropout has the highest BLEU, 31.02, but was not tested against "
        "learned positions (29.79). "
        "Against base, no positions is worse by 5.89 BLEU and no dropout is better by 1.70 BLEU. "
        "BLEU can't tell the other 5 from base; "
        "about 14 seeds would settle the +0.47 of learned positions."
    )


def test_losses_with_other_smoothing_are_never_overlaid():
    lines = curves.learning_curves(view_of(shipped("vaswani-table-3")).study, "loss", "tokens")
    assert [line.name for line in lines if line.definition != lines[0].definition] == [
        "no smoothing"
    ]


def test_differing_words_are_marked():
    for text, reference, expected in (
        ("Le gros chien dort.", "Le chat dort !", "gros chien ."),
        ("我爱猫", "我爱狗", "猫"),
    ):
        pieces = mark_differences(text, reference)
        assert "".join(piece for piece, _ in pieces) == text
        assert [piece for piece, differs in pieces if differs] == expected.split()


def test_no_interval_or_name_is_cut_off(tmp_path):
    results = shipped("vaswani-table-3-tuned")
    wide = {"difference": 1234.5, "low": -1000.25, "high": 3469.25, "significant": True}
    for versus in differences(results, 1).values():
        versus |= wide
    name = "a_name_with_no_space_in_it_" * 3
    (tmp_path / "results.json").write_text(json.dumps(results).replace("small keys", name))
    path = jaxmt.report(tmp_path).page
    for width in WIDTHS:
        with opened(path, width) as page:
            assert "+1234.500 [−1000.250, +3469.250]" in page.inner_text("body")
            assert cut_off(page) == []
    with opened(path, 660) as page:  # Too wide for cards, so some tables scroll.
        page.eval_on_selector_all(".scroll", "boxes => boxes.forEach(box => box.scrollBy(9999, 0))")
        assert cut_off(page, "td:first-child") == []


@pytest.mark.slow
@pytest.mark.parametrize("count", [8, 30])
def test_the_page_is_readable_on_a_phone_and_on_paper(tmp_path, count):
    report = jaxmt.report(
        many_variants(tmp_path, [f"a rather long name, with heads={i}" for i in range(count)])
    )
    sticks_out = """() => [...document.querySelectorAll('td, img, p')].filter(
        x => x.checkVisibility() && x.getBoundingClientRect().right > innerWidth + 1).length"""
    scales = """plots => plots.map(
        plot => Math.min(plot.width / plot.naturalWidth, plot.height / plot.naturalHeight))"""
    for width, media in (360, "screen"), (688, "print"):  # A4 less its margins
        with opened(report.page, viewport={"width": width, "height": 900}) as page:
            page.emulate_media(media=media)
            page.wait_for_function("[...document.images].every(image => image.complete)")
            assert page.evaluate(sticks_out) == 0
            assert (
                min(page.eval_on_selector_all(".plot", scales)) * 9.5 > 6.5
            )  # the figures' text, in points
            bold = page.eval_on_selector_all("body *", BOLD_CELLS)
            assert {text[:5] for text in bold} == {"−5.89"}
            assert "Bold means significant" in page.inner_text("body")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_latex_table_compiles_with_any_name_and_choice_of_columns(tmp_path):
    names = [
        "α=1.5",
        "λ²≥½ ΔΣΩ",
        "Größe é ğ ą «x»",
        "注意 Ж 🙂",
        studies.AWKWARD,
        "[a]--b `c' ~^",
        "*",
        "é\n\n2",
    ]
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\noindent\input{table}\end{document}"
    )
    for columns in (), ("--columns", "chrf,bleu-difference"):
        cli("report", many_variants(tmp_path, names), *columns)
        subprocess.run(
            ["pdflatex", "-halt-on-error", "paper"],
            cwd=tmp_path,
            check=True,
            stdin=subprocess.DEVNULL,
        )
    table = (tmp_path / "table.tex").read_text()
    assert (
        r"Variant & chrF & $\Delta$ BLEU" in table
        and r"$\alpha$=1.5 &" in table
        and r"\toprule" in table
    )
    assert "The variants also differ in" in table
    assert "Did you mean 'bleu'" in cli("report", tmp_path, "--columns", "blue", status=1).stderr


def test_each_variant_shows_its_own_map_even_after_its_runs_are_deleted(
    shared, files, trained, tmp_path
):
    out, text = copy(studies.finished(shared, files), tmp_path), "My dog hides a red bag."
    spec = studies.spec(files, show=[text])
    jaxmt.study(spec, out, train=False)
    before = (out / "examples.json").read_text()
    (shown,) = json.loads(before)["maps"]
    assert [each["title"].split(", seed 1")[0] for each in shown["maps"]] == [
        "base",
        studies.AWKWARD,
    ]
    expected = jaxmt.inspect(trained(), text).views[0].map()
    assert shown["maps"][0]["rows"] == expected.rows and shown["maps"][0]["columns"] == [
        *text.split(),
        "</s>",
    ]
    np.testing.assert_allclose(shown["maps"][0]["weights"], expected.weights, atol=1e-3)

    for run in out.glob("runs/*/seed-?"):
        shutil.rmtree(run)
    jaxmt.study(spec, out, train=False)
    assert (out / "examples.json").read_text() == before
    jaxmt.study(studies.spec(files, show=["A cat."]), out, train=False)
    assert not list(out.glob("figures/alignments-*"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("α ± ß", r"$\alpha$ $\pm$ \ss{}"),
        ("e\N{COMBINING ACUTE ACCENT} ǎ ẹ", r"\'e \v{a} \d{e}"),
        ("Ж ą \x7f", r"{\tiny U+0416} {\tiny U+0105} {\tiny U+007F}"),
    ],
)
def test_latex_has_greek_and_accents_and_code_points_for_the_rest(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_every_character_compiles_without_a_package(tmp_path):
    """Pylatexenc also has macros that need a package, and a later release may add more."""
    characters = [chr(code) for code in (*range(0x3000), *range(0x1D400, 0x1D800))]
    escaped = [latex for latex in map(escape_latex, characters) if "U+" not in latex]
    body = "".join(
        rf"\setbox0\hbox{{{latex}x \textbf{{\boldmath {latex}}}}}" + "\n" for latex in escaped
    )
    (tmp_path / "all.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "ascii"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL
    )
