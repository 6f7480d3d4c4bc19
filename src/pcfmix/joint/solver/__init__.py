"""Newton steps with each group's weights eliminated. Start at `search.py`."""
