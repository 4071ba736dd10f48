"""Everything that a user calls, on small and large inputs of several shapes."""
