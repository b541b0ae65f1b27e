"""How far the predictions move between arms."""

import numpy as np

from ternplug.arrays import Floats


def changes(before: Floats, after: Floats, large: float, has_classes: bool) -> dict[str, float]:
    """Return the mean change in the predictions, and the shares of rows that change much.

    Rows are counted without their weights, since each is someone or something that a change
    affects.
    """
    moves = np.abs(after - before).max(axis=1)
    figures = {"mean_change": moves.mean(), "large_share": np.mean(moves > large)}
    if has_classes:
        figures["class_share"] = np.mean(before.argmax(axis=1) != after.argmax(axis=1))
    return figures
