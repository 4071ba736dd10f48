"""Speed, memory and accuracy, measured beside the peers. See docs/benchmarks.md."""
