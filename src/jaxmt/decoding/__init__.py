"""Search over one step function, in pure JAX."""
