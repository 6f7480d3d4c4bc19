"""Errors, the verdict and the result for several columns."""
