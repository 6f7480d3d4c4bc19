"""Files: from paths to values, a histogram or a sketch. Start at `read.py`."""
