"""The search for components of any family, and the single rivals of a split."""
