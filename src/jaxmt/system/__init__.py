"""What jaxmt asks of the machine: storage, process settings, devices and hosts."""
