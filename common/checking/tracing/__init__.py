"""Records an unchanged NumPy loss as a program that any autodiff backend can differentiate."""
