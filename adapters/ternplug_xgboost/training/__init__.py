"""The way from a call of `fit`, `train` or `cv` to a training plan, and XGBoost's own fit."""
