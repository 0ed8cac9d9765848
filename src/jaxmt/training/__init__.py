"""The training library: losses, optimizers, schedules, the step and the loop."""
