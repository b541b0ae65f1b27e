"""Turning the arguments of a fit into rows that are read and checked."""
