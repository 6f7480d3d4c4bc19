"""The compiled likelihood of components of any family. Gaussian fits compile none of it."""
