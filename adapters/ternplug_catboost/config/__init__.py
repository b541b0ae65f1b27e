"""CatBoost's parameters: which there are, and what CatBoost itself makes of them."""
