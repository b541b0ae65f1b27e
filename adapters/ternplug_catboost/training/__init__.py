"""The steps from a call of `fit`, `train` or `cv` to a training plan, and CatBoost's own fit."""
