"""Each paper's claims and their rules, for `claims`."""
