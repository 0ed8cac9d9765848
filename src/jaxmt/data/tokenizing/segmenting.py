"""TRANSITIONAL."""

from jaxmt.data.tokenizing.sampling import SubwordSampler

Segmenter = SubwordSampler  # TRANSITIONAL
