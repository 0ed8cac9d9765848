"""Turns text into batches of token ids, with NumPy alone.

Data flows through these modules in order: `sources` reads pairs, `corpus` splits them into
training text and evaluation sets, `vocabulary` learns a tokenizer, `prepared` encodes the training
pairs, and `batches` says which of them each step trains on.
"""
