"""Precision and speed. Each kernel is tested against its plain form, and changes no equation."""
