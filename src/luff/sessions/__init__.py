"""Stored sessions, and this process's part in them: making, finding, sending to and running one."""
