"""Errors, intervals and the verdict of a joint fit."""
