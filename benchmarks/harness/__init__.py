"""What the benchmarks share: inputs, clocks, turns and tables."""
