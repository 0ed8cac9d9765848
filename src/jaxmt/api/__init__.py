"""Offers each command as one typed function."""
