"""Translating and scoring with trained weights."""
