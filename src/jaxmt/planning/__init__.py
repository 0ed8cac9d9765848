"""Prepares for a run: writes a first config, and estimates its size, memory and speed."""
