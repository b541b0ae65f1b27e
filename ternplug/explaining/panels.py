"""What a plot shows of each column: an additive model's terms, or partial dependence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ternplug.arrays import Floats, Numbers
from ternplug.data.names import listed_positions
from ternplug.data.table import Categories, Table
from ternplug.explaining.effects import AdditiveModel
from ternplug.explaining.tuning import DEPENDENCE_BANDS, DEPENDENCE_ROWS, MAX_PANELS
from ternplug.model.bands import Bands
from ternplug.model.cuts import coarse_bands
from ternplug.model.ensemble import Ensemble
from ternplug.model.importance import gain_shares
from ternplug.model.predictor import Predictor
from ternplug.model.terms import term_trees


class Panel(NamedTuple):
    """The effects in the bands of one column or two, and the rows in them."""

    axes: tuple[Bands, ...]
    effects: Floats  # It has a dimension for each axis, and a last one for the outputs.
    n_rows: Floats


def panels_of(ensemble: Ensemble, table: Table | None, columns: Any) -> list[Panel]:
    """Return the panels of the user's `columns`, or else those of the most important."""
    schema, shares = ensemble.schema, gain_shares(ensemble)
    wanted = [at for at in np.argsort(-shares, kind="stable").tolist() if shares[at] > 0]
    most: int | None = MAX_PANELS
    if columns is not None:
        names, most = [column.name for column in schema.inputs], None
        listed: Any = [columns] if isinstance(columns, str | Integral) else columns
        numbers = [listed_positions([each], names, "columns").pop() for each in listed]
        # Of a date's parts, those that the model does not read are left out.
        wanted = [
            at
            for number in numbers
            for at, own in enumerate(schema.input_numbers)
            if own == number and (shares[at] > 0 or schema.sources[at] == at)
        ]
    if term_trees(ensemble):
        return _term_panels(AdditiveModel(ensemble), wanted, table)[:most]
    if table is None or not table.n_rows:
        raise ValueError("a model that is not additive needs rows X to show its effects on")
    predictor, sample = Predictor(ensemble), table.take(table.sampled_rows(DEPENDENCE_ROWS))
    return [_dependence(predictor, table, sample, column) for column in wanted[:most]]


def margins_with(
    predictor: Predictor, table: Table, values: Mapping[int, Numbers | Categories]
) -> Floats:
    """Return the margins `(values, rows, outputs)` if some columns held each of these in turn."""
    first = next(iter(values.values()))
    n_values = len(first.codes) if isinstance(first, Categories) else len(first)
    tiled = table.take(np.tile(np.arange(table.n_rows), n_values))
    columns = list(tiled.columns)
    for column, own in values.items():
        columns[column] = (
            replace(own, codes=own.codes.repeat(table.n_rows))
            if isinstance(own, Categories)
            else own.repeat(table.n_rows)
        )
    return predictor.margins(replace(tiled, columns=tuple(columns))).reshape(
        n_values, table.n_rows, -1
    )


def _term_panels(model: AdditiveModel, wanted: Sequence[int], table: Table | None) -> list[Panel]:
    place = {column: rank for rank, column in reversed(list(enumerate(wanted)))}
    panels = []
    for tree, term in zip(model.trees, model.terms, strict=True):
        if any(axis.column in place for axis in term.axes):
            trained = tree.facts.n_rows.reshape(term.effects.shape).astype(np.float64)
            n_rows = trained if table is None else term.sum_by_cell(term.cells(table))
            panels.append(Panel(term.axes, term.effects[..., None], n_rows))
    return sorted(panels, key=lambda p: max(place.get(axis.column, len(place)) for axis in p.axes))


def _dependence(predictor: Predictor, table: Table, sample: Table, column: int) -> Panel:
    """Return the sample's mean margin with the column at a typical value of each band."""
    axis = coarse_bands(table, column, DEPENDENCE_BANDS)
    bands = axis.of(table)
    n_rows = np.bincount(bands, minlength=axis.n_bands).astype(np.float64)
    given = table.columns[column]
    if isinstance(given, Categories):
        # The last band may hold many categories, and shows that of its first row.
        codes = np.full(axis.n_bands, given.missing_code, np.uint32)
        codes[bands[::-1]] = given.codes[::-1]
        values: Numbers | Categories = replace(given, codes=codes)
    else:
        medians = pd.Series(table.numbers(column)).groupby(bands).quantile(0.5, "lower")
        values = medians.reindex(range(axis.n_bands)).to_numpy(np.float32)
    means = margins_with(predictor, sample, {column: values}).mean(axis=1)
    return Panel((axis,), means - np.average(means, axis=0, weights=n_rows), n_rows)
