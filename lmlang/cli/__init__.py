"""The command line, generated from the steps."""
