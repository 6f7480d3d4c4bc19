"""Files: from paths to values, a histogram or a sketch. Start at `read.py`.

The text layouts in docs/files.md are the whole scope. Anything else is refused by its line
rather than guessed, so a new layout is no reason for a new rule.
"""
