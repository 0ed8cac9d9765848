"""The speed tricks. Each is tested against its plain form, and no equation depends on one."""
