"""An additive model as a table of effects or of points."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from numbers import Real

import numpy as np
import pandas as pd

from ternplug.arrays import Ints
from ternplug.evaluation.tables import TextTable, number
from ternplug.explaining.tuning import MAX_BAND_LABELS
from ternplug.model.bands import Bands, CategoryBands
from ternplug.model.describe import values_text
from ternplug.model.ensemble import Ensemble
from ternplug.model.terms import Term, term_trees
from ternplug.model.wording import Wording, printable

_COLUMNS = ["term", "band", "lower", "upper", "categories", "rows", "mean_target", "effect"]


class AdditiveModel:
    """The terms of an additive model, each with a mean effect of 0, and the base beside them."""

    def __init__(self, ensemble: Ensemble, max_labels: int | None = MAX_BAND_LABELS) -> None:
        if (trees := term_trees(ensemble)) is None:
            raise ValueError(
                "only a model that was fitted with mode='additive' is a table of effects"
            )
        self.schema, self.trees = ensemble.schema, trees
        self._wording = Wording(self.schema, max_labels)
        # Calibration and offsets move the bias into the leaves, from where it is taken out again.
        means = [np.average(tree.values[:, 0], weights=tree.covers) for tree in trees]
        self.terms = [
            replace(t.term, effects=t.term.effects - m) for t, m in zip(trees, means, strict=True)
        ]
        self.base = float(ensemble.bias[0] + np.sum(means))

    def name(self, term: Term) -> str:
        """Return the user's column or columns. The parts of a date all have its name."""
        columns, sources = self.schema.columns, self.schema.sources
        return " × ".join(columns[sources[axis.column]].name for axis in term.axes) or "all rows"

    def texts(self, term: Term) -> list[str]:
        """Return a text for each cell, which says what rows are in it."""
        by_axis = [
            [self._wording.band(axis, band) for band in range(axis.n_bands)] for axis in term.axes
        ]
        return ["; ".join(parts) or "all rows" for parts in product(*by_axis)]

    def frames(self) -> Iterator[pd.DataFrame]:
        """Yield the rows of `effects` for each term."""
        for tree, term in zip(self.trees, self.terms, strict=True):
            by_axis = [
                [self._extent(axis, band) for band in range(axis.n_bands)] for axis in term.axes
            ]
            # For a pair, each of the three holds a value for each column.
            extents = [
                own[0] if len(own) == 1 else tuple(zip(*own, strict=True))
                for own in product(*by_axis)
            ]
            frame = pd.DataFrame(
                extents if term.axes else [(np.nan, np.nan, None)], columns=_COLUMNS[2:5]
            )
            yield frame.assign(
                term=self.name(term),
                band=self.texts(term),
                rows=tree.facts.n_rows,
                mean_target=tree.facts.mean_targets,
                effect=term.effects.ravel(),
            )[_COLUMNS]

    def effects(self) -> pd.DataFrame:
        frame = pd.concat(self.frames(), ignore_index=True)
        frame.attrs["base"] = self.base
        return frame

    def points(self, points: float, odds: float, pdo: float) -> list[Ints]:
        """Return each term's whole points by cell. The terms share the base between them."""
        for name, value in {"points": points, "odds": odds, "pdo": pdo}.items():
            is_number = isinstance(value, Real) and math.isfinite(value)
            if not is_number or (name != "points" and value <= 0):
                raise ValueError(
                    f"{name} must be a number{' above 0' * (name != 'points')}, not {value!r}"
                )
        per_unit = pdo / math.log(2)
        share, rest = divmod(
            round(points - per_unit * (self.base + math.log(odds))), len(self.terms)
        )
        return [
            np.round(-per_unit * term.effects.ravel()).astype(np.int64) + share + (at < rest)
            for at, term in enumerate(self.terms)
        ]

    def _extent(self, axis: Bands, band: int) -> tuple[float, float, list[str] | None]:
        if isinstance(axis, CategoryBands):
            return np.nan, np.nan, self._wording.labels_in(axis, band)
        if band >= axis.n_ordered:
            return np.nan, np.nan, None
        lower, upper = map(as_written, axis.bounds(band))
        return lower, upper, None


def has_log_odds(ensemble: Ensemble) -> bool:
    """Return whether the model's one margin is the log odds of the second of two classes."""
    return ensemble.classes is not None and ensemble.n_outputs == 1 and ensemble.link == "logistic"


def scorecard(ensemble: Ensemble, points: float, odds: float, pdo: float) -> pd.DataFrame:
    """Return the effects with their points."""
    model = AdditiveModel(ensemble)
    if not has_log_odds(ensemble):
        raise ValueError("a scorecard needs a model of the odds of two classes; use effects()")
    return model.effects().assign(points=np.concatenate(model.points(points, odds, pdo)))


def as_written(value: float) -> float:
    """Return the shortest decimal that has this value in float32, such as 0.35 for 0.349999994."""
    return float(str(np.float32(value)))


def band_tables(ensemble: Ensemble, most: float = math.inf) -> Iterator[TextTable]:
    """Yield each term as a table of text, with the usual points if it has log odds.

    Of a term with over `most` cells, only the title is given.
    """
    model = AdditiveModel(ensemble, max_labels=None)  # A reader must find every category.
    for frame, points in zip(model.frames(), model.points(600, 50, 20), strict=True):
        title = printable(frame["term"].iloc[0])
        if len(frame) > most:
            yield TextTable(f"{title} has {len(frame):,} cells, which effects() lists", [])
            continue
        columns = {
            "band": frame["band"].tolist(),
            "rows": [f"{count:,}" for count in frame["rows"]],
            "mean target": [number(value) for value in frame["mean_target"]],
            "effect": [values_text(np.array([value])) for value in frame["effect"]],
        }
        if has_log_odds(ensemble):
            columns["points"] = list(map(str, points))
        yield TextTable(title, [list(columns), *map(list, zip(*columns.values(), strict=True))])


def base_text(ensemble: Ensemble) -> str:
    """Return the sentences that say how the tables make a prediction."""
    margin = {"exp": "The logarithm of the prediction", "logistic": "The logit of the prediction"}
    subject = margin.get(ensemble.link, "The prediction")
    if ensemble.classes is not None:
        subject = f"The margin for class {printable(ensemble.classes[1])}"
    base, offset = AdditiveModel(ensemble).base, ", plus the offset" * bool(ensemble.has_offset)
    text = f"{subject} is {base:.6g}, plus the effect of one band from each table{offset}."
    if has_log_odds(ensemble):
        text += (
            " It is the log odds. Points add up to 600 at odds of 50 to 1 against, and 20 more "
            "double those odds."
        )
    return text
