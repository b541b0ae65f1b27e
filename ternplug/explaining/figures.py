"""Drawing each column's effect above its rows."""

import base64
import io
import math
import warnings
from collections.abc import Sequence
from typing import cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ternplug.arrays import Floats, Ints
from ternplug.data.date_parts import DatePart
from ternplug.data.schema import Schema
from ternplug.explaining.panels import Panel
from ternplug.explaining.tuning import MAX_PANEL_BANDS, MAX_PANEL_CUTS, MAX_TICK_CHARACTERS
from ternplug.model.bands import Bands, CategoryBands, NumberBands
from ternplug.model.ensemble import Ensemble
from ternplug.model.wording import Wording, printable

_COLOUR, _ROWS_COLOUR = "#0072b2", "#b8bec6"
_PANEL_INCHES = 3.7, 3.5
PANELS_PER_ROW = 3


def draw_panels(figure: Figure, panels: Sequence[Panel], ensemble: Ensemble) -> Figure:
    """Fill an empty figure with the panels, and return it."""
    n_across = min(max(len(panels), 1), PANELS_PER_ROW)
    n_down = max(math.ceil(len(panels) / n_across), 1)
    figure.set_size_inches(_PANEL_INCHES[0] * n_across, _PANEL_INCHES[1] * n_down)
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(2 * n_down, n_across, height_ratios=[4, 1] * n_down)
    wording = Wording(ensemble.schema, max_labels=1)
    # Users' text may hold dollar signs, which are not to be read as formulas.
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        for number, panel in enumerate(panels):
            down, across = divmod(number, n_across)
            if len(panel.axes) == 2:
                ax = figure.add_subplot(grid[2 * down : 2 * down + 2, across])
                _draw_pair(ax, panel, ensemble.schema, wording)
            else:
                ax = figure.add_subplot(grid[2 * down, across])
                below = figure.add_subplot(grid[2 * down + 1, across], sharex=ax)
                _draw_column(ax, below, panel, ensemble.schema, wording)
            names = (_short(wording.name(axis.column), 2 // len(panel.axes)) for axis in panel.axes)
            ax.set_title(" × ".join(names), loc="left", fontweight="bold", fontsize=9)
        if not panels:
            figure.text(0.5, 0.5, "The model does not read these columns.", ha="center")
        elif ensemble.n_outputs > 1:
            outputs = (
                ensemble.classes if ensemble.classes is not None else range(ensemble.n_outputs)
            )
            lines = figure.axes[0].get_legend_handles_labels()[0]
            names = (_short(printable(each)) for each in outputs)
            figure.legend(lines, list(names), loc="outside upper center", ncols=6, frameon=False)
    return figure


def _draw_column(ax: Axes, below: Axes, panel: Panel, schema: Schema, wording: Wording) -> None:
    (axis,) = panel.axes
    shown = _shown_bands(axis, panel.n_rows)
    places = _places(axis, shown)
    n_joined = axis.n_ordered if isinstance(axis, NumberBands) else 0
    for output, effects in enumerate(panel.effects[shown].T):
        colour = _COLOUR if panel.effects.shape[1] == 1 else f"C{output}"
        if n_joined:
            edges = np.arange(n_joined + 1) - 0.5
            ax.stairs(effects[:n_joined], edges, baseline=None, color=colour, linewidth=1.6)
        ax.plot(
            places[n_joined:],
            effects[n_joined:],
            "o",
            color=colour,
            markersize=5,
            label=str(output),
        )
    ax.axhline(0, color="#999999", linewidth=0.7, zorder=0)
    below.bar(places, panel.n_rows[shown], width=0.9, color=_ROWS_COLOUR)
    below.set_xticks(
        *_ticks(axis, shown, schema, wording),
        rotation=40,
        ha="right",
        rotation_mode="anchor",
        fontsize=8,
    )
    if len(shown) < axis.n_bands:
        below.set_xlabel(f"the {len(shown)} largest of {axis.n_bands} bands")
    ax.tick_params(labelbottom=False, bottom=False)
    for own, label in ((ax, "effect"), (below, "rows")):
        own.set_ylabel(label)
        own.spines[["top", "right"]].set_visible(False)


def _draw_pair(ax: Axes, panel: Panel, schema: Schema, wording: Wording) -> None:
    down, across = (
        _shown_bands(axis, panel.n_rows.sum(axis=1 - at)) for at, axis in enumerate(panel.axes)
    )
    effects = panel.effects[np.ix_(down, across)][..., 0]
    reach = np.abs(effects).max() or 1.0
    image = ax.imshow(
        effects, cmap="RdBu_r", vmin=-reach, vmax=reach, origin="lower", aspect="auto"
    )
    ax.set_yticks(*_ticks(panel.axes[0], down, schema, wording, gap=False), fontsize=8)
    ticks = _ticks(panel.axes[1], across, schema, wording, gap=False)
    ax.set_xticks(*ticks, rotation=40, ha="right", rotation_mode="anchor", fontsize=8)
    ax.set(
        ylabel=_short(wording.name(panel.axes[0].column)),
        xlabel=_short(wording.name(panel.axes[1].column)),
    )
    ax.figure.colorbar(image, ax=ax)


def _shown_bands(axis: Bands, n_rows: Floats) -> Ints:
    """Return all the bands of a number, but only the largest groups of categories."""
    most = None if isinstance(axis, NumberBands) else MAX_PANEL_BANDS
    return np.sort(np.argsort(-n_rows, kind="stable")[:most])


def _places(axis: Bands, shown: Ints) -> Floats:
    """Return each band's place along the axis. Missing numbers stand a little apart."""
    gap = axis.n_ordered / MAX_PANEL_CUTS if isinstance(axis, NumberBands) else 0.0
    return np.arange(len(shown)) + gap * (shown >= axis.n_ordered)


def _ticks(
    axis: Bands, shown: Ints, schema: Schema, wording: Wording, gap: bool = True
) -> tuple[list[float], list[str]]:
    """Return places and labels: some of a number's cuts, or each group of categories."""
    if isinstance(axis, CategoryBands):
        return list(map(float, range(len(shown)))), [
            _group_label(axis, band, wording) for band in shown
        ]
    part, step = schema.columns[axis.column].date_part, len(axis.cuts) // MAX_PANEL_CUTS + 1
    has_parts = part is not None and part.name != "seconds"
    ticks = {
        at + 0.5: cast(DatePart, part).text_of(math.floor(cut) + 1) if has_parts else f"{cut:,.7g}"
        for at, cut in list(enumerate(axis.cuts.tolist()))[step // 2 :: step]
    }
    if axis.n_bands > axis.n_ordered:
        ticks[float(_places(axis, shown)[-1]) if gap else axis.n_ordered] = "missing"
    return list(ticks), list(ticks.values())


def _group_label(axis: CategoryBands, band: int, wording: Wording) -> str:
    labels = wording.labels_in(axis, band)
    if not labels:
        return "unseen" if band == axis.unseen_band else "missing"
    return _short(printable(labels[0])) + f" +{len(labels) - 1}" * (len(labels) > 1)


def _short(text: str, times: int = 1) -> str:
    """Cut a long text in the middle, since labels often differ only at their ends."""
    half = times * MAX_TICK_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[: half - 1]}…{text[-half:]}"


def as_data_uri(figure: Figure) -> str:
    """Return the figure as an SVG image in a data URI."""
    svg = io.BytesIO()
    # The browser draws the text, and has the characters that matplotlib's font lacks.
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
