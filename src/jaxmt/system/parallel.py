"""Data parallelism: the one file that knows about pmap and the devices of all hosts."""

import json
import math
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import jax
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Wrapped
from jaxtyping import PyTree

from jaxmt.errors import JaxmtError

AXIS = "devices"
Tree = TypeVar("Tree")
Value = TypeVar("Value")


def all_sum(tree: Tree) -> Tree:
    """Sum each array over all devices. Call it inside a mapped function."""
    return lax.psum(tree, AXIS)


def all_max(tree: Tree) -> Tree:
    """Take each array's maximum over all devices. Call it inside a mapped function."""
    return lax.pmax(tree, AXIS)


def map_update(step: Callable) -> Callable:
    """Map `step(state, share) -> (state, result)` over the devices.

    The state is the same on every device, and is updated in place.
    """
    return jax.pmap(step, AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0)


def map_rows(function: Callable) -> Callable:
    """Map `function(params, rows) -> rows` over the devices' shares of a batch."""
    return jax.pmap(function, AXIS, in_axes=(None, 0))


def map_rows_in_less_memory(function: Callable) -> Callable:
    """Map a function as `map_rows` does, with its operations ordered to keep few arrays alive.

    A CPU's usual order is the one that lets most operations run at once. It undoes `nn.remat`.
    """
    mapped = cast(Wrapped, map_rows(function))
    options: dict[str, str | bool] = {
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
    }
    programs: dict[tuple, Callable] = {}

    def call(params: PyTree, rows: PyTree) -> PyTree:
        shapes = tuple(x.shape for x in jax.tree.leaves(rows))
        if shapes not in programs:
            programs[shapes] = mapped.lower(params, rows).compile(options)
        return programs[shapes](params, rows)

    return call


def lower_for(
    devices: Sequence[jax.Device], function: Callable, whole: PyTree, shares: PyTree, updates: bool
) -> jax.stages.Lowered:
    """Lower the program that `map_update` or `map_rows` would build, from shapes alone.

    Args:
        devices: The devices to lower for, which need not exist.
        function: The function that each device runs.
        whole: The shapes of its first argument, which every device holds whole.
        shares: The shapes of its second argument, whose first axis is the device.
        updates: Whether to build the program of `map_update`, and not that of `map_rows`.
    """

    def on_one(whole: PyTree, share: PyTree) -> PyTree:
        # Unlike pmap, shard_map keeps the device axis, with size 1.
        return function(whole, jax.tree.map(lambda x: x[0], share))

    mesh = Mesh(np.array(devices), (AXIS,))
    replicated = PartitionSpec()
    sharded = PartitionSpec(AXIS)
    mapped = jax.shard_map(
        on_one,
        mesh=mesh,
        in_specs=(replicated, sharded),
        out_specs=replicated if updates else sharded,
        check_vma=False,
    )
    jitted = jax.jit(
        mapped,
        in_shardings=(NamedSharding(mesh, replicated), NamedSharding(mesh, sharded)),
        donate_argnums=(0,) if updates else (),
    )
    return jitted.lower(whole, shares)


def replicate(tree: Tree) -> Tree:
    """Put a copy of each array on each of this host's devices."""
    return _put_on_local_devices(tree, PartitionSpec())


def shard(tree: Tree) -> Tree:
    """Put one slice of each array's first axis on each of this host's devices."""
    return _put_on_local_devices(tree, PartitionSpec(AXIS))


def _put_on_local_devices(tree: Tree, spec: PartitionSpec) -> Tree:
    # This is the mesh that pmap builds. With any other, it would compile twice.
    mesh = Mesh(np.array(jax.local_devices()), (AXIS,))
    return jax.device_put(tree, NamedSharding(mesh, spec))


def local_rows(rows: int, microbatches: int = 1) -> np.ndarray:
    """Return the indices of the rows that this host works on, as [device, microbatch, row].

    Indices from `rows` up are padding, which gives every device the same shape.
    """
    shares = jax.device_count() * microbatches
    rows_per_share = math.ceil(rows / shares)
    indices = np.arange(shares * rows_per_share, dtype=np.int32)
    shape = (jax.process_count(), jax.local_device_count(), microbatches, rows_per_share)
    return indices.reshape(shape)[jax.process_index()]


def gather_rows(tree: Tree) -> Tree:
    """Collect the results of `map_rows` from all hosts, as NumPy arrays in the batch's order."""

    def join_devices(shares: jax.Array) -> np.ndarray:
        return np.asarray(shares).reshape(-1, *shares.shape[2:])

    tree = jax.tree.map(join_devices, tree)
    if jax.process_count() == 1:
        return tree
    return multihost_utils.process_allgather(tree, tiled=True)


def is_main_host() -> bool:
    """Return whether this is host 0, which alone writes the run and prints."""
    return jax.process_index() == 0


def from_each_host(value: Value) -> list[Value]:
    """Exchange a small JSON value, and return every host's. Every host has to call this."""
    if jax.process_count() == 1:
        return [value]
    encoded = json.dumps(value).encode()
    lengths = multihost_utils.process_allgather(np.int32(len(encoded)))
    padded = np.frombuffer(encoded.ljust(int(lengths.max())), np.uint8)
    gathered = multihost_utils.process_allgather(padded)
    return [json.loads(row.tobytes()) for row in gathered]


def on_every_host(action: Callable[[], Value]) -> Value:
    """Run `action` and wait for the other hosts. If it fails on one, all stop with its message."""
    try:
        result = action()
    except (JaxmtError, OSError) as error:
        from_each_host(str(error))
        raise
    messages: list[str | None] = from_each_host(None)
    for host, message in enumerate(messages):
        if message is not None:
            raise JaxmtError(f"Host {host} stopped: {message}")
    return result


def on_main_host(action: Callable[[], Value]) -> Value | None:
    """Run `action` on host 0. The other hosts wait, and then return None or stop with its error."""
    return on_every_host(lambda: action() if is_main_host() else None)
