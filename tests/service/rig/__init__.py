"""A real broker, real processes, faults to inject, and an independent check of the outcome."""
