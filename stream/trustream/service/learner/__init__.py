"""The role that reads the input, learns from it and publishes predictions."""
