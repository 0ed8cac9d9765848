"""Hashes source code. Comments, docstrings, layout and the files' names don't count."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from pydantic import JsonValue

from jaxmt.system import hashing

_PACKAGE = Path(__file__).parents[1]


def package_files(patterns: Iterable[str]) -> list[Path]:
    """Return jaxmt's source files that match these glob patterns, in order."""
    files: list[Path] = []
    for pattern in patterns:
        files += _PACKAGE.glob(pattern)
    return sorted(files)


def package_sha256(patterns: Iterable[str]) -> str:
    """Hash jaxmt's files that match these patterns, alike under every version of Python."""
    trees = [_parse_code(path) for path in package_files(patterns)]
    return hashing.json_sha256(_as_lists(trees))


def source_sha256(files: Iterable[Path]) -> str:
    """Hash the code of any Python files, in whatever order they are given."""
    sources = [ast.unparse(_parse_code(path)) for path in files]
    return hashing.json_sha256(sorted(sources))


def custom_source_sha256(definitions: Iterable[object]) -> str | None:
    """Hash the files that define a user's classes or functions, and the user's files they import.

    The result is empty if there are no definitions, and None if one of them has no file.
    """
    files: set[Path] = set()
    waiting = [_module_of(definition) for definition in definitions]
    while waiting:
        module = waiting.pop()
        path = _source_file(module)
        if module is None or path is None:
            return None
        if path not in files:
            files.add(path)
            waiting += _user_imports(module)
    return source_sha256(files) if files else ""


def _user_imports(module: ModuleType) -> list[ModuleType]:
    """Return the modules that this one uses, apart from jaxmt and the installed libraries."""
    installed = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    installed.append(_PACKAGE)
    imports = []
    for value in vars(module).values():
        if not (inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value)):
            continue
        imported = _module_of(value)
        path = _source_file(imported)
        if imported is None or path is None:
            continue
        if not any(path.is_relative_to(folder) for folder in installed):
            imports.append(imported)
    return imports


def _module_of(value: object) -> ModuleType | None:
    """Return the module that defines a value, or the value itself if it is a module."""
    if inspect.ismodule(value):
        return value
    return sys.modules.get(getattr(value, "__module__", ""))


def _source_file(module: ModuleType | None) -> Path | None:
    """Return a module's .py file, or None if it has none, as in a notebook."""
    path = Path(getattr(module, "__file__", None) or "")
    return path if path.suffix == ".py" and path.is_file() else None


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _parse_code(path: Path) -> ast.AST:
    """Return a file's syntax tree without its docstrings."""
    return _DocstringRemover().visit(ast.parse(path.read_bytes()))


def _as_lists(node: object) -> JsonValue:
    """Return a syntax tree as nested lists.

    Empty fields and empty strings are left out, because versions of Python differ in those.
    """
    if isinstance(node, list):
        return [_as_lists(item) for item in node if not _is_empty_string(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields: list[JsonValue] = []
    for name, value in ast.iter_fields(node):
        if value != []:
            fields.append([name, _as_lists(value)])
    return [type(node).__name__, fields]


def _is_empty_string(node: object) -> bool:
    return isinstance(node, ast.Constant) and node.value == ""
