"""Answers questions from a model without changing it."""
