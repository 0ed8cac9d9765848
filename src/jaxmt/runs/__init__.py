"""The run folder: its manifest, checkpoints, logs and scores, on a disk or in a bucket."""
