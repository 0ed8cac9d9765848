"""The run folder, and translating with it."""
