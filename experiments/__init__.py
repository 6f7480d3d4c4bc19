"""The paper's claims, measured. Run `python -m experiments`."""
