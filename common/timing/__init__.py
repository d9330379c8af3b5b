"""Timing the backends, each in a process of its own."""
