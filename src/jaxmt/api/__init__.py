"""Every command as one typed function."""
