"""Workflows: the verbs that users call."""
