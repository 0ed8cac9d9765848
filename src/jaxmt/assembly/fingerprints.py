"""Fingerprints of what code computes: the operations that it traces to, without their names or places."""

import ast
import hashlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal
from pydantic import BaseModel

from jaxmt.assembly.models import build_model
from jaxmt.config import Config, registry
from jaxmt.data.tokenizing.base import Tokenizer
from jaxmt.models.base import Seq2Seq, init_params, param_shapes
from jaxmt.models.dropout import dropout_by_row
from jaxmt.part import Part
from jaxmt.system import storage

TRACING_LIBRARIES = "jax", "flax", "optax"
_PACKAGE = Path(__file__).parents[1]
_TRAINING = "step", "recipe", "losses", "optimizers", "schedules"
_COMPUTING = (
    "kernels/*.py",
    "models/*.py",
    "assembly/models.py",
    *(f"training/{name}.py" for name in _TRAINING),
)
_LABELS = {"name", "debug_info", "ctx_mesh"}


class Fingerprint(BaseModel, frozen=True):
    traced: str
    libraries: str
    """Other versions trace the same code to other operations. Across them, the sources have to stand in."""
    jaxmt_source: str
    own_source: str | None
    """Of the files behind a user's parts: empty if there are no such parts, and None if they have no file."""

    @classmethod
    def of_hash(cls, sha256: str) -> "Fingerprint":
        """Return the fingerprint of something whose hash no library's version changes."""
        return cls(traced=sha256, libraries="", jaxmt_source=sha256, own_source="")

    def differs(self, other: "Fingerprint") -> bool:
        if self.libraries == other.libraries:
            return self.traced != other.traced
        return self.own_source is None or (self.jaxmt_source, self.own_source) != (
            other.jaxmt_source,
            other.own_source,
        )

    @property
    def has_custom_code(self) -> bool:
        """Whether any part comes from a user's code."""
        return self.own_source != ""

    def differs_in_custom_code(self, other: "Fingerprint") -> bool:
        """As opposed to only in jaxmt's."""
        only_jaxmt = (
            self.jaxmt_source != other.jaxmt_source
            and self.own_source == other.own_source is not None
        )
        return self.own_source != "" and self.differs(other) and not only_jaxmt

    differs_in_own_code = differs_in_custom_code  # TRANSITIONAL


Fingerprints = dict[str, Fingerprint]


def first_changed(old: Fingerprints, new: Fingerprints) -> str | None:
    """Return the name of the first recorded fingerprint that differs now, or None if none does."""
    return next((name for name in new if name in old and old[name].differs(new[name])), None)


changed = first_changed  # TRANSITIONAL


def fingerprint(traced: Any, custom_parts: Iterable[Part]) -> Fingerprint:
    libraries = ", ".join(f"{name} {version(name)}" for name in TRACING_LIBRARIES)
    files = _own_files([part.make for part in custom_parts])
    own_source = None if files is None else _source_sha256(files) if files else ""
    return Fingerprint(
        traced=storage.json_sha256(traced),
        libraries=libraries,
        jaxmt_source=_jaxmt_source(),
        own_source=own_source,
    )


def model_fingerprint(config: Config, tokenizer: Tokenizer) -> Fingerprint:
    """Of all that decides what given weights translate."""
    parts = [
        *registry.custom_parts("model", config.model),
        *registry.custom_parts("tokenizer", config.tokenizer),
    ]
    return fingerprint(
        [_forward_sha256(build_model(config.model, tokenizer.size)), tokenizer.behaviour()], parts
    )


@lru_cache(64)
def _forward_sha256(model: Seq2Seq) -> str:
    """With a user's parts, also as it trains: opening a run under an edited loss or dropout says so too."""

    def in_training(variables: Any, *ids: np.ndarray) -> Any:
        key = jax.random.key(0)
        with dropout_by_row(key, jax.numpy.arange(len(ids[0]))):
            return model.apply(
                variables, *ids, rngs={"dropout": key, "noise": key}, mutable="losses"
            )

    passes = model.apply, *([in_training] if model.build else [])
    return "".join(
        traced_sha256(each, {"params": param_shapes(model)}, *example_ids()) for each in passes
    )


def initialisation_sha256(model: Seq2Seq) -> str:
    return traced_sha256(lambda: init_params(model, jax.random.key(0)))


def example_ids() -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((3, 7), np.int32), np.zeros((3, 5), np.int32)


def traced_sha256(function: Callable, *arguments: Any, **options: Any) -> str:
    """Through a new function, because JAX would answer for a known one from its cache."""
    digest = hashlib.sha256()
    for item in _describe(jax.make_jaxpr(lambda *values: function(*values), **options)(*arguments)):
        digest.update(item if isinstance(item, bytes) else f"{item};".encode())
    return digest.hexdigest()


def _describe(value: Any) -> Iterator[Any]:
    if isinstance(value, ClosedJaxpr) and value.jaxpr is not value:
        yield from _describe([value.jaxpr, *value.consts])
    elif isinstance(value, Jaxpr):
        yield from _describe_operations(value)
    elif isinstance(value, Mapping):
        for key in sorted(value.keys() - _LABELS):
            yield from _describe([key, value[key]])
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _describe(each)
    elif isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield from _describe(jax.random.key_data(value))
    elif hasattr(value, "__array__") and not isinstance(value, type):
        yield np.asarray(value).tobytes()
    elif not callable(value) and not hasattr(
        value, "call_wrapped"
    ):  # a derivative rule shows in the traced gradient
        yield re.sub(r" at 0x\w+", "", repr(value))


def _describe_operations(jaxpr: Jaxpr) -> Iterator[Any]:
    numbers: dict[Any, int] = {}

    def operands(variables: Iterable[Any]) -> Iterator[Any]:
        for each in variables:
            yield from (
                _describe(each.val)
                if isinstance(each, Literal)
                else [numbers.setdefault(each, len(numbers))]
            )
            yield each.aval.str_short()

    yield from _describe(list(getattr(jaxpr, "consts", ())))
    yield from operands([*jaxpr.constvars, *jaxpr.invars])
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        yield from _describe(equation.params)
        yield from operands([*equation.invars, *equation.outvars])
    yield from operands(jaxpr.outvars)


@cache
def _jaxmt_source() -> str:
    return _source_sha256(path for pattern in _COMPUTING for path in _PACKAGE.glob(pattern))


def package_sha256(patterns: tuple[str, ...]) -> str:
    """Hash the code of jaxmt's own files that match these patterns, alike under every version of Python."""
    paths = sorted(path for pattern in patterns for path in _PACKAGE.glob(pattern))
    trees = [_WithoutDocstrings().visit(ast.parse(path.read_bytes())) for path in paths]
    return storage.json_sha256(_plain_tree(trees))


def _plain_tree(node: object) -> object:
    """Return a syntax tree as lists. Empty fields and strings are left out, since Pythons differ in those."""
    if isinstance(node, list):
        return [
            _plain_tree(each)
            for each in node
            if not (isinstance(each, ast.Constant) and each.value == "")
        ]
    if isinstance(node, ast.AST):
        fields = [
            [name, _plain_tree(value)] for name, value in ast.iter_fields(node) if value != []
        ]
        return [type(node).__name__, fields]
    return ascii(node)


def _source_sha256(files: Iterable[Path]) -> str:
    """Of the code alone: comments, docstrings, layout and the files' names don't count."""
    trees = (_WithoutDocstrings().visit(ast.parse(path.read_bytes())) for path in files)
    return storage.json_sha256(sorted(map(ast.unparse, trees)))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _own_files(parts: list[Any]) -> set[Path] | None:
    """The parts' files, and those that these import from outside the installed libraries."""
    installed = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")] + [
        _PACKAGE
    ]

    def source_of(value: Any) -> tuple[Any, Path | None]:
        module = (
            value if inspect.ismodule(value) else sys.modules.get(getattr(value, "__module__", ""))
        )
        path = Path(getattr(module, "__file__", None) or "")
        return module, path if path.suffix == ".py" and path.is_file() else None

    waiting, files = list(map(source_of, parts)), set[Path]()
    while waiting:
        module, path = waiting.pop()
        if path is None:
            return None
        if path not in files:
            files.add(path)
            values = (
                x
                for x in vars(module).values()
                if inspect.ismodule(x) or inspect.isclass(x) or inspect.isfunction(x)
            )
            waiting += [
                (m, p)
                for m, p in map(source_of, values)
                if p and not any(map(p.is_relative_to, installed))
            ]
    return files
