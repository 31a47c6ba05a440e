"""The papers' mathematics, on arrays."""
