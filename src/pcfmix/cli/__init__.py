"""Front end: the command line. It holds no mathematics."""
