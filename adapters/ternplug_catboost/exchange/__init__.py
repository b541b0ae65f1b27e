"""The conversion of models and rows to and from CatBoost's own formats."""
