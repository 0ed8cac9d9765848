"""Beam search and sampling over one step function, in pure JAX."""

from jaxmt.decoding.functions import beam_search, sample
from jaxmt.decoding.ranking import Hypotheses

__all__ = ["Hypotheses", "beam_search", "sample"]
