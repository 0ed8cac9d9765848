"""Process-wide settings, and facts about the hardware.

Commands make the settings; importing jaxmt never does. JAX is imported only where it is needed.
"""

import atexit
import ctypes
import gc
import os
import platform
from importlib.util import find_spec
from pathlib import Path

from jaxmt.errors import JaxmtError

# Determinism turns autotuning off. So matmuls go to cuBLAS, which needs no tuning. They are not
# merged, because cuBLAS then adds the biases itself.
DETERMINISTIC_OPTIONS = {
    "xla_gpu_deterministic_ops": True,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_dot_merger_threshold_mb": 0,
}
DETERMINISTIC_FLAGS = " ".join(
    f"--{name}={str(value).lower()}" for name, value in DETERMINISTIC_OPTIONS.items()
)
THREADS = "PJRT_NPROC"
"""This environment variable sets the number of XLA's CPU threads."""

# The parameters of glibc's `mallopt`, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


def keep_freed_memory() -> None:
    """Make glibc keep freed memory in the process, which speeds up training on a CPU.

    Otherwise it returns XLA's large buffers to the kernel, and they are faulted in again at every
    step. This does nothing with other C libraries.
    """
    library, _ = platform.libc_ver()
    if library == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_ARENA_MAX, 1)


def collect_garbage_rarely() -> None:
    """Make Python look for reference cycles less often, and not at all when it exits.

    Importing JAX and tracing a model make millions of objects that stay alive. By default Python
    examines them again and again.
    """
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def configure(deterministic: bool = False) -> None:
    """Set up JAX. Every command that compiles calls this before anything starts the devices."""
    from jaxmt.system.compiled import set_up_compilation_cache, unload_programs_if_many

    if not _may_have_gpus():
        # Otherwise the plug-in of `jaxmt plan` complains that CUDA's libraries are missing.
        os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")
    elif deterministic:
        _choose_deterministic_kernels()
    set_up_compilation_cache()
    unload_programs_if_many()


def _may_have_gpus() -> bool:
    """Look for GPUs without starting JAX's devices."""
    from jax._src.hardware_utils import has_visible_nvidia_gpu

    return has_visible_nvidia_gpu() or bool(find_spec("jax_rocm7_plugin"))


def _choose_deterministic_kernels() -> None:
    """Add the deterministic flags that the user has not set, and check that they took effect."""
    user_flags = os.environ.get("XLA_FLAGS", "")
    flags = [user_flags]
    for name, flag in zip(DETERMINISTIC_OPTIONS, DETERMINISTIC_FLAGS.split(), strict=True):
        if f"--{name}" not in user_flags:
            flags.append(flag)
    os.environ["XLA_FLAGS"] = " ".join(flags).strip()

    in_force = _xla_options_in_force()
    is_deterministic = "xla_gpu_deterministic_ops: true" in in_force
    uses_triton = "xla_gpu_enable_triton_gemm: true" in in_force
    user_chose_triton = "triton_gemm" in user_flags
    if is_deterministic and (user_chose_triton or not uses_triton):
        return

    os.environ["XLA_FLAGS"] = user_flags
    if device_platform() == "gpu":
        raise JaxmtError(
            "JAX has started in this process without the flags for repeatable runs, and reads "
            f"them only once. Restart it with XLA_FLAGS='{DETERMINISTIC_FLAGS}' already set, "
            "or set train.deterministic: false."
        )


def _xla_options_in_force() -> str:
    """Return XLA's options as text. It reads XLA_FLAGS only once, so that may be out of date."""
    from jax._src.lib import xla_client

    # Keep this in a variable: its attributes become invalid when it is freed.
    options = xla_client.CompileOptions()
    return repr(options.executable_build_options.debug_options)


def device_platform() -> str:
    """Return "cpu", "gpu" or "tpu". This starts JAX's devices."""
    import jax

    return jax.default_backend()


def device_memory() -> int:
    """Return the bytes of memory of one accelerator or, on a CPU, of this machine."""
    import jax

    statistics = jax.local_devices()[0].memory_stats() or {}
    return statistics.get("bytes_limit") or _host_memory()


def _host_memory() -> int:
    """Return the bytes of memory of this machine, or its container's limit if that is lower."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit_file = Path("/sys/fs/cgroup/memory.max")
    limit = limit_file.read_text().strip() if limit_file.exists() else "max"
    return physical if limit == "max" else min(physical, int(limit))


def fastest_precision() -> str:
    """Return "bfloat16" if the hardware multiplies it natively, and otherwise "float32"."""
    import jax

    match device_platform():
        case "cpu":
            is_native = "avx512_bf16" in cpu_info().get("flags", "").split()
        case "gpu":
            major, _, _ = str(jax.local_devices()[0].compute_capability).partition(".")
            is_native = major not in ("5", "6", "7")  # NVIDIA's GPUs before Ampere
        case other:
            is_native = other == "tpu"
    return "bfloat16" if is_native else "float32"


def cpu_info() -> dict[str, str]:
    """Return the fields of /proc/cpuinfo, or an empty dict on systems other than Linux."""
    path = Path("/proc/cpuinfo")
    if not path.exists():
        return {}
    fields = {}
    for line in path.read_text().splitlines():
        key, _, value = line.partition(":")
        fields[key.strip()] = value.strip()
    return fields


def cpu_cores() -> list[int]:
    """Return the numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cpu_threads() -> int:
    """Return the size of XLA's thread pool.

    That size decides how sums are split, and so the bits of a result, whichever cores run it.
    """
    for name in THREADS, "NPROC":
        value = os.environ.get(name, "")
        if value.isdecimal():
            return int(value) or len(cpu_cores())
    return len(cpu_cores())
