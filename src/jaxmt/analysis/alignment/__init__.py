"""Word alignments from attention, and their scores against human ones."""
