"""lmlang beside its peers, on the same inputs in one run. See docs/performance.md."""
