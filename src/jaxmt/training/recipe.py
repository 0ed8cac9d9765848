"""TRANSITIONAL: see jaxmt.assembly.training."""

from jaxmt.assembly.training import HYPERPARAMETERS as OFFERED  # noqa: F401
from jaxmt.assembly.training import custom_defaults as own_defaults  # noqa: F401
from jaxmt.assembly.training import step_settings


class Recipe:  # noqa: D101
    of = staticmethod(step_settings)
