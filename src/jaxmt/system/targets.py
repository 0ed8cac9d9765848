"""Descriptions of GPUs, from which XLA's real compiler builds their programs on any CPU."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution, version
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

from jaxmt.errors import JaxmtError, suggest
from jaxmt.system.runtime import DETERMINISTIC_OPTIONS

GPUS_IN_A_HOST = 8
USABLE_SHARE = 0.75
"""JAX takes this share of a GPU's memory, unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise."""


class Target(NamedTuple):
    """A kind of NVIDIA GPU.

    Attributes:
        name: The name that its driver reports.
        capability: The major version of its CUDA compute capability.
        cores: The number of streaming multiprocessors.
        memory_bytes: The size of its memory.
        bytes_per_second: The bandwidth of its memory.
        cache_megabytes: The size of its L2 cache.
        shared_kilobytes: The shared memory of each multiprocessor.
    """

    name: str
    capability: int
    cores: int
    memory_bytes: int
    bytes_per_second: int
    cache_megabytes: int
    shared_kilobytes: int

    def description(self) -> str:
        """Return the text form of XLA's `GpuTargetConfigProto` for this GPU."""
        properties = {
            "core_count": self.cores,
            "fpus_per_core": 128 if self.capability > 8 else 64,
            "clock_rate_ghz": 1.98 if self.capability > 8 else 1.41,
            "device_memory_size": self.memory_bytes,
            "memory_bandwidth": self.bytes_per_second,
            "l2_cache_size": self.cache_megabytes * 2**20,
            "shared_memory_per_core": self.shared_kilobytes * 1024,
            "shared_memory_per_block_optin": (self.shared_kilobytes - 1) * 1024,
            "shared_memory_per_block": 48 * 1024,
            "threads_per_warp": 32,
            "threads_per_block_limit": 1024,
            "threads_per_core_limit": 2048,
            "registers_per_block_limit": 2**16,
            "registers_per_core_limit": 2**16,
            "block_dim_limit_x": 2**31 - 1,
            "block_dim_limit_y": 2**16 - 1,
            "block_dim_limit_z": 2**16 - 1,
        }
        fields = " ".join(f"{key}: {value}" for key, value in properties.items())
        capability = f"cuda_compute_capability {{ major: {self.capability} }}"
        return (
            f'platform_name: "CUDA" device_description_str: "{self.name}" '
            "runtime_version { major: 13 } dnn_version_info { major: 9 minor: 12 } "
            f"gpu_device_info {{ {capability} {fields} }}"
        )

    def devices(self, count: int) -> Sequence[jax.Device]:
        """Return `count` such GPUs, which can be compiled for but cannot run anything."""
        _cuda_folder()  # fails with advice if XLA's plug-in is missing
        if count < 1 or (count > GPUS_IN_A_HOST and count % GPUS_IN_A_HOST):
            raise JaxmtError(
                f"`devices` (--devices) is {count}. "
                f"Give 1 to {GPUS_IN_A_HOST}, or whole hosts: a multiple of {GPUS_IN_A_HOST}."
            )
        hosts = max(count // GPUS_IN_A_HOST, 1)
        gpus_per_host = min(count, GPUS_IN_A_HOST)
        topology = topologies.get_topology_desc(
            "gpu", "cuda", target_config=self.description(), topology=f"1x{hosts}x{gpus_per_host}"
        )
        return topology.devices


_H100 = Target(
    name="NVIDIA H100 80GB HBM3",
    capability=9,
    cores=132,
    memory_bytes=85_049_802_752,
    bytes_per_second=3_352_320_000_000,
    cache_megabytes=50,
    shared_kilobytes=228,
)
_A100 = Target(
    name="NVIDIA A100-SXM4-80GB",
    capability=8,
    cores=108,
    memory_bytes=85_000_000_000,
    bytes_per_second=2_039_000_000_000,
    cache_megabytes=40,
    shared_kilobytes=164,
)
_A100_40GB = _A100._replace(
    name="NVIDIA A100-SXM4-40GB", memory_bytes=42_300_000_000, bytes_per_second=1_555_000_000_000
)
TARGETS = {"h100": _H100, "a100": _A100, "a100-40gb": _A100_40GB}


def find_target(name: str) -> Target:
    """Return the GPU that `--target` names, in upper or lower case."""
    if name.lower() not in TARGETS:
        raise JaxmtError(f"Unknown target '{name}'. {suggest(name, TARGETS)}")
    return TARGETS[name.lower()]


def compiler_options(deterministic: bool) -> dict[str, Any]:
    """Return XLA's options for a target. Autotuning is off, since it would have to run kernels."""
    options: dict[str, Any] = {
        "xla_gpu_autotune_level": 0,
        "xla_gpu_cuda_data_dir": _cuda_folder(),
    }
    if deterministic:
        options.update(DETERMINISTIC_OPTIONS)
    return options


def _cuda_folder() -> str:
    """Return the folder of CUDA's compiler, after checking that XLA's plug-in matches jaxlib."""
    with suppress(PackageNotFoundError):
        if version("jax-cuda13-plugin") == version("jaxlib"):
            return str(distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13"))
    raise JaxmtError(
        "Compiling for a GPU needs Linux and XLA's plug-in, but no GPU. "
        f"Run: pip install jax-cuda13-plugin=={version('jaxlib')} nvidia-cuda-nvcc"
    )
