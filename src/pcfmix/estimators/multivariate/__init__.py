"""Estimators for several columns: EM with its search, and the projection of moments."""
