"""Joins several hosts into one computation."""

import errno
import logging
import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress

import jax
from jax._src.clusters import ClusterEnv

from jaxmt.errors import JaxmtError, explained
from jaxmt.system.compiled import set_up_compilation_cache

log = logging.getLogger(__name__)

BIND_ADDRESS = "JAX_COORDINATOR_BIND_ADDRESS"
DETECTION_SECONDS = 300
"""A cluster may take this long to name its first host. It is JAX's default."""


def connect(
    coordinator: str | None = None,
    hosts: int | None = None,
    host_id: int | None = None,
    detect: bool = False,
) -> None:
    """Join the other hosts. Call this before anything else uses JAX.

    Args:
        coordinator: The first host's `ADDRESS:PORT`. That host listens on this address alone.
        hosts: The number of hosts.
        host_id: This host's number, from 0.
        detect: Whether to read those that are not given from Slurm or the TPU environment.

    Raises:
        JaxmtError: If a setting is missing, or the first host cannot listen at its address.
    """
    if detect:
        coordinator, hosts, host_id = _detect(coordinator, hosts, host_id)
    if coordinator is None or hosts is None or host_id is None:
        needed = "all of `coordinator`, `hosts` and `host_id` (--host-id)"
        if detect:
            raise JaxmtError(f"No cluster was found. Give {needed}.")
        raise JaxmtError(f"Give {needed}, or `detect` (--detect-cluster).")
    _split_address(coordinator)  # every host refuses a malformed one
    # JAX's default is every interface, and the coordinator has no authentication.
    bind_address = os.environ.get(BIND_ADDRESS) or coordinator
    if host_id == 0:
        _require_free(bind_address)
        if not os.environ.get(BIND_ADDRESS):
            _warn_if_unreachable(coordinator)
    # jaxmt answers SIGTERM itself, by saving.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            hosts,
            host_id,
            local_device_ids=slurm_gpus(os.environ) if detect else None,
            cluster_detection_method=None if detect else "deactivate",
            coordinator_bind_address=bind_address,
        )
    except (ValueError, TypeError, RuntimeError) as error:
        raise JaxmtError(f"Could not join the other hosts: {error}") from None
    set_up_compilation_cache()


def _detect(
    coordinator: str | None, hosts: int | None, host_id: int | None
) -> tuple[str | None, int | None, int | None]:
    """Fill in the missing settings as JAX would.

    JAX's public call reveals them only once it listens, which is too late to choose the address.
    """
    with explained("Could not read the cluster's settings"):
        coordinator, hosts, host_id, _ = ClusterEnv.auto_detect_unset_distributed_params(
            coordinator_address=coordinator or os.environ.get("JAX_COORDINATOR_ADDRESS"),
            num_processes=hosts,
            process_id=host_id,
            local_device_ids=None,
            cluster_detection_method=None,
            initialization_timeout=DETECTION_SECONDS,
        )
    return coordinator, hosts, host_id


def _split_address(address: str) -> tuple[str, int]:
    """Return the name and the port of `ADDRESS:PORT`, without the brackets of an IPv6 address."""
    name, _, port = address.rpartition(":")
    if not (name and port.isdecimal() and 0 < int(port) < 65536):
        raise JaxmtError(
            f"The coordinator '{address}' is not ADDRESS:PORT. Write it as in node0:1234."
        )
    return name.strip("[]"), int(port)


def _require_free(address: str) -> None:
    """Check that this host can listen at `address`. JAX crashes the process if it cannot."""
    name, port = _split_address(address)
    try:
        candidates = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise JaxmtError(f"The name {name} is unknown here. Give host 0's IP address.") from None
    failures = []
    for family, _, _, _, socket_address in candidates:
        try:
            socket.create_server(socket_address, family=family).close()
        except OSError as error:
            failures.append(error.errno or 0)
    if errno.EADDRINUSE in failures:
        raise JaxmtError(
            f"The coordinator's port is in use at {address}. Stop the program that has it, or "
            "give every host another port: in --coordinator, or with --detect-cluster in "
            "JAX_COORDINATOR_PORT."
        )
    # One address is enough: a name often has an IPv6 address that the machine does not use.
    if len(failures) == len(candidates):
        raise JaxmtError(
            f"Host 0 cannot listen at {address}: {os.strerror(failures[0])}. Give one of its own "
            f"addresses and a port above 1023, as the coordinator or in {BIND_ADDRESS}."
        )


def _warn_if_unreachable(coordinator: str) -> None:
    """Warn if the coordinator's name means a loopback address here, as Debian often has it."""
    name, port = _split_address(coordinator)
    with suppress(OSError):
        address = socket.gethostbyname(name)
        if address.startswith("127.") and name not in (address, "localhost"):
            log.warning(
                f"On this machine {name} means {address}, so no other machine can reach the "
                "coordinator. If one has to, give this machine's IP address, or set "
                f"{BIND_ADDRESS}=ADDRESS:{port}."
            )


def slurm_gpus(env: Mapping[str, str]) -> list[int] | None:
    """Return this Slurm task's share of the GPUs that it sees, or None to leave the choice to JAX.

    JAX by itself takes one GPU for each task, however many there are.
    """
    visible = env.get("CUDA_VISIBLE_DEVICES")
    layout = env.get("SLURM_STEP_TASKS_PER_NODE")
    if not visible or not layout or env.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    gpus = len(visible.split(","))
    gpus_on_node = int(env.get("SLURM_GPUS_ON_NODE", gpus))
    if env.get("SLURM_GPUS_PER_TASK") == str(gpus) or gpus < gpus_on_node:
        return list(range(gpus))  # Slurm has shared them out already

    tasks = _tasks_per_node(layout)[int(env["SLURM_NODEID"])]
    task = int(env["SLURM_LOCALID"])
    share = gpus // tasks
    if share == 0:
        raise JaxmtError(
            f"This node has {tasks} tasks and {gpus} GPUs. "
            f"Give srun --ntasks-per-node={gpus}, or 1."
        )
    if task == 0:
        level = logging.WARNING if gpus % tasks else logging.INFO
        used = f"Using {share * tasks} of this node's {gpus} GPUs"
        log.log(level, f"{used}, {share} for each of its {tasks} tasks.")
    return list(range(task * share, (task + 1) * share))


def _tasks_per_node(layout: str) -> list[int]:
    """Expand Slurm's short form, in which "2(x3),1" means [2, 2, 2, 1]."""
    counts = []
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", layout):
        counts += [int(tasks)] * int(nodes or 1)
    return counts
