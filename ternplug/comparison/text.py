"""A summary in words and as a plain table. The report shares its sentences and number formats."""

import math

from ternplug.comparison.summary import QUESTIONS, Summary
from ternplug.comparison.tuning import SAME_SPEED_RATIO
from ternplug.model.wording import printable
from ternplug.support.text_tables import table

ABSENT = "n/a"

# The blanks take a form of "to be" and a form of "to show", in that order.
_VERDICT_PHRASES = {
    "better": "{0} better than",
    "worse": "{0} worse than",
    "no measurable difference": "{1} no measurable difference from",
}


def number(value: float | None, like: float | None = None, sign: str = "") -> str:
    """Format a value with enough decimals to show four digits of `like`, or else of itself."""
    if value is None:
        return ABSENT
    scale = abs(value if like is None else like)
    decimals = 3 - math.floor(math.log10(scale)) if scale else 0
    return f"{value:{sign},.{max(decimals, 0)}f}" if decimals < 10 else f"{value:{sign}.3g}"


def relative(difference: Summary, key: str = "mean", sign: str = "+") -> str:
    """Format one of a difference's figures as a percentage of the baseline's value."""
    if difference[key] is None or not difference["baseline_value"]:
        return ABSENT
    return f"{difference[key] / abs(difference['baseline_value']):{sign}.2%}"


def relative_interval(difference: Summary) -> str:
    if difference["low"] is None:
        return ABSENT
    return f"{relative(difference, 'low')} to {relative(difference, 'high')}"


def speed(ratio: float) -> str:
    """Return the words for an arm that fits `ratio` times as fast as another, after its name."""
    if ratio > SAME_SPEED_RATIO:
        return f"fits {ratio:,.1f} times as fast"
    if ratio < 1 / SAME_SPEED_RATIO:
        return f"takes {1 / ratio:,.1f} times as long to fit"
    return "fits about as fast"


def shown_metrics(summary: Summary) -> list[Summary]:
    """Return the headline metric, then the config's other metrics, and then the standard ones."""
    keys = [metric["key"] for metric in summary["metrics"]]
    first = keys.index(summary["headline"])
    return [m for m in summary["metrics"][first:] + summary["metrics"][:first] if m["is_shown"]]


def headline_differences(summary: Summary) -> dict[tuple[str, str], Summary]:
    """Return the differences in the headline metric, keyed by (arm, baseline)."""
    own = (d for d in summary["differences"] if d["metric"] == summary["headline"])
    return {(d["arm"], d["baseline"]): d for d in own}


def gain_side(metric: Summary) -> str:
    """Return the side of zero on which a change in this metric is a gain."""
    return "above" if metric["higher_is_better"] else "below"


def headline(summary: Summary) -> str:
    """Return one sentence that gives the verdicts on ternplug and on the third branch."""
    against_host, ternary, _ = (headline_differences(summary)[q]["verdict"] for q in QUESTIONS)
    host = summary["settings"]["estimator"]
    return (
        f"ternplug {_VERDICT_PHRASES[against_host].format('is', 'shows')} {host} "
        f"and {speed(summary['verdict']['fit_speed'])}, "
        f"{'and' if against_host == ternary else 'while'} "
        f"ternary splits {_VERDICT_PHRASES[ternary].format('are', 'show')} binary ones."
    )


def caveat(summary: Summary) -> str | None:
    """Return a warning if some arms ran out of trees, since the headline may then mislead."""
    if not (arms := summary["verdict"]["out_of_trees"]):
        return None
    who = "Every arm" if len(arms) == len(summary["arms"]) else f"Some arms ({', '.join(arms)})"
    return (
        f"{who} ran out of trees while still improving, so the verdict favours whichever learns "
        "sooner. Give the config more trees to see where each ends up."
    )


def scope(summary: Summary) -> str:
    """Describe the data, the folds and the mode in a few sentences."""
    data, protocol = summary["data"], summary["protocol"]
    task = data["task"] if data["classes"] is None else f"{len(data['classes'])} classes"
    task += f" of {data['targets']:,} targets" if data["targets"] > 1 else ""
    task += f" in {data['queries']:,} queries" if data["queries"] else ""
    task += ", with an offset" if data["has_offset"] else ""
    repeats = f", repeated {protocol['repeats']} times" if protocol["repeats"] > 1 else ""
    stopping = " Stopping: on the latest training rows." if protocol["stops_on_latest"] else ""
    return (
        f"{data['rows']:,} rows, {len(data['numeric']):,} numeric and "
        f"{len(data['categorical']):,} categorical columns, {task}. "
        f"Folds: {protocol['folds']}{repeats}.{stopping} "
        f"Mode: {summary['settings']['options']['mode']}."
    )


def render_text(summary: Summary) -> str:
    """Return the text that a `Comparison` prints."""
    protocol, metric = summary["protocol"], shown_metrics(summary)[0]
    notes = (
        f"Means over folds. A change in {printable(metric['title'])} {gain_side(metric)} zero is "
        f"a gain. Intervals: {protocol['interval']}.\n"
        "Seed alone: the typical gap on one fold when only the baseline's seed changes.\n"
        f"Fit times leave out {protocol['warm_up_seconds']:.1f} s of compiling and warming up."
    )
    parts = [scope(summary), _arms(summary), _differences(summary), notes]
    return "\n\n".join(filter(None, [*parts, caveat(summary), headline(summary)]))


def _arms(summary: Summary) -> str:
    metrics, host = shown_metrics(summary)[:2], summary["arms"]["host"]
    header = [
        "arm",
        *(printable(m["title"]) for m in metrics),
        "trees",
        "leaves",
        "ternary splits",
        "fit s",
    ]
    rows = [
        [
            name,
            *(number(arm[m["key"]], host[m["key"]]) for m in metrics),
            f"{arm['trees']:,.0f}",
            f"{arm['leaves']:,.0f}",
            f"{arm['ternary_share']:.0%}",
            f"{arm['fit_seconds']:.2f}",
        ]
        for name, arm in summary["arms"].items()
    ]
    return table([header, *rows], alignments="<" + ">" * (len(header) - 1))


def _differences(summary: Summary) -> str:
    title = printable(shown_metrics(summary)[0]["title"])
    header = [title, "change", "95% interval", "seed alone", "fit speed", "verdict"]
    rows = [
        [
            f"{arm} against {baseline}",
            relative(difference),
            relative_interval(difference),
            relative(difference, "seed_spread", sign=""),
            f"{difference['fit_speed']:,.2f}x",
            difference["verdict"],
        ]
        for (arm, baseline), difference in headline_differences(summary).items()
    ]
    return table([header, *rows], alignments="<>>>><")
