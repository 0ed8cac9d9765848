"""Process-wide settings. Commands make them; importing jaxmt never does."""

import ctypes
import os
import platform
from importlib.util import find_spec
from pathlib import Path

from jaxmt.errors import JaxmtError

# Determinism turns autotuning off. cuBLAS needs none, and adds the biases itself if products are not merged.
DETERMINISTIC_OPTIONS = {
    "xla_gpu_deterministic_ops": True,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_dot_merger_threshold_mb": 0,
}
DETERMINISTIC_FLAGS = " ".join(
    f"--{name}={str(value).lower()}" for name, value in DETERMINISTIC_OPTIONS.items()
)
THREADS = "PJRT_NPROC"


def keep_freed_memory() -> None:
    """Stops glibc from returning XLA's large buffers to the kernel, to fault them in again at every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for setting, value in (trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1):
            ctypes.CDLL(None).mallopt(setting, value)


def configure(deterministic: bool = False) -> None:
    """What every command that compiles does first, before anything starts the devices."""
    from jaxmt.system.compiled import keep_programs

    if (
        not _may_have_gpus()
    ):  # the plug-in of `jaxmt plan` would complain that CUDA's libraries are missing
        os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")
    elif deterministic:
        _choose_deterministic_kernels()
    keep_programs()


def _may_have_gpus() -> bool:
    from jax._src.hardware_utils import has_visible_nvidia_gpu

    return has_visible_nvidia_gpu() or bool(find_spec("jax_rocm7_plugin"))


def _choose_deterministic_kernels() -> None:
    """XLA reads its flags once, so only its own options show whether one is in force."""
    from jax._src.lib import xla_client

    flags = os.environ.get("XLA_FLAGS", "")
    missing = [flag for flag in DETERMINISTIC_FLAGS.split() if flag.partition("=")[0] not in flags]
    os.environ["XLA_FLAGS"] = " ".join([flags, *missing]).strip()
    options = xla_client.CompileOptions()  # named, because what it holds dies with it
    in_force = repr(options.executable_build_options.debug_options)
    came_late = "triton_gemm" not in flags and "xla_gpu_enable_triton_gemm: true" in in_force
    if came_late or "xla_gpu_deterministic_ops: true" not in in_force:
        os.environ["XLA_FLAGS"] = flags
        if device_platform() == "gpu":
            raise JaxmtError(
                "JAX has started in this process without the flags for repeatable runs, and reads them only once. "
                f"Restart it with XLA_FLAGS='{DETERMINISTIC_FLAGS}' already set, or set train.deterministic: false."
            )


def device_platform() -> str:
    import jax

    return jax.default_backend()


def device_memory() -> int:
    """In bytes: one accelerator's, or this machine's."""
    import jax

    statistics = jax.local_devices()[0].memory_stats() or {}
    machine, container = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        Path("/sys/fs/cgroup/memory.max"),
    )
    allowed = container.read_text().strip() if container.exists() else "max"
    return statistics.get("bytes_limit") or min(
        machine, machine if allowed == "max" else int(allowed)
    )


def fastest_precision() -> str:
    """bfloat16 where the hardware multiplies it natively."""
    import jax

    match device_platform():
        case "cpu":
            native = "avx512_bf16" in cpu_info().get("flags", "").split()
        case "gpu":
            native = str(jax.local_devices()[0].compute_capability).split(".")[0] not in (
                "5",
                "6",
                "7",
            )
        case other:
            native = other == "tpu"
    return "bfloat16" if native else "float32"


def cpu_info() -> dict[str, str]:
    """Empty except on Linux."""
    path = Path("/proc/cpuinfo")
    fields = (
        line.partition(":") for line in (path.read_text().splitlines() if path.exists() else [])
    )
    return {key.strip(): value.strip() for key, _, value in fields}


def cpu_cores() -> list[int]:
    return (
        sorted(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else [*range(os.cpu_count() or 1)]
    )


def cpu_threads() -> int:
    """The size of XLA's pool. That decides how sums are split, and so the bits, whatever cores it runs on."""
    asked = (os.environ.get(name, "") for name in (THREADS, "NPROC"))
    return int(next(filter(str.isdecimal, asked), 0)) or len(cpu_cores())
