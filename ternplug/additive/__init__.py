"""`mode="additive"`: a model that is a table of bands for each column, and for a few pairs."""
