"""XGBoost's parameters: which there are, and what XGBoost itself makes of them."""
