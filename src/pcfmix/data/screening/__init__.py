"""What can be seen of how data were recorded, before any mixture is fitted."""
