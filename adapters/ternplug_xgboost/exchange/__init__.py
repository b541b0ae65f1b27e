"""Models and rows, to and from XGBoost's own formats."""
