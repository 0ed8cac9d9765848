"""Starting, resuming, extending, scoring and verifying a run."""
