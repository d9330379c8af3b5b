"""Checking a hand-derived gradient against independent references."""
