"""Files: from a path to a column of values or a histogram."""
