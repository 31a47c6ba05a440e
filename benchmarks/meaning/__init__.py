"""Whether steering keeps the answer: its language and its meaning, on text that it has not seen."""
