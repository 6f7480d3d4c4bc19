"""The compiled likelihood of components of any family."""
