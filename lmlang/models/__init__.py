"""Loading, capture, intervention and generation."""
