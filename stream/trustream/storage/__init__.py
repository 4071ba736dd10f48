"""Files: the logs that are read, and the outputs and states that are written."""
