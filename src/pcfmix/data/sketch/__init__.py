"""The pass: values of any number, reduced to weighted points that can be merged."""
