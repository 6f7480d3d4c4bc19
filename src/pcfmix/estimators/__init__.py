"""Estimators: the method of moments, and the search for the likelihood's maximum."""
