"""`Fit` and the other results, their printed forms, and the file format."""
