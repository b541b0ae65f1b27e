"""Plumbing that knows nothing of trees: files, caching, deadlines and progress bars."""
