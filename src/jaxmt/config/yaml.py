"""Converts YAML text to plain values and back, within jaxmt's limits."""

import io
from collections.abc import Mapping
from pathlib import Path

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from jaxmt import limits
from jaxmt.config.section import Settings
from jaxmt.errors import JaxmtError

_TEXT_TAG = "tag:yaml.org,2002:str"
_NULL_TAG = "tag:yaml.org,2002:null"
_MERGE_TAG = "tag:yaml.org,2002:merge"
_TIMESTAMP_TAG = "tag:yaml.org,2002:timestamp"

_VALUE_ERRORS = (ValueError, LookupError, TypeError, AssertionError, OverflowError)
"""ruamel.yaml lets these through when it can't construct a value, as for `!!int x`."""


def read_yaml(path: Path, text_keys: tuple[str, ...] = ()) -> Settings:
    """Return the mapping that a YAML file holds.

    The values of the top-level keys in `text_keys` are read as text, whatever they look like.
    """
    try:
        with path.open("rb") as file:
            content = file.read(limits.YAML_BYTES + 1)
    except OSError as error:
        raise JaxmtError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    settings = parse_yaml(content, str(path), text_keys)
    if not isinstance(settings, dict):
        raise JaxmtError(f"{path} should hold `key: value` lines.")
    return settings


def parse_yaml(text: str | bytes, origin: str, text_keys: tuple[str, ...] = ()) -> object:
    """Return the value that YAML text stands for. Messages call the text `origin`."""
    if len(text) > limits.YAML_BYTES:
        raise JaxmtError(
            f"{origin} is over the limit of {limits.YAML_BYTES:,} bytes for settings. "
            "Is it the right file?"
        )
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        if root is None:
            return None
        _check_and_retag(root, origin)
        _retag_values(root, text_keys)
        return yaml.constructor.construct_document(root)
    except RecursionError:
        raise nesting_error(origin) from None
    except YAMLError as error:
        raise JaxmtError(_explain(error, origin)) from None
    except _VALUE_ERRORS as error:
        reason = str(error).partition(":")[0]
        raise JaxmtError(f"{origin} holds a value that cannot be read: {reason[:80]}.") from None


def dump_yaml(settings: Mapping[str, object]) -> str:
    """Return the settings as YAML text, with no line folded."""
    yaml = YAML(pure=True)
    yaml.width = 4096
    text = io.StringIO()
    yaml.dump(settings, text)
    return text.getvalue()


def nesting_error(origin: str) -> JaxmtError:
    """Return the error for settings that are nested too deep."""
    return JaxmtError(
        f"{origin} is nested more than {limits.NESTING} deep, which is the limit. Flatten it."
    )


def _explain(error: YAMLError, origin: str) -> str:
    """Return the message for a syntax error, with its line where that is known."""
    mark = getattr(error, "problem_mark", None)
    place = f"{origin}, line {mark.line + 1}" if mark else origin
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    if isinstance(error, DuplicateKeyError):
        without_values = problem.partition(" with value")[0]
        return f"{place}: {without_values}. Keep one of the two."
    return f"{place} is not valid UTF-8 YAML: {problem}."


def _check_and_retag(root: Node, origin: str) -> None:
    """Enforce the limits on depth and size, and make keys and dates text.

    It visits a node once for each alias of it, so it measures the document as expanded.
    """
    waiting = [(root, 0)]
    visited = 0
    while waiting:
        node, depth = waiting.pop()
        visited += 1
        if depth > limits.NESTING:
            raise nesting_error(origin)
        if visited > limits.YAML_VALUES:
            raise JaxmtError(
                f"{origin} expands to over {limits.YAML_VALUES:,} values, the limit. "
                "Use fewer aliases."
            )
        if isinstance(node, MappingNode):
            for key, value in node.value:
                _retag_key(key, origin)
                waiting.append((value, depth + 1))
        elif isinstance(node, SequenceNode):
            waiting += [(value, depth + 1) for value in node.value]
        elif str(node.tag) == _TIMESTAMP_TAG:
            # No setting is a date, though a file's name may look like one.
            node.tag = _TEXT_TAG


def _retag_key(key: Node, origin: str) -> None:
    """Make a key text, so that the name `1.10` doesn't become the number 1.1."""
    if not isinstance(key, ScalarNode):
        line = key.start_mark.line + 1
        raise JaxmtError(f"{origin}, line {line}, has a list or mapping as a key. Use a name.")
    if str(key.tag) != _MERGE_TAG:
        key.tag = _TEXT_TAG


def _retag_values(root: Node, text_keys: tuple[str, ...]) -> None:
    """Make the values of these top-level keys text, unless they are null."""
    if not isinstance(root, MappingNode):
        return
    for key, value in root.value:
        if key.value in text_keys and isinstance(value, ScalarNode) and str(value.tag) != _NULL_TAG:
            value.tag = _TEXT_TAG
