"""Reading text and activations, for the steps that take them."""
