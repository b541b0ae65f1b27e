"""Gradient boosting: our changes to a host's plan, the pilot, the stage loop and its checks."""
