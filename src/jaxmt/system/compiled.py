"""Turns on JAX's compilation cache, which keeps compiled programs on disk between processes.

JAX writes an entry in place and never replaces one. So an entry that a kill has cut short would
be compiled again by every later process. Each process therefore deletes such entries as it starts.

It also applies the cap on the cache's size then. JAX's own cap, `jax_compilation_cache_max_size`,
reads the whole folder at each write. It also takes a lock for each read, which some clusters' file
systems refuse. Nothing here needs a lock, because JAX compiles again whatever it cannot read.
"""

import os
import time
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache
from xopen import xopen

from jaxmt.system.paths import cache_folder

MAX_CACHE_BYTES = 4 * 2**30
MIN_COMPILE_SECONDS = 0.1
"""Programs that compile faster than this are not cached."""

MAX_MEMORY_MAPS = 30_000
"""By default, Linux allows a process 65,530. A program that is loaded on a CPU takes hundreds."""

_LAST_CHECK = ".last-check"
"""Entries that are older than this file have been checked."""
_CLOCK_SKEW_SECONDS = 60
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_default_folders: set[str] = set()
"""These are the folders that jaxmt has chosen in this process, as opposed to the user."""


def set_up_compilation_cache() -> None:
    """Cache compiled programs in jaxmt's cache folder, unless the user has chosen a place."""
    current = jax.config.values["jax_compilation_cache_dir"]
    if jax.distributed.is_initialized():
        # Only host 0 writes to a cache. If it alone finds a program there, the other hosts
        # wait forever for its share of the autotuning.
        if current in _default_folders:
            jax.config.update("jax_compilation_cache_dir", None)
            compilation_cache.reset_cache()
    elif current is None:
        folder = cache_folder() / "compiled"
        with suppress(OSError):  # the folder is missing or read-only
            clean_cache(folder)
        _default_folders.add(str(folder))
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", MIN_COMPILE_SECONDS)
        # This is normal when another process is still writing the entry.
        warnings.filterwarnings("ignore", "Error reading persistent compilation cache")


def unload_programs_if_many() -> None:
    """Drop the compiled programs from memory before their number can crash the process.

    JAX keeps thousands of them, and crashes once Linux refuses another memory map. A long study
    gets that far. A program that is needed again is loaded from the cache on disk.
    """
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > MAX_MEMORY_MAPS:
        jax.clear_caches()


def clean_cache(folder: Path, max_bytes: int = MAX_CACHE_BYTES) -> None:
    """Delete damaged entries, and then the least recently used ones beyond `max_bytes`."""
    marker = folder / _LAST_CHECK
    last_check = marker.stat().st_mtime if marker.exists() else 0
    this_check = time.time() - _CLOCK_SKEW_SECONDS

    kept_bytes = 0
    for entry, status in _entries_by_last_use(folder):
        kept_bytes += status.st_size
        if kept_bytes > max_bytes:
            entry.unlink(missing_ok=True)
        elif status.st_mtime >= last_check and not _is_whole(entry):
            entry.unlink(missing_ok=True)
            kept_bytes -= status.st_size

    marker.touch()
    os.utime(marker, (this_check, this_check))


def _entries_by_last_use(folder: Path) -> list[tuple[Path, os.stat_result]]:
    """List the entries with their sizes and times, the most recently read or written first."""
    entries = []
    for path in folder.glob("*-cache"):
        with suppress(FileNotFoundError):  # another process has just deleted it
            entries.append((path, path.stat()))
    return sorted(
        entries, key=lambda entry: max(entry[1].st_atime, entry[1].st_mtime), reverse=True
    )


def _is_whole(entry: Path) -> bool:
    """Return whether an entry decompresses. JAX uses Zstandard where it can, and otherwise zlib."""
    try:
        data = entry.read_bytes()
        if data.startswith(_ZSTD_MAGIC):
            with xopen(entry, "rb", format="zst", threads=0) as file:
                file.read()
        else:
            zlib.decompress(data)
    except Exception:  # each decompressor has exceptions of its own
        return False
    return True
