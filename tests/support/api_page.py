"""Writes docs/api.md from the docstrings and signatures of the public API: make docs.

Signatures are read from the source text, so the page is the same under every version of Python and
of the libraries.
"""

import ast
import inspect
import re
import sys
import textwrap
from functools import cache
from itertools import filterfalse, zip_longest
from pathlib import Path
from typing import NamedTuple

import docstring_parser

import jaxmt

PAGE = Path(__file__).parents[2] / "docs/api.md"
HEAD = """\
# Python API

<!-- This page is written from the source by `make docs`. -->

Each command is a function of `jaxmt`. `jaxmt.models`, `jaxmt.decoding` and `jaxmt.training` also
work without a run, a config or a tokenizer."""


class Entry(NamedTuple):
    """One function, class or type alias, with all the names that a module exports it by."""

    names: list[str]
    value: object


def modules():
    return [jaxmt, jaxmt.models, jaxmt.decoding, jaxmt.training]


def exports(module):
    entries = {}
    for name in sorted(getattr(module, "__all__", ())):
        value = getattr(module, name)
        if not inspect.ismodule(value):
            # The `register_*` functions are one method, bound to each registry.
            value = value.__func__ if inspect.ismethod(value) else value
            entries.setdefault(id(value), Entry([], value)).names.append(name)
    return list(entries.values())


@cache
def source_of(value):
    """Return the syntax tree of one of jaxmt's functions or classes, or None for anything else."""
    value = inspect.unwrap(value)
    is_definition = inspect.isfunction(value) or inspect.isclass(value)
    if not (is_definition and value.__module__.startswith("jaxmt.")):
        return None
    scope = ast.parse(inspect.getsource(sys.modules[value.__module__]))
    for name in value.__qualname__.split("."):
        # The last one of a name, because overloads come before the implementation.
        scope = [node for node in scope.body if getattr(node, "name", None) == name][-1]
    return scope


def docstring_of(node):
    return docstring_parser.parse(ast.get_docstring(node) or "", docstring_parser.Style.GOOGLE)


def class_body(cls):
    """Return a class's statements, after those of its base classes that are not exported."""
    node = source_of(cls)
    scope = vars(sys.modules[cls.__module__])
    body = []
    # By the source, because a TypedDict doesn't keep its bases under Python 3.11.
    for base in [scope.get(ast.unparse(each)) for each in node.bases]:
        if source_of(base) and not is_exported(base):
            body += class_body(base)
    return body + (node.body[1:] if ast.get_docstring(node) else node.body)


def is_exported(value):
    return any(entry.value is value for module in modules() for entry in exports(module))


def methods(cls):
    """Return a class's methods and properties by name."""
    return {node.name: node for node in class_body(cls) if isinstance(node, ast.FunctionDef)}


def public_methods(cls):
    """Return a class's public methods, except those that an exported base class documents."""
    left_out = {"setup"}  # Flax calls it, and users don't
    for base in filter(is_exported, cls.__mro__[1:]):
        left_out |= methods(base).keys()
    public = [node for node in methods(cls).values() if not node.name.startswith("_")]
    return [node for node in public if node.name not in left_out]


def is_property(function):
    return any(ast.unparse(each).endswith("property") for each in function.decorator_list)


def parameter_names(function):
    arguments = function.args
    listed = [*arguments.posonlyargs, *arguments.args, arguments.vararg]
    listed += [*arguments.kwonlyargs, arguments.kwarg]
    return [each.arg for each in listed if each and each.arg not in ("self", "cls")]


def returns_something(function):
    return function.returns is None or ast.unparse(function.returns) not in ("None", "NoReturn")


def signature(name, function):
    parameters = ast.unparse(function.args)
    parameters = re.sub(r"(: [^=]*)=", r"\1 = ", parameters)
    for receiver in "self", "cls":
        if parameters.partition(",")[0] == receiver:
            parameters = parameters.partition(", ")[2].removeprefix("/, ")
    if function.name == "__init__" or function.returns is None:
        return f"`{name}({parameters})`"
    return f"`{name}({parameters}) -> {ast.unparse(function.returns)}`"


def one_line(text):
    return " ".join((text or "").split())


def description(docstring):
    """Return the summary and what follows it. Each paragraph but an indented one is one line."""
    text = f"{docstring.short_description or ''}\n\n{docstring.long_description or ''}"
    paragraphs = []
    for paragraph in text.strip().split("\n\n"):
        if paragraph.startswith("    "):
            paragraphs.append(f"```\n{textwrap.dedent(paragraph)}\n```")
        elif paragraphs and not paragraphs[-1].startswith("```"):
            paragraphs[-1] += " " + one_line(paragraph)
        else:
            paragraphs.append(one_line(paragraph))
    return "\n\n".join(paragraphs)


def section_lines(docstring):
    """Return Args, Returns and Raises as the items of one list."""
    lines = [
        f"- `{each.arg_name}`: {one_line(each.description)}"
        for each in docstring.params
        if each.args[0] == "param"
    ]
    for each in docstring.many_returns:
        label = "Yields" if each.is_generator else "Returns"
        # The parser takes whatever stands before a colon for a type.
        text = ": ".join(filter(None, [each.type_name, each.description]))
        lines.append(f"- **{label}:** {one_line(text)}")
    for each in docstring.raises:
        lines.append(f"- **Raises** `{each.type_name}`: {one_line(each.description)}")
    return lines


def attribute_lines(cls):
    """Return a class's fields, attributes and properties as the items of one list."""
    docstring = docstring_of(source_of(cls))
    notes = {
        each.arg_name: each.description for each in docstring.params if each.args[0] == "attribute"
    }
    declared = {}
    body = class_body(cls)
    for node, following in zip_longest(body, body[1:]):
        if isinstance(node, ast.AnnAssign):
            declared[node.target.id] = ast.unparse(node)
            if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
                notes[node.target.id] = following.value.value
    for method in filter(is_property, public_methods(cls)):
        declared[method.name] = f"{method.name}: {ast.unparse(method.returns)}"
        notes[method.name] = description(docstring_of(method))

    names = [name for name in declared | notes if not name.startswith("_")]
    plain = [f"`{declared[name]}`" for name in names if not notes.get(name)]
    lines = ["- " + ", ".join(plain)] if plain else []
    for name in filter(notes.get, names):
        lines.append(f"- `{declared.get(name, name)}`: {one_line(notes[name])}")
    return lines


def function_blocks(name, function):
    docstring = docstring_of(function)
    summary = f"{signature(name, function)}<br>\n{description(docstring)}".removesuffix("<br>\n")
    return [summary, "\n".join(section_lines(docstring))]


def class_blocks(name, cls):
    docstring = docstring_of(source_of(cls))
    special = methods(cls)
    blocks = [signature(name, special["__init__"])] if "__init__" in special else []
    blocks.append(description(docstring))
    for base in filter(is_exported, cls.__mro__[1:]):
        blocks[-1] += f" It has the methods of `{base.__name__}`."
    blocks.append("\n".join(section_lines(docstring) + attribute_lines(cls)))
    if "__call__" in special:
        blocks += function_blocks(f"{name}.__call__", special["__call__"])
    for method in public_methods(cls):
        if not is_property(method):
            blocks += function_blocks(f"{name}.{method.name}", method)
    return blocks


def entry_blocks(entry):
    name = entry.names[0]
    source = source_of(entry.value)
    if source is None:
        return [f"### {name}", alias_line(name)]
    if isinstance(source, ast.ClassDef):
        return [f"### {name}", *class_blocks(name, entry.value)]
    if len(entry.names) == 1:
        return [f"### {name}", *function_blocks(name, source)]
    listed = ", ".join(f"`{each}`" for each in entry.names)
    shared = f"{source.name}_*"
    return [f"### {shared}", f"{listed}.", *function_blocks(shared, source)]


def alias_line(name):
    """Return the assignment that defines a type alias or a constant, with its docstring."""
    for path in sorted(Path(jaxmt.__file__).parent.rglob("*.py")):
        body = ast.parse(path.read_bytes()).body
        for node, following in zip_longest(body, body[1:]):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                has_note = isinstance(following, ast.Expr)
                note = f": {one_line(following.value.value)}" if has_note else ""
                return f"`{ast.unparse(node)}`{note}"
    raise LookupError(f"{name} is exported, and no module of jaxmt defines it.")


def result_types():
    """Return the unexported classes that the functions and methods of `jaxmt` return."""
    found = {}
    for entry in exports(jaxmt):
        is_class = inspect.isclass(entry.value)
        functions = public_methods(entry.value) if is_class else [source_of(entry.value)]
        scope = vars(sys.modules[entry.value.__module__])
        for function in filterfalse(is_property, functions):
            names = [node.id for node in ast.walk(function.returns) if isinstance(node, ast.Name)]
            found |= {name: scope[name] for name in names if inspect.isclass(scope.get(name))}
    return [
        Entry([name], cls)
        for name, cls in sorted(found.items())
        if source_of(cls) and not is_exported(cls)
    ]


def page():
    sections = {f"`{module.__name__}`": exports(module) for module in modules()}
    sections["Result types"] = result_types()
    blocks = [HEAD]
    for title, entries in sections.items():
        blocks.append(f"## {title}")
        for entry in entries:
            blocks += entry_blocks(entry)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
