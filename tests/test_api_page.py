"""docs/api.md is up to date, and everything public says what it takes and returns."""

import ast
import inspect

import pytest
from support import api_page


def gaps(function, documented_by=None):
    """List what a function's docstring lacks. A constructor is documented by its class."""
    docstring = api_page.docstring_of(documented_by or function)
    found = [] if docstring.short_description else ["a summary"]
    if api_page.is_property(function):
        return found
    described = {each.arg_name.lstrip("*") for each in docstring.params if each.description}
    parameters = api_page.parameter_names(function)
    found += [f"Args for {name}" for name in parameters if name not in described]
    if api_page.returns_something(function) and not docstring.many_returns:
        found.append("Returns")
    return found


def gaps_by_name(entry):
    name = entry.names[0]
    source = api_page.source_of(entry.value)
    if not inspect.isclass(entry.value):
        return {name: gaps(source)} if source else {}
    methods = api_page.public_methods(entry.value)
    found = {f"{name}.{method.name}": gaps(method) for method in methods}
    constructor = api_page.methods(entry.value).get("__init__")
    if constructor:
        found[name] = gaps(constructor, documented_by=source)
    return found


def test_the_page_is_up_to_date():
    assert api_page.PAGE.read_text("utf-8") == api_page.page(), "run make docs"


@pytest.mark.parametrize("module", api_page.modules(), ids=lambda module: module.__name__)
def test_everything_public_has_args_and_returns(module):
    assert api_page.exports(module), "list its public names in __all__"
    lacking = []
    for entry in api_page.exports(module):
        for name, found in gaps_by_name(entry).items():
            if found:
                lacking.append(f"{name} lacks {', '.join(found)}")
    assert not lacking, "\n".join(lacking)


@pytest.mark.parametrize(
    ("result", "sections", "expected"),
    [
        ("int", "", ["Args for size", "Args for options", "Returns"]),
        ("None", "Args:\n        size: A size.", ["Args for options"]),
        ("int", "Args:\n        size: A size.\n        **options: More.", ["Returns"]),
        ("int", "Returns:\n        A number.", ["Args for size", "Args for options"]),
    ],
)
def test_a_gap_is_found(result, sections, expected):
    code = f'def make(size, **options) -> {result}:\n    """Make one.\n\n    {sections}\n    """'
    assert gaps(ast.parse(code).body[0]) == expected
