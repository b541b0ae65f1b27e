"""XGBoost's losses and metrics, built in or written by the user."""
