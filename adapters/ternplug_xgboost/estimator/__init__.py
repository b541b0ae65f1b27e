"""ternplug's estimators with XGBoost's own methods."""
