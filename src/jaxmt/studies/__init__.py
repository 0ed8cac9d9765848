"""Variants × seeds, and what they show."""
