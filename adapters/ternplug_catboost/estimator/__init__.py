"""ternplug's estimators with CatBoost's own methods."""
