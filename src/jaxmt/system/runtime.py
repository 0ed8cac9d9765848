"""Process-wide settings. Commands make them; importing jaxmt never does."""

import ctypes
import os
import platform
import warnings
from importlib.util import find_spec
from pathlib import Path

from jaxmt.errors import JaxmtError
from jaxmt.system.storage import cache_folder

DETERMINISTIC_FLAG = "--xla_gpu_deterministic_ops=true"
THREADS = "PJRT_NPROC"


def keep_freed_memory() -> None:
    """Stops glibc from returning XLA's large buffers to the kernel, to fault them in again at every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for setting, value in (trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1):
            ctypes.CDLL(None).mallopt(setting, value)


def configure(deterministic: bool = False) -> None:
    """What every command that compiles does first, before anything starts the devices."""
    _choose_gpu_kernels(deterministic)
    _use_compilation_cache()


def _use_compilation_cache() -> None:
    """Keeps compiled programs on disk, unless the user has chosen a place for them already."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        warnings.filterwarnings("ignore", "Error reading persistent compilation cache")  # it just recompiles


def _choose_gpu_kernels(deterministic: bool) -> None:
    """XLA reads its flags once, so this has to come before the process first uses a device."""
    from jax._src.xla_bridge import backends_are_initialized

    flags = os.environ.get("XLA_FLAGS", "")
    has_gpu_plugin = any(find_spec(f"jax_{name}_plugin") for name in ("cuda12", "cuda13", "rocm7"))
    if not deterministic or not has_gpu_plugin or DETERMINISTIC_FLAG in flags:
        return
    if not backends_are_initialized():
        os.environ["XLA_FLAGS"] = f"{flags} {DETERMINISTIC_FLAG}".strip()
    elif device_platform() == "gpu":
        raise JaxmtError(
            "This process started its GPUs without deterministic kernels. Start it with "
            f"XLA_FLAGS={DETERMINISTIC_FLAG}, or set train.deterministic: false."
        )


def device_platform() -> str:
    import jax

    return jax.default_backend()


def device_memory() -> int:
    """In bytes: one accelerator's, or this machine's."""
    import jax

    statistics = jax.local_devices()[0].memory_stats() or {}
    machine, container = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), Path("/sys/fs/cgroup/memory.max")
    allowed = container.read_text().strip() if container.exists() else "max"
    return statistics.get("bytes_limit") or min(machine, machine if allowed == "max" else int(allowed))


def fastest_precision() -> str:
    """bfloat16 where the hardware multiplies it natively."""
    import jax

    match device_platform():
        case "cpu":
            native = "avx512_bf16" in cpu_info().get("flags", "").split()
        case "gpu":
            native = str(jax.local_devices()[0].compute_capability).split(".")[0] not in ("5", "6", "7")
        case other:
            native = other == "tpu"
    return "bfloat16" if native else "float32"


def cpu_info() -> dict[str, str]:
    """Empty except on Linux."""
    path = Path("/proc/cpuinfo")
    fields = (line.partition(":") for line in (path.read_text().splitlines() if path.exists() else []))
    return {key.strip(): value.strip() for key, _, value in fields}


def cpu_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else [*range(os.cpu_count() or 1)]


def cpu_threads() -> int:
    """The size of XLA's pool. That decides how sums are split, and so the bits, whatever cores it runs on."""
    asked = (os.environ.get(name, "") for name in (THREADS, "NPROC"))
    return int(next(filter(str.isdecimal, asked), 0)) or len(cpu_cores())
