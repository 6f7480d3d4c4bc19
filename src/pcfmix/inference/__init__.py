"""Inference: standard errors, the verdict and the result."""
