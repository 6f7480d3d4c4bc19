"""How values were recorded: limits, steps, errors and a background."""
