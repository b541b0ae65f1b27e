"""CatBoost's plots of what one number does. Its own fail on categories and on nested trees."""

import html
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from catboost.plot_helpers import save_plot_file, try_plot_offline

from ternplug.adapter_kit import fitted_model, margins_with
from ternplug.arrays import Floats, Numbers
from ternplug.data.names import listed_positions
from ternplug_catboost.estimator.predicting import Predicting, as_table


class Plotting(Predicting):
    """The plots that move a number through the buckets between the export's borders."""

    def plot_partial_dependence(
        self,
        data: Any,
        features: Any,
        plot: bool = True,
        plot_file: Any = None,
        thread_count: int = -1,
    ) -> tuple[Floats, Any]:
        """Return the mean margin in each bucket of one or two numbers, and a plotly figure."""
        from plotly import graph_objects  # CatBoost brings it, and it is slow to import.

        listed = features if isinstance(features, list | tuple) else [features]
        if len(listed) not in (1, 2) or self.ensemble_.n_outputs > 1:
            raise ValueError(
                "partial dependence needs one or two features, and a model of one output"
            )
        buckets = [self._buckets(feature) for feature in listed]
        table, predictor = fitted_model(self).read(data)[0], fitted_model(self).predictor
        columns, grid = (
            [each.column for each in buckets],
            product(*(each.values for each in buckets)),
        )
        means = np.reshape(
            [
                margins_with(
                    predictor, table, dict(zip(columns, np.array(point)[:, None], strict=True))
                ).mean()
                for point in grid
            ],
            [len(each.values) for each in buckets],
        )
        if len(buckets) == 1:
            trace = graph_objects.Scatter(x=buckets[0].texts, y=means, mode="lines+markers")
        else:
            trace = graph_objects.Heatmap(y=buckets[0].texts, x=buckets[1].texts, z=means)
        title = f"Partial dependence on {' and '.join(each.name for each in buckets)}"
        figure = graph_objects.Figure(trace, layout={"title": title})
        _show([figure], title, plot, plot_file)
        return means, figure

    def plot_predictions(
        self, data: Any, features_to_change: Any, plot: bool = True, plot_file: Any = None
    ) -> tuple[list[dict[int, list[Any]]], list[Any]]:
        """Return each row's predictions in each bucket, by feature, and a figure for each."""
        from plotly import graph_objects

        model = fitted_model(self)
        table = model.read(as_table(data)[0])[0]
        by_row: list[dict[int, list[Any]]] = [{} for _ in range(table.n_rows)]
        figures = []
        for buckets in map(self._buckets, features_to_change):
            margins = margins_with(model.predictor, table, {buckets.column: buckets.values})
            own = buckets.values[:-1].searchsorted(
                np.nan_to_num(table.numbers(buckets.column), nan=-np.inf)
            )
            figure = graph_objects.Figure(layout={"title": f"Predictions by {buckets.name}"})
            for row, found in enumerate(by_row):
                found[buckets.column] = y = model.predictions(margins[:, row]).tolist()
                figure.add_scatter(x=buckets.texts, y=y, mode="lines+markers", name=f"row {row}")
                figure.add_scatter(x=[buckets.texts[own[row]]], y=[y[own[row]]], showlegend=False)
            figures.append(figure)
        _show(figures, "Predictions for all buckets", plot, plot_file)
        return by_row, figures

    def _buckets(self, feature: int | str) -> "_Buckets":
        names = [column.name for column in self.ensemble_.schema.columns]
        (column,) = listed_positions([feature], names, "features")
        borders = np.array(fitted_model(self).export.get_borders().get(column, ()), np.float32)
        if not len(borders):
            raise ValueError(
                f"{names[column]!r} is no number that the model reads; use plot_effects"
            )
        texts = [f"({low:.7g}, {high:.7g}]" for low, high in pairwise([-np.inf, *borders, np.inf])]
        # A bucket is tried at its top, which belongs to it. Plotly reads a title as HTML.
        return _Buckets(
            column, html.escape(names[column]), np.append(borders, np.float32("inf")), texts
        )


class _Buckets(NamedTuple):
    """The intervals of one number, with a value and a text for each."""

    column: int
    name: str
    values: Numbers
    texts: list[str]


def _show(figures: list[Any], title: str, plot: bool, plot_file: Any) -> None:
    if plot:
        try_plot_offline(figures)
    if plot_file:
        save_plot_file(plot_file, title, figures)
