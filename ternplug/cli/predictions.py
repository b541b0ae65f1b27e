"""The table that `ternplug predict` writes."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.cli.output import as_text
from ternplug.cli.sheets import Sheet
from ternplug.data.columns import some_of
from ternplug.data.frames import read_table
from ternplug.errors import warn
from ternplug.estimators.explaining import contributions_of
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.offsets import added_at_scoring
from ternplug.model.ensemble import Ensemble
from ternplug.model.links import class_probabilities, likeliest_classes, predicted_values
from ternplug.model.wording import printable


def predictions_of(
    model: FittedModel,
    X: pd.DataFrame,
    offsets: pd.Series | None,
    n_reasons: int,
    for_terminal: bool,
) -> pd.DataFrame:
    """Return the predictions, a classifier's probabilities, and any reasons.

    If `for_terminal` is set, characters in the labels that a terminal would act on are escaped.
    """
    table = read_table(X, model.ensemble.schema, warns=True)
    margins = model.table_margins(table)
    if offsets is not None:
        margins += added_at_scoring(model.ensemble, offsets, len(margins))
    frame = _of_margins(model.ensemble, margins, for_terminal)
    if not n_reasons:
        return frame
    spell = printable if for_terminal else str
    for name, own in contributions_of(model, table).reasons(table, n_reasons, frame.index).items():
        is_text = own.dtype.kind != "f"
        frame[name] = own.map(lambda x: as_text(spell(x)), na_action="ignore") if is_text else own
    return frame


def _of_margins(ensemble: Ensemble, margins: Floats, for_terminal: bool) -> pd.DataFrame:
    if ensemble.classes is None:
        values = predicted_values(ensemble, margins)
        if ensemble.link != "multilabel":
            return _numbered("prediction", values)
        chosen = _numbered("prediction", (margins > 0).astype(int))
        return chosen.join(_numbered("probability", values))
    labels = pd.Index(map(printable if for_terminal else str, ensemble.classes), dtype=object)
    frame = pd.DataFrame(
        class_probabilities(ensemble.link, margins), columns="probability_" + labels
    )
    frame.insert(
        0, "prediction", labels.map(as_text)[likeliest_classes(margins, ensemble.class_threshold)]
    )
    return frame


def _numbered(name: str, values: NDArray[Any]) -> pd.DataFrame:
    """Return `(rows, outputs)` as a frame, whose columns are numbered if there are several."""
    names = [f"{name}_{output}" for output in range(values.shape[1])]
    return pd.DataFrame(values, columns=names if len(names) > 1 else [name])


def with_kept_columns(
    predictions: pd.DataFrame, sheet: Sheet, names: Sequence[str], for_terminal: bool
) -> pd.DataFrame:
    """Return the named columns of the sheet, followed by the predictions.

    The kept cells are copied as text, and are never read as numbers or as missing.
    """
    if clashes := [name for name in names if name in predictions]:
        raise ValueError(
            f"cannot --keep {some_of(clashes)}: the predictions have a column of that name; "
            f"rename it in {sheet.path}"
        )
    kept = [_copied(sheet.cells[name], for_terminal) for name in dict.fromkeys(names)]
    return pd.concat([*kept, predictions], axis=1)


def _copied(cells: pd.Series, for_terminal: bool) -> pd.Series:
    """Return a column as text on which neither a spreadsheet nor a terminal will act."""
    spell = printable if for_terminal else str
    written = cells.astype("string").fillna("").map(spell).reset_index(drop=True)
    safe = written.map(as_text)
    if n_marked := (safe != written).sum():  # Such ids will not match those in other tables.
        warn(
            f"{n_marked:,} value(s) in column {cells.name!r} got a leading apostrophe, so that a "
            "spreadsheet does not run them as formulas"
        )
    return safe.rename(as_text(spell(cells.name)))
