"""Intervals, the verdict and tests, from the likelihood around a fit of one column."""
