"""Stores states in a folder or an object store."""
