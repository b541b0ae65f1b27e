"""The estimators' methods that show a model in the terms of the user's columns."""

from os import PathLike
from typing import Any

import pandas as pd

from ternplug.arrays import Floats
from ternplug.data.table import Table
from ternplug.estimators.evaluating import labelled_rows, results_on
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.parameters import Parameters
from ternplug.evaluation.results import Results
from ternplug.explaining.effects import AdditiveModel, scorecard
from ternplug.explaining.panels import panels_of
from ternplug.explaining.reasons import Contributions
from ternplug.model.terms import term_trees
from ternplug.support.files import atomic_write


class Explaining(Parameters):
    """Tables, reasons, plots and the model card."""

    @property
    def _model(self) -> FittedModel:
        raise NotImplementedError

    def effects(self) -> pd.DataFrame:
        """Return an additive model as a frame, with a row for each band or cell of a pair.

        A number is in a band if it is above `lower` and at most `upper`. A row's margin is
        `attrs["base"]` plus the `effect` of its band in each term.
        """
        return AdditiveModel(self._model.ensemble).effects()

    def scorecard(self, points: float = 600, odds: float = 50, pdo: float = 20) -> pd.DataFrame:
        """Return `effects()` with whole `points`, which add up to a row's score.

        The score is `points` at these `odds` against the second class, and `pdo` more for each
        doubling of them.
        """
        return scorecard(self._model.ensemble, points, odds, pdo)

    def contributions(self, X: Any, *, offset: Any = None) -> pd.DataFrame:
        """Return a frame with a column for each term and `base`, whose rows sum to the margin.

        They are an additive model's effects, or else SHAP values. Any offset is in the base.
        """
        return contributions_of(self._model, *self._model.read_with_offset(X, offset)).frame(
            _index(X)
        )

    def reasons(self, X: Any, top: int = 3) -> pd.DataFrame:
        """Return, for each row, the `top` terms that raise its margin most.

        The columns are `reason_1`, `value_1`, `band_1` and `effect_1`, then those of the second
        reason, and so on. Only an additive model has bands.
        """
        table, _ = self._model.read(X)
        return contributions_of(self._model, table).reasons(table, top, _index(X))

    def plot_effects(self, X: Any = None, columns: Any = None) -> Any:
        """Draw each column's effect on the margin above its rows, and return the figure.

        An additive model's effects are exact. Any other needs X, and shows partial dependence.
        Without `columns`, the most important are shown.
        """
        from matplotlib import pyplot  # Importing matplotlib is slow.

        from ternplug.explaining.figures import draw_panels

        model = self._model
        panels = panels_of(model.ensemble, None if X is None else model.read(X)[0], columns)
        return draw_panels(pyplot.figure(), panels, model.ensemble)

    def to_html(
        self,
        path: str | PathLike[str],
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
    ) -> None:
        """Write a model card that opens offline: what was trained, and its effects.

        With X and y it also has the results on those rows. A ranker needs their `groups`.
        """
        model = self._model
        if X is None and y is not None:
            raise ValueError("y needs the rows X too")
        if X is not None and (y := model.target(X, y)) is not None:
            rows = labelled_rows(model, X, y, weight=sample_weight, groups=groups, offset=offset)
            write_card(model, path, rows.table, results_on(model, rows))
        else:
            write_card(model, path, None if X is None else model.read(X)[0], None)


def contributions_of(
    model: FittedModel, table: Table, added: Floats | None = None
) -> Contributions:
    """Return what each term adds to the rows' margins. What is `added` goes into the base."""
    ensemble = model.ensemble
    if ensemble.n_outputs > 1:
        raise ValueError(
            "contributions and reasons need a model of one output, and this has "
            f"{ensemble.n_outputs}; use shap_values"
        )
    if term_trees(ensemble):
        found = Contributions.of_terms(AdditiveModel(ensemble), table)
    else:
        found = Contributions.of_shap_values(model.shap_values(table)[:, 0], ensemble.schema)
    return found if added is None else found._replace(base=found.base + added[:, 0])


def write_card(
    model: FittedModel, path: str | PathLike[str], table: Table | None, results: Results | None
) -> None:
    """Write the model card, whole or not at all."""
    from ternplug.explaining.card import render_card  # Importing matplotlib is slow.

    page = render_card(model.ensemble, model.settings, table, results)
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _index(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None
