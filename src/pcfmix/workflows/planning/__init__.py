"""`plan`, by large-sample theory and by simulation."""
