"""Differentiating unchanged NumPy code with JAX and PyTorch."""
