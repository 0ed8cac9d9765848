"""TRANSITIONAL."""

from jaxmt.inference.utf8_constraint import *  # noqa: F403
