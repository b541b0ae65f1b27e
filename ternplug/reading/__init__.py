"""From the arguments of a fit to rows that are read and checked."""
