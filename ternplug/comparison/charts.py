"""The report's charts, drawn from a summary as SVG images that the page embeds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ternplug.comparison.arms import EXTRA_ARMS
from ternplug.comparison.summary import Summary
from ternplug.comparison.text import shown_metrics
from ternplug.comparison.tuning import CHART_PADDING, CHART_SHOWN_FALL
from ternplug.explaining.figures import as_data_uri

# The colours are from Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS: Mapping[str, str] = {
    "host": "#222222",
    "binary": "#0072b2",
    "ternary": "#d55e00",
    "auto": "#009e73",
    "host_matched": "#cc79a7",
    "host_indicators": "#e69f00",
    "additive": "#56b4e9",
}


def learning_curves(summary: Summary) -> str:
    """Draw each arm's headline metric by stages and by seconds, and return a data URI."""
    figure, (by_stage, by_seconds) = _figure()
    curves = summary["curves"]
    metric = shown_metrics(summary)[0]
    headlines = {arm: np.array(curve["headline"], np.float64) for arm, curve in curves.items()}
    for arm, curve in curves.items():
        for ax, along in ((by_stage, "stages"), (by_seconds, "seconds")):
            ax.plot(curve[along], headlines[arm], **_style(arm))
            ax.plot(curve[along][-1], headlines[arm][-1], "o", color=COLOURS[arm], markersize=4)
    sign = -1 if metric["higher_is_better"] else 1
    losses = sign * np.concatenate(list(headlines.values()))
    best = losses.min()
    worst_end = max(sign * own[-1] for own in headlines.values())
    for ax, label in ((by_stage, "trees (boosting stages)"), (by_seconds, "seconds")):
        ax.set(xlabel=label, xlim=(0, None))
        ax.set_ylabel(f"test {metric['title']}", parse_math=False)
        if 0 < (fall := losses.max() - best) < np.inf:
            top = worst_end + CHART_SHOWN_FALL * fall
            bottom = best - CHART_PADDING * (top - best)
            low, high = sorted([sign * bottom, sign * top])
            ax.set_ylim(low, high)
    by_stage.locator_params(axis="x", integer=True)
    return _with_legend(figure)


def calibration(summary: Summary) -> str:
    """Draw observed against predicted means, and the gaps between them, and return a data URI."""
    figure, (levels, gaps) = _figure()
    classifies = summary["data"]["task"] == "classification"
    predicted = "predicted probability" if classifies else "predicted value"
    for arm, bins in summary["calibration"].items():
        style: dict[str, Any] = _style(arm) | {"marker": "o", "markersize": 3}
        levels.plot(bins["predicted"], bins["observed"], **style)
        gap = [seen - said for said, seen in zip(bins["predicted"], bins["observed"], strict=True)]
        gaps.plot(bins["predicted"], gap, **style)
    middle = sum(levels.get_xlim()) / 2
    levels.axline((middle, middle), slope=1, color="#999999", linewidth=0.8, linestyle="--")
    gaps.axhline(0, color="#999999", linewidth=0.8, linestyle="--")
    levels.set(xlabel=predicted, ylabel="observed")
    gaps.set(xlabel=predicted, ylabel="observed less predicted")
    return _with_legend(figure)


def _style(arm: str) -> dict[str, Any]:
    # An extra arm can equal the host, which must show through it.
    dashes = "--" if arm in EXTRA_ARMS else "-"
    return {"label": arm, "color": COLOURS[arm], "linestyle": dashes, "linewidth": 1.3}


def _figure() -> tuple[Figure, list[Axes]]:
    # pyplot is avoided, since its global state belongs to the user.
    figure = Figure(figsize=(9.6, 3.5), layout="constrained")
    figure.subplots(nrows=1, ncols=2, gridspec_kw={"wspace": 0.08})
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#eeeeee")
        ax.tick_params(labelsize=9)
    return figure, figure.axes


def _with_legend(figure: Figure) -> str:
    """Add the legend, and return the figure as an SVG image in a data URI."""
    lines, arms = figure.axes[0].get_legend_handles_labels()
    figure.legend(lines, arms, loc="outside upper center", ncols=len(arms), frameon=False)
    return as_data_uri(figure)
