"""Maximum likelihood: evaluate it, climb it, and search among its maxima."""
