"""What `substitute` can measure, one a file."""
