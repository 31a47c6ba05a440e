"""Sparse autoencoders: architectures, sparse products and the trainer."""
