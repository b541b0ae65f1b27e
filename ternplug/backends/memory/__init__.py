"""Training on rows in the memory of this process."""
