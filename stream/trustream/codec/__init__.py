"""Records and tables to batches of events, and results back to records."""
