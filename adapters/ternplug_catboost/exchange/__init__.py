"""Models and rows, to and from CatBoost's own formats."""
