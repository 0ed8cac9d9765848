"""GPUs that are not here. Given a description of one, XLA's real compiler builds programs for it on any CPU."""

from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, distribution, version
from typing import Any, NamedTuple

from jax.experimental import topologies

from jaxmt.errors import JaxmtError, suggest
from jaxmt.system.runtime import DETERMINISTIC_OPTIONS

GPUS_IN_A_HOST = 8
USABLE_SHARE = 0.75
"""Of a GPU's memory: what JAX takes unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise."""


class Target(NamedTuple):
    name: str
    capability: int
    cores: int
    memory_bytes: int
    bytes_per_second: int
    cache_megabytes: int
    shared_kilobytes: int

    def description(self) -> str:
        """As XLA's GpuTargetConfigProto."""
        limits = {
            "core_count": self.cores,
            "fpus_per_core": 128 if self.capability > 8 else 64,
            "clock_rate_ghz": 1.98 if self.capability > 8 else 1.41,
            "device_memory_size": self.memory_bytes,
            "memory_bandwidth": self.bytes_per_second,
            "l2_cache_size": self.cache_megabytes * 2**20,
            "shared_memory_per_core": self.shared_kilobytes * 1024,
            "shared_memory_per_block_optin": (self.shared_kilobytes - 1) * 1024,
            "shared_memory_per_block": 48 * 1024,
            **{
                "threads_per_warp": 32,
                "threads_per_block_limit": 1024,
                "threads_per_core_limit": 2048,
            },
            **{"registers_per_block_limit": 2**16, "registers_per_core_limit": 2**16},
            **{
                "block_dim_limit_x": 2**31 - 1,
                "block_dim_limit_y": 2**16 - 1,
                "block_dim_limit_z": 2**16 - 1,
            },
        }
        return (
            f'platform_name: "CUDA" device_description_str: "{self.name}" runtime_version {{ major: 13 }} '
            f"dnn_version_info {{ major: 9 minor: 12 }} gpu_device_info {{ "
            f"cuda_compute_capability {{ major: {self.capability} }} "
            f"{' '.join(f'{key}: {value}' for key, value in limits.items())} }}"
        )

    def devices(self, count: int) -> Sequence[Any]:
        _cuda_folder()
        if count < 1 or (count > GPUS_IN_A_HOST and count % GPUS_IN_A_HOST):
            raise JaxmtError(
                f"`devices` (--devices) is 1 to {GPUS_IN_A_HOST}, or whole hosts of as many, not {count}."
            )
        layout = f"1x{max(count // GPUS_IN_A_HOST, 1)}x{min(count, GPUS_IN_A_HOST)}"
        return topologies.get_topology_desc(
            "gpu", "cuda", target_config=self.description(), topology=layout
        ).devices


TARGETS = {
    "h100": Target("NVIDIA H100 80GB HBM3", 9, 132, 85_049_802_752, 3_352_320_000_000, 50, 228),
    "a100": Target("NVIDIA A100-SXM4-80GB", 8, 108, 85_000_000_000, 2_039_000_000_000, 40, 164),
    "a100-40gb": Target(
        "NVIDIA A100-SXM4-40GB", 8, 108, 42_300_000_000, 1_555_000_000_000, 40, 164
    ),
}


def find_target(name: str) -> Target:
    if name.lower() not in TARGETS:
        raise JaxmtError(f"Unknown target '{name}'. {suggest(name, TARGETS)}")
    return TARGETS[name.lower()]


def compiler_options(deterministic: bool) -> dict[str, Any]:
    """Autotuning would have to run kernels."""
    options = {"xla_gpu_autotune_level": 0, "xla_gpu_cuda_data_dir": _cuda_folder()}
    return options | (DETERMINISTIC_OPTIONS if deterministic else {})


def _cuda_folder() -> str:
    try:
        if version("jax-cuda13-plugin") == version("jaxlib"):
            return str(distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13"))
    except PackageNotFoundError:
        pass
    raise JaxmtError(
        "Compiling for a GPU needs XLA's plug-in, on Linux, and no GPU: "
        f"pip install jax-cuda13-plugin=={version('jaxlib')} nvidia-cuda-nvcc"
    )
