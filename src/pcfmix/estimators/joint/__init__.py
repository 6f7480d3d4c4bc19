"""Groups that share their components, and keep their own weights."""
