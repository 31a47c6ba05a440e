"""Metrics for generated text, one a file."""
