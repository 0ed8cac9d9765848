"""The layout of docs/architecture.md, and the public API's types."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxmt
from jaxmt.cli import app

SOURCE = Path(jaxmt.__file__).parent
LIBRARY = ["kernels", "models", "decoding", "training"]
LAYERS = [
    *("errors", "limits", "tokens", "part", "system", "config", "data"),
    *LIBRARY,
    *("assembly", "evaluation", "runs", "inference", "analysis", "interop", "lifecycle"),
    *("planning", "studies", "reports", "api", "cli", "__main__", "__init__"),
]
MIGRATION = "migration"
"""Each layer that reads a stored file calls its converter there, so it lies beside them all."""


def imports(layer):
    for path in [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, (prefix + name.name).split(".")) for name in node.names)


def test_imports_point_up_the_list():
    assert {path.stem for path in SOURCE.iterdir()} - {"py", "__pycache__", MIGRATION} == set(
        LAYERS
    )
    for place, layer in enumerate(LAYERS):
        for path, (package, *inner) in imports(layer):
            if package == "jaxmt":
                assert inner[0] in (*LAYERS[: place + 1], MIGRATION) if inner else layer == "cli", (
                    path
                )


@pytest.mark.parametrize("layer", LIBRARY)
def test_the_library_needs_no_config_registry_or_file(layer):
    for path, (package, *inner) in imports(layer):
        assert package != "inspect", path
        if package == "jaxmt" and inner[:2] != ["system", "parallel"]:
            assert inner[0] in (*LIBRARY, "errors", "tokens"), path


def test_only_the_migration_package_knows_of_earlier_formats():
    knowing = [
        path
        for path in SOURCE.rglob("*.py")
        if re.search(r"(?i)format[ _-][12]\b", path.read_text())
    ]
    assert knowing and {path.parent.name for path in knowing} == {MIGRATION}


@pytest.mark.parametrize(
    ("layer", "banned"),
    [
        ("data", {"jax", "flax"}),
        ("evaluation", {"jax", "flax"}),
        ("runs", {"flax"}),
        ("models", {"system", "os"}),
    ],
)
def test_layers_keep_to_their_libraries(layer, banned):
    assert not [path for path, names in imports(layer) if banned & set(names[:2])]


def test_every_command_is_a_function_under_api():
    for command in app.registered_commands:
        other_names = {"import": "import_model", "runs": "list_runs"}  # a keyword, and a package
        function = getattr(jaxmt, other_names.get(command.name, command.name))
        assert inspect.isfunction(function) and function.__module__.startswith("jaxmt.api.")


@pytest.mark.slow
def test_mypy_sees_through_import_jaxmt(tmp_path):
    code = "import jaxmt\nreveal_type(jaxmt.train('a', 'b'))\n"
    code += "jaxmt.translate('a', 'b', baem=1)\njaxmt.trian"
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert all(
        part in result.stdout
        for part in ("jaxmt.runs.run.Run", 'argument "baem"', 'attribute "trian"')
    )
