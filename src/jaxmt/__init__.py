"""jaxmt: train, compare and explain attention-based translation models in JAX."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `jaxmt --help` doesn't wait for JAX.
_HOMES = {
    "Config": "config",
    "load_config": "config",
    "JaxmtError": "errors",
    "connect": "parallel",
    "keep_freed_memory": "runtime",
    "register_attention": "models.registry",
    "register_model": "models.registry",
    "Run": "runs.run",
    "Translator": "runs.translator",
    "records": "runs.records",
    "align": "evaluation.alignments",
    "inspect": "reports.inspection",
    "train": "training.train",
    "verify": "training.verify",
    "bench": "training.bench",
    "export": "runs.export",
    "study": "reports.study",
    "plan_study": "studies.study",
    "study_job": "studies.study",
    "compare": "evaluation.compare",
    "report": "reports.study",
    "translate": "api",
    "score": "api",
    "evaluate": "api",
    "info": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxmt' has no attribute '{name}'")
    return getattr(import_module(f"jaxmt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
