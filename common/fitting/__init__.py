"""Fitting linear models: summaries, objectives, solvers and results."""
