"""Which images train, validate and test: what the files say, and what is chosen when they do not."""
