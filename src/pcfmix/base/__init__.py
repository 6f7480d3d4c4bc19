"""Base layer: the input gate, errors, threads and the compile policy."""
