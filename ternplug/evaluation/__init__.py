"""How good a model is on labelled rows, and how those rows differ from its training rows."""
