"""The trained model: its form, its predictor and its file."""
