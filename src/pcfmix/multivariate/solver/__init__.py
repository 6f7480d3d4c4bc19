"""The search and accelerated EM. Start at `maximise.py`."""
