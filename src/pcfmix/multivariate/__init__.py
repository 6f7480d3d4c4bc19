"""Several columns. Start at `problem.py`."""
