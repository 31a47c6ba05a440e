"""The workings of `score` and `deltas`."""
