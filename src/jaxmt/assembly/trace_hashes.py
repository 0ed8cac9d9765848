"""Hashes the operations that a function traces to, without their names or places in the source."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var

_LABELS = {"name", "debug_info", "ctx_mesh"}
"""These parameters of an operation don't change what it computes."""

_Token = bytes | str


def traced_sha256(
    function: Callable[..., object],
    *arguments: object,
    axis_env: Sequence[tuple[str, int]] | None = None,
) -> str:
    """Return the hash of the operations that a function traces to on these arguments.

    `axis_env` gives the name and size of each mapped axis that the function uses.
    """

    # JAX would answer for a function that it knows from its cache, so it gets a new one.
    def uncached(*values: object) -> object:
        return function(*values)

    jaxpr = jax.make_jaxpr(uncached, axis_env=axis_env)(*arguments)
    digest = hashlib.sha256()
    for token in _describe(jaxpr):
        digest.update(token if isinstance(token, bytes) else f"{token};".encode())
    return digest.hexdigest()


def _describe(value: object) -> Iterator[_Token]:
    """Yield the tokens that stand for a jaxpr, or for any parameter of one of its operations."""
    # In some versions of JAX, a Jaxpr is its own ClosedJaxpr.
    if isinstance(value, ClosedJaxpr) and value.jaxpr is not value:
        yield from _describe([value.jaxpr, *value.consts])
    elif isinstance(value, Jaxpr):
        yield from _describe_operations(value)
    elif isinstance(value, Mapping):
        for key in sorted(value.keys() - _LABELS):
            yield from _describe([key, value[key]])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _describe(item)
    else:
        yield from _describe_leaf(value)


def _describe_leaf(value: object) -> Iterator[_Token]:
    """Yield an array's bytes, or another value's text without memory addresses."""
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    # A function here is a derivative rule, which shows in the traced gradient.
    is_function = callable(value) or hasattr(value, "call_wrapped")
    if hasattr(value, "__array__") and not isinstance(value, type):
        yield np.asarray(value).tobytes()
    elif not is_function:
        yield re.sub(r" at 0x\w+", "", repr(value))


def _describe_operations(jaxpr: Jaxpr) -> Iterator[_Token]:
    """Yield a jaxpr's inputs, operations and outputs. Variables are numbered as they appear."""
    numbers: dict[Var, int] = {}

    def describe_operands(operands: Iterable[Var | Literal]) -> Iterator[_Token]:
        for operand in operands:
            if isinstance(operand, Literal):
                yield from _describe(operand.val)
            else:
                number = numbers.setdefault(operand, len(numbers))
                yield str(number)
            yield operand.aval.str_short()

    yield from _describe(list(getattr(jaxpr, "consts", ())))
    yield from describe_operands([*jaxpr.constvars, *jaxpr.invars])
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        yield from _describe(equation.params)
        yield from describe_operands([*equation.invars, *equation.outvars])
    yield from describe_operands(jaxpr.outvars)
