"""The one engine behind replay, the service, recovery and the Python API."""
