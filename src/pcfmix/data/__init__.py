"""Users' data, checked and reduced to what solvers read."""
