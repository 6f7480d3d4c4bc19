"""The compile policy, and the arithmetic that kernels share."""
