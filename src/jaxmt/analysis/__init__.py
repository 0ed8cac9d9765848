"""Shows what a model attends to: attention maps, word alignments and heads."""
