"""The parts of `fit`, `select` and `plan` that are particular to several columns."""
