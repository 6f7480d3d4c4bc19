"""The compiled search and Newton climb for Gaussians. Start at `maximise.py`."""
