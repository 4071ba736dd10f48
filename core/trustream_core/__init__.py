"""The mathematics of trustream: arrays in, arrays out, and no I/O, clock or metrics."""
