"""From what the user gave to the evidence that is fitted."""
