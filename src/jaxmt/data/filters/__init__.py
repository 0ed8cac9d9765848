"""Drops noisy training pairs as they stream past, by built-in and registered filters."""

from jaxmt.data.filters.chain import FilterChain, describe_filtered

__all__ = ["FilterChain", "describe_filtered"]
