"""Joining several hosts into one computation."""

import logging
import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress

import jax

from jaxmt.errors import JaxmtError
from jaxmt.system.compiled import keep_programs

log = logging.getLogger(__name__)

BIND_ADDRESS = "JAX_COORDINATOR_BIND_ADDRESS"


def connect(
    coordinator: str | None = None, hosts: int | None = None, host_id: int | None = None, detect: bool = False
) -> None:
    """Joins the other hosts. Call it before anything else uses JAX.

    Give the first host's `ADDRESS:PORT`, the number of hosts and this one's number from 0; or
    `detect`, to let JAX read them from Slurm or the TPU environment.
    """
    if not detect and (coordinator is None or hosts is None or host_id is None):
        raise JaxmtError(
            "Give all of `coordinator`, `hosts` and `host_id` (--host-id), or `detect` (--detect-cluster)."
        )
    if coordinator and not host_id and not os.environ.get(BIND_ADDRESS):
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
            coordinator_bind_address=os.environ.get(BIND_ADDRESS) or coordinator,  # JAX's default is every interface
        )
    except (ValueError, TypeError, RuntimeError) as error:
        raise JaxmtError(f"Could not join the other hosts: {error}") from None
    keep_programs()


def _warn_if_unreachable(coordinator: str) -> None:
    name, _, port = coordinator.rpartition(":")
    with suppress(OSError, UnicodeError):
        if (address := socket.gethostbyname(name)).startswith("127.") and name not in (address, "localhost"):
            log.warning(
                f"On this machine {name} means {address}, so no other machine can reach the coordinator. If one has "
                f"to, give this machine's IP address, or set {BIND_ADDRESS}=ADDRESS:{port}."
            )


def slurm_gpus(env: Mapping[str, str]) -> list[int] | None:
    """This task's share of the GPUs that it sees. JAX by itself takes one, however many there are."""
    visible, layout = env.get("CUDA_VISIBLE_DEVICES"), env.get("SLURM_STEP_TASKS_PER_NODE")
    if not (visible and layout) or env.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    gpus = len(visible.split(","))
    # As in "2(x3),1": three nodes with two tasks, and one with one.
    nodes = [int(tasks) for tasks, times in re.findall(r"(\d+)(?:\(x(\d+)\))?", layout) for _ in range(int(times or 1))]
    tasks, task = nodes[int(env["SLURM_NODEID"])], int(env["SLURM_LOCALID"])
    if env.get("SLURM_GPUS_PER_TASK") == str(gpus) or gpus < int(env.get("SLURM_GPUS_ON_NODE", gpus)):
        return list(range(gpus))  # Slurm has shared them out already
    if not (share := gpus // tasks):
        raise JaxmtError(f"This node has {tasks} tasks and {gpus} GPUs. Give srun --ntasks-per-node={gpus}, or 1.")
    if not task:
        level = logging.WARNING if gpus % tasks else logging.INFO
        log.log(level, f"Using {share * tasks} of this node's {gpus} GPUs, {share} for each of its {tasks} tasks.")
    return list(range(task * share, (task + 1) * share))
