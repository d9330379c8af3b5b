"""Pictures of fits, descents, checks and timings."""
