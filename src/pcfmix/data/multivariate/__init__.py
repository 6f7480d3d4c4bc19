"""Data and model for several columns."""
