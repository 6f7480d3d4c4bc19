"""Joint fits: groups that share their means and sigmas, and keep their own weights."""
