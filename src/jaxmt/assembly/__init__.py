"""From the names in a config to a model with its parts."""
