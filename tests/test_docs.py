"""The docs stay true."""

import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from support import reference
from support.project import CONFIG, MODELS, cli, lines_of, write_lines

import jaxmt
from experiments.tables import pages
from experiments.tables.registry import TABLES
from jaxmt import limits
from jaxmt.cli import app

ROOT = Path(__file__).parents[1]
PAGES = pages.PAGES


def test_the_config_reference_is_the_schemas():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run make docs"
    for section in reference.SECTIONS.values():
        undocumented = {key for key, field in section.model_fields.items() if not field.description}
        assert undocumented <= {"kind", *jaxmt.Config.model_fields}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_of_results_are_those_of_the_result_files(page):
    text = page.read_text("utf-8")
    assert pages.with_current_tables(text) == text, "run make docs"
    unmarked = pages.MARKED_TABLE.sub("", text)
    figure_in_a_cell = r"^\|.*\| \**[+−]?[\d,]+\.\d+( ± [\d.]+| GB| ms|%)?\** \|.*"
    assert not re.search(figure_in_a_cell, unmarked, re.MULTILINE), "see experiments/tables"


def test_each_table_of_results_stands_once():
    texts = [page.read_text("utf-8") for page in PAGES]
    names = [match[1] for text in texts for match in pages.MARKED_TABLE.finditer(text)]
    assert sorted(names) == sorted(TABLES)


def test_an_edited_figure_is_written_again():
    page = "Above.\n\n<!-- table: large_corpora -->\n| Pairs |\n|--:|\n| 7 |\n\nBelow.\n"
    written = pages.with_current_tables(page)
    assert "| 7 |" not in written and "\n| 450,000 | " in written
    assert written.startswith("Above.\n\n<!--") and written.endswith(" GB |\n\nBelow.\n")


def test_the_limits_page_has_every_limit():
    page = (ROOT / "docs/limits.md").read_text("utf-8")
    rows = [row for row in page.splitlines() if row.startswith("|")]
    for key, limit in limits.SETTINGS.items():
        assert any(f"{key.split('.')[1]}`" in row and f"| {limit:,} |" in row for row in rows), key
    numbers = [
        value
        for value in (*vars(limits).values(), *limits.TOKENS.values())
        if isinstance(value, int)
    ]
    assert len(numbers) > 9 and all(f"{number:,}" in page for number in numbers)


@pytest.mark.parametrize("name", [command.name for command in app.registered_commands])
def test_help_has_an_example_that_parses_and_no_python_types(name):
    text = cli(name, "--help").stdout
    assert not re.search(r"<\w[^>]*>|\b(None|True|False|str|bool)\b", text)
    _, _, *arguments = shlex.split(re.search(rf"Example:\n +(jaxmt {name} .*)", text)[1])
    assert any(
        typer.main.get_command(app).commands[name].make_context(name, arguments).params.values()
    )


def test_the_librarys_page_runs_as_written():
    page = (ROOT / "docs/library.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})


def run_line(words, monkeypatch):
    if words[0] in ("make", "source"):  # how this test itself was installed and started
        return
    if words[0] == "echo":
        _, text, _, *words = words
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{text}\n".encode())))
    if words[1] == "init":  # the README and the tutorial each write it
        Path("mine.yaml").unlink(missing_ok=True)
    assert words[0] == "jaxmt" and not app(words[1:], standalone_mode=False), words
    if words[1] == "init":
        data = Path("mine.yaml").read_text().partition("tokenizer:")[0]
        Path("mine.yaml").write_text(data + Path("demo").read_text()[CONFIG.index("tokenizer:") :])


@pytest.mark.slow
def test_the_examples_run_at_a_tiny_size(files, tmp_path, monkeypatch, custom_parts):
    """They run in the order of reading, with tiny files in place of the shipped configs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    for path in [*files.glob("*.en"), *files.glob("*.fr")]:
        for name in path.name, path.name.replace("valid", "val"):
            write_lines(tmp_path / name, lines_of(path))
    write_lines(tmp_path / "gold.links", ["0-0" for _ in lines_of(files / "valid.en")])
    for name in "demo", "multi30k-en-fr-transformer":
        (tmp_path / name).write_text(f"{CONFIG}model: {MODELS['transformer']}")
    first = [ROOT / f"docs/{name}.md" for name in ("training", "translating")]
    for page in *first, *(page for page in PAGES if page not in first and page.stem != "library"):
        names = {}
        for language, text in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            text = (
                text.replace("1000", "40")
                .replace("[1, 2, 3]", "[1]")
                .replace("  one head: {model.heads: 1}\n", "")
            )
            text = text.replace("[1e-3, 2e-3, 4e-3]", "[2e-3, 4e-3]")
            if language == "python":
                exec(text, names)
            elif language == "yaml" and text.startswith("# "):
                (tmp_path / text.split()[1]).write_text(text)
            elif language == "yaml":
                (tmp_path / "example.yaml").write_text(text)
                assert jaxmt.load_config("example.yaml").data.train
            for line in text.splitlines() if language == "sh" else ():
                run_line(shlex.split(line, comments=True), monkeypatch)


def test_the_wheel_carries_its_configs_studies_and_templates(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", *tmp_path.glob("*.whl"), tmp_path], check=True
    )
    code = "import jaxmt.studies.spec as s; print(s.__file__, s.load_study('demo').baseline)"
    assert subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, text=True
    ).startswith(str(tmp_path))
    assert all(
        (tmp_path / f"jaxmt/reports/templates/{name}").exists()
        for name in ("report.html", "viewer.js")
    )
    assert {path.suffix for path in (tmp_path / "jaxmt/shipped").rglob("*") if path.is_file()} == {
        ".yaml"
    }
