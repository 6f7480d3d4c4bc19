"""The method of moments: power sums, the parameter polynomial and its roots."""
