"""The role that trains on snapshots and publishes profiles."""
