"""Comparisons of models on a user's own log."""
