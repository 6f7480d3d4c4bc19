"""`fit_many`: one fit for each group, on all cores."""
