"""Losses with their derivatives, and the metrics that are measured during training.

`ternplug.objectives.base` explains the notation, and how to add a loss.
"""
