"""YAML text to plain values and back, within jaxmt's limits."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from jaxmt import limits
from jaxmt.errors import JaxmtError

Settings = dict[str, Any]

_TAG = "tag:yaml.org,2002:"


def read_yaml(path: Path, as_typed: tuple[str, ...] = ()) -> Settings:
    """The values of the top-level keys `as_typed` are text, whatever they look like."""
    try:
        with path.open("rb") as file:
            settings = parse_yaml(file.read(limits.YAML_BYTES + 1), str(path), as_typed)
    except OSError as error:
        raise JaxmtError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if not isinstance(settings, dict):
        raise JaxmtError(f"{path} should hold `key: value` lines.")
    return settings


def parse_yaml(text: str | bytes, origin: str, as_typed: tuple[str, ...] = ()) -> Any:
    if len(text) > limits.YAML_BYTES:
        raise JaxmtError(
            f"{origin} is over the limit of {limits.YAML_BYTES:,} bytes for settings. Is it the right file?"
        )
    yaml = YAML(typ="safe", pure=True)
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _prepare(root, origin)
        for key, value in root.value if isinstance(root, MappingNode) else ():
            if key.value in as_typed and str(value.tag) != f"{_TAG}null":
                _as_text(value)
        return yaml.constructor.construct_document(root)
    except RecursionError:
        raise too_deep(origin) from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{origin}, line {mark.line + 1}" if mark else origin
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        if isinstance(error, DuplicateKeyError):
            raise JaxmtError(
                f"{place}: {problem.split(' with value')[0]}. Keep one of the two."
            ) from None
        raise JaxmtError(f"{place} is not valid UTF-8 YAML: {problem}.") from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AssertionError,
        OverflowError,
    ) as error:  # ruamel lets these through
        raise JaxmtError(
            f"{origin} holds a value that cannot be read: {str(error).split(':')[0][:80]}."
        ) from None


def too_deep(origin: str) -> JaxmtError:
    return JaxmtError(
        f"{origin} is nested more than {limits.NESTING} deep, which is the limit. Flatten it."
    )


def _prepare(root: Node, origin: str) -> None:
    """Walks the document as its aliases will expand it. Keys stay as typed: `1.10` is a name, not 1.1."""
    waiting, seen = [(root, 0)], 0
    while waiting:
        (node, depth), seen = waiting.pop(), seen + 1
        if depth > limits.NESTING:
            raise too_deep(origin)
        if seen > limits.YAML_VALUES:
            raise JaxmtError(
                f"{origin} expands to over {limits.YAML_VALUES:,} values, the limit. Use fewer aliases."
            )
        if isinstance(node, MappingNode):
            for key, value in node.value:
                if not isinstance(key, ScalarNode):
                    raise JaxmtError(
                        f"{origin}, line {key.start_mark.line + 1}, has a list or mapping as a key."
                    )
                if str(key.tag) != f"{_TAG}merge":
                    _as_text(key)
                waiting.append((value, depth + 1))
        elif isinstance(node, SequenceNode):
            waiting += [(value, depth + 1) for value in node.value]
        elif (
            str(node.tag) == f"{_TAG}timestamp"
        ):  # no setting is a date, though a file's name may look like one
            _as_text(node)


def _as_text(node: Node) -> None:
    if isinstance(node, ScalarNode):
        node.tag = f"{_TAG}str"


def dump_yaml(settings: Settings) -> str:
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.width = 4096
    yaml.dump(settings, text)
    return text.getvalue()
