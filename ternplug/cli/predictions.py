"""The table that `ternplug predict` writes."""

from collections.abc import Sequence

import pandas as pd

from ternplug.cli.sheets import Sheet
from ternplug.data.columns import some_of
from ternplug.data.frames import read_table
from ternplug.estimators.explaining import contributions_of
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.offsets import added_at_scoring
from ternplug.model.links import (
    output_names,
)


def predictions_of(
    model: FittedModel, X: pd.DataFrame, offsets: pd.Series | None, n_reasons: int
) -> pd.DataFrame:
    """Return the predictions, a classifier's probabilities, and any reasons."""
    ensemble, table = model.ensemble, read_table(X, model.ensemble.schema, warns=True)
    margins = model.table_margins(table)
    if offsets is not None:
        margins += added_at_scoring(ensemble, offsets, len(margins))
    of_predictions, of_probabilities = output_names(ensemble)
    parts = [
        pd.DataFrame(model.predictions(margins).reshape(len(margins), -1), columns=of_predictions)
    ]
    if of_probabilities:
        parts.append(pd.DataFrame(model.probabilities(margins), columns=of_probabilities))
    if n_reasons:
        parts.append(contributions_of(model, table).reasons(table, n_reasons, index=None))
    return pd.concat(parts, axis=1)


def with_kept_columns(
    predictions: pd.DataFrame, sheet: Sheet, names: Sequence[str]
) -> pd.DataFrame:
    """Return the named columns of the sheet, followed by the predictions.

    The kept cells are copied as they are, and are never read as numbers or as missing.
    """
    if clashes := [name for name in names if name in predictions]:
        raise ValueError(
            f"cannot --keep {some_of(clashes)}: the predictions have a column of that name; "
            f"rename it in {sheet.path}"
        )
    kept = sheet.cells[list(dict.fromkeys(names))].reset_index(drop=True)
    return pd.concat([kept, predictions], axis=1)
