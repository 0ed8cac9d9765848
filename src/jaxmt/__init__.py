"""Train, compare and explain attention-based translation models in JAX."""

import lazy_loader

# `__init__.pyi` lists the exports. Each is imported on first use, so `--help` doesn't wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
