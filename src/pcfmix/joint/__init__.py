"""Groups that share their means and sigmas, and keep their own weights. Start at `problem.py`."""
