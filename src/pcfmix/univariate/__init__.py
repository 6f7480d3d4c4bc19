"""One column. Start at `problem.py`."""
