"""Compiled programs, kept on disk from one process to the next."""

import warnings
from pathlib import Path

import jax
from jax._src import compilation_cache
from jax._src.lru_cache import LRUCache

from jaxmt.system import storage

_jax_cache, _defaults = compilation_cache.get_file_cache, set[str]()


class _Repairing(LRUCache):
    """JAX's own writes in place and never replaces an entry, so one that a kill cut short would stay so for good."""

    def put(self, key: str, value: bytes) -> None:
        storage.write_bytes(Path(self.path) / f"{key}-cache", value)


def _open_cache(path: str) -> tuple | None:
    is_capped = jax.config.values["jax_compilation_cache_max_size"] != -1
    return (
        (_Repairing(path, max_size=-1), path)
        if path in _defaults and not is_capped
        else _jax_cache(path)
    )


def keep_programs() -> None:
    """Unless the user has chosen a place for them already."""
    chosen = jax.config.values["jax_compilation_cache_dir"]
    if jax.distributed.is_initialized():
        # Only host 0 writes. Where it alone finds a program, the others wait for good for its share of autotuning.
        if chosen in _defaults:
            jax.config.update("jax_compilation_cache_dir", None)
            compilation_cache.reset_cache()
    elif chosen is None:
        _defaults.add(folder := str(storage.cache_folder() / "compiled"))
        compilation_cache.get_file_cache = _open_cache
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        warnings.filterwarnings(
            "ignore", "Error reading persistent compilation cache"
        )  # it is compiled and replaced
