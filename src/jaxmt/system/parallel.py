"""Data parallelism: the one file that knows about pmap and the devices of all hosts."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxmt.errors import JaxmtError

AXIS = "devices"
Tree = TypeVar("Tree")


def all_sum(tree: Tree) -> Tree:
    """Inside a mapped function: the sum over all devices."""
    return lax.psum(tree, AXIS)


def all_max(tree: Tree) -> Tree:
    return lax.pmax(tree, AXIS)


def map_update(step: Callable) -> Callable:
    """Maps `step(state, share) -> (state, result)`. The state is the same everywhere and updated in place."""
    return jax.pmap(step, AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0)


def map_rows(function: Callable) -> Callable:
    """Maps `function(params, rows) -> rows` over the shares of a batch."""
    return jax.pmap(function, AXIS, in_axes=(None, 0))


def lower_for(
    devices: Sequence[Any], function: Callable, whole: Any, shares: Any, updates: bool
) -> Any:
    """The program that `map_update` or `map_rows` builds, from shapes alone and for devices that need not exist."""
    mesh, specs = Mesh(np.array(devices), (AXIS,)), (PartitionSpec(), PartitionSpec(AXIS))

    def on_one(whole: Any, share: Any) -> Any:
        return function(whole, jax.tree.map(lambda x: x[0], share))

    mapped = jax.shard_map(
        on_one, mesh=mesh, in_specs=specs, out_specs=specs[not updates], check_vma=False
    )
    shardings = tuple(NamedSharding(mesh, spec) for spec in specs)
    return jax.jit(mapped, in_shardings=shardings, donate_argnums=(0,) * updates).lower(
        whole, shares
    )


def _put(tree: Tree, *axes: str) -> Tree:
    # This very mesh is the one that pmap builds; with any other, it compiles twice.
    sharding = NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec(*axes))
    return jax.device_put(tree, sharding)


def replicate(tree: Tree) -> Tree:
    """A copy on each of this host's devices."""
    return _put(tree)


def shard(tree: Tree) -> Tree:
    """One slice of the first axis on each of this host's devices."""
    return _put(tree, AXIS)


def local_rows(rows: int, microbatches: int = 1) -> np.ndarray:
    """The numbers of the rows that this host works on, as [device, microbatch, row].

    Numbers from `rows` up are padding, there to give every device the same shape.
    """
    each = math.ceil(rows / (jax.device_count() * microbatches))
    numbers = np.arange(jax.device_count() * microbatches * each, dtype=np.int32)
    return numbers.reshape(jax.process_count(), jax.local_device_count(), microbatches, each)[
        jax.process_index()
    ]


def gather_rows(tree: Tree) -> Tree:
    """The results of `map_rows` from all hosts, as NumPy arrays in the order of the batch."""
    tree = jax.tree.map(lambda shares: np.asarray(shares).reshape(-1, *shares.shape[2:]), tree)
    return multihost_utils.process_allgather(tree, tiled=True) if jax.process_count() > 1 else tree


def is_main_host() -> bool:
    return jax.process_index() == 0


def from_each_host(value: Any) -> list[Any]:
    """Exchanges a small JSON value. Every host has to call it."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    texts = multihost_utils.process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    return [json.loads(text.tobytes()) for text in texts]


def on_every_host(action: Callable[[], Tree]) -> Tree:
    """Runs `action` and waits for the other hosts. If it fails on one, all stop with its message."""
    try:
        result = action()
    except (JaxmtError, OSError) as error:
        from_each_host(str(error))
        raise
    for host, message in enumerate(from_each_host(None)):
        if message is not None:
            raise JaxmtError(f"Host {host} stopped: {message}")
    return result


def on_main_host(action: Callable[[], Tree]) -> Tree | None:
    return on_every_host(lambda: action() if is_main_host() else None)
