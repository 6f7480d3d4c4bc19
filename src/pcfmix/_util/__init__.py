"""Plumbing with no statistics in it: errors, threads, and writing files safely."""
