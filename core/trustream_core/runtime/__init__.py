"""Compiles and runs the per-event loops. Only this package uses internals of JAX or XLA."""
