"""Utilities that know nothing of trees: files, caching, deadlines and progress bars."""
