"""Writing a model in another program's format, and checking that it scores the same there."""
