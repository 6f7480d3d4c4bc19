"""What is shown of a result, and its layout as text or HTML."""
