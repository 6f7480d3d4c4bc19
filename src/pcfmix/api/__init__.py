"""The public verbs, and the one table of which options combine."""
