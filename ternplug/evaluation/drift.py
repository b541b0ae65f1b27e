"""The columns whose values have moved since training."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from ternplug.data.table import Table
from ternplug.evaluation.tuning import DRIFT_MAX_P_VALUE, DRIFT_MIN_INDEX
from ternplug.model.bands import CategoryBands
from ternplug.model.ensemble import Ensemble
from ternplug.model.tuning import MAX_CATEGORIES_PER_LINE
from ternplug.model.wording import Wording


class Drift(NamedTuple):
    """A column, its population stability index, and the band whose share of rows moved most."""

    column: str
    stability_index: float
    band: str
    share_in_training: float
    share_now: float


def drifted_columns(ensemble: Ensemble, table: Table) -> list[Drift]:
    """Return the columns that have drifted, the worst first."""
    wording, found = Wording(ensemble.schema, MAX_CATEGORIES_PER_LINE), []
    for bands, before in ensemble.profiles:
        if table.schema.columns[bands.column].is_ignored:
            continue
        now = np.bincount(bands.of(table), minlength=bands.n_bands)
        is_used = before + now > 0
        # Half a row in each band keeps the logarithm finite.
        old, new = ((n[is_used] + 0.5) / (n.sum() + is_used.sum() / 2) for n in (before, now))
        index = float((new - old) @ np.log(new / old))
        p_value = chi2.sf(index / (1 / before.sum() + 1 / now.sum()), max(is_used.sum() - 1, 1))
        if index > DRIFT_MIN_INDEX and p_value < DRIFT_MAX_P_VALUE:
            old, new = before / before.sum(), now / now.sum()
            band = int(np.abs(new - old).argmax())
            is_rest = isinstance(bands, CategoryBands) and band == bands.unseen_band
            rest = f"{wording.name(bands.column)} in rare or new categories"
            text = rest if is_rest else wording.band(bands, band)
            name = ensemble.schema.columns[bands.column].name
            found.append(Drift(name, index, text, float(old[band]), float(new[band])))
    return sorted(found, key=lambda drift: -drift.stability_index)
