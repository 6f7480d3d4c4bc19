"""Data and model: mixtures, restrictions, histograms and the sketch."""
