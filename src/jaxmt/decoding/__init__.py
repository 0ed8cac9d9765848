"""Search and sampling over one step function, with no I/O."""
