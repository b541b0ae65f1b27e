"""`compare`, and the `Comparison` that it returns."""

import html
import json
import os
import uuid
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import pandas as pd

from ternplug.boosting.options import Mode, Options
from ternplug.comparison.arms import EXTRA_ARMS, Study
from ternplug.comparison.folds import design_folds
from ternplug.comparison.running import run_folds
from ternplug.comparison.sample import read_sample
from ternplug.comparison.summary import Summariser, Summary
from ternplug.comparison.text import render_text
from ternplug.comparison.tuning import DEFAULT_FOLDS
from ternplug.data.collecting import collected
from ternplug.data.lazy import find_lazy, warn_of_collecting
from ternplug.data.sources import with_pandas_frames
from ternplug.host import RawRows, host_of
from ternplug.reading.roles import Roles
from ternplug.support.files import atomic_write
from ternplug.tree.settings import Score


class Comparison:
    """The result of `compare`. It prints as a table, and shows as the report in a notebook."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    def to_frame(self) -> pd.DataFrame:
        """Return the metrics, size and times of each arm on each fold of each repeat."""
        metrics = {metric["key"]: float for metric in self._summary["metrics"]}
        return pd.DataFrame(self._summary["folds"]).astype(metrics)

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """Write every figure of the report."""
        _write(path, json.dumps(self._summary, indent=1, allow_nan=False))

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one file that opens offline."""
        _write(path, self._html())

    def _html(self) -> str:
        from ternplug.comparison.report import render_html  # matplotlib is slow to import.

        return render_html(self._summary)

    def _repr_html_(self) -> str:
        # An iframe keeps the report's styles and the notebook's apart.
        return (
            f'<iframe sandbox title="ternplug comparison" srcdoc="{html.escape(self._html())}" '
            'style="width: 100%; height: 50em; border: 0"></iframe>'
        )

    def __repr__(self) -> str:
        return render_text(self._summary)


def compare(
    host: Any,
    X: Any,
    y: Any = None,
    *,
    cat_features: Sequence[int | str] | None = None,
    sample_weight: Any = None,
    cv: Any = DEFAULT_FOLDS,
    groups: Any = None,
    time: Any = None,
    offset: Any = None,
    test: Any = None,
    repeats: int = 1,
    seed: int = 0,
    extra_arms: Iterable[str] = (),
    mode: Mode = "fast",
    levels: Literal["round", "floor"] | int = "round",
    split_score: Score | None = None,
    gamma: float | None = None,
    missing_values: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Train a host's config by the host and by ternplug, on the same folds, and compare them.

    The arms are `host`, and ternplug at each arity: `binary`, `ternary` and `auto`. In each fold
    15% of the training part decides when to stop; the test rows decide nothing. The rows to stop on
    are the latest 15% if there is a `time`, if the config says that the rows are in time order, or
    if all folds of `cv` test on rows after those they train on.

    The headline is the config's `eval_metric` or, without one, a metric that suits its loss.

    Parameters
    ----------
    host : CatBoost or XGBoost estimator
        Only its parameters are read.
    X, y, cat_features, sample_weight
        These are read as in `fit`, so X may be the host's own container. Weights count in the
        metrics too.
    cv : int, scikit-learn splitter, or pairs of training and test positions
        A number gives shuffled folds, stratified for classes.
    groups : array, or the name of a column of X
        Rows of one group stay on one side of every split, and target statistics read only other
        groups. For a ranker they are the queries. A named column is no feature.
    time : array, or the name of a column of X
        Each fold is tested on later rows than it trains on. With `groups` too, those rows are of
        other groups. A named column is no feature, except that dates still give their parts.
    offset : array, or the name of a column of X
        It is added to each row's margin, as a log exposure is. A named column is no feature.
    test : (X_test, y_test), or the host's own container
        A fixed test set, in place of `cv`. Its offsets and queries are in the named columns.
    repeats : int
        Run everything this many times with new seeds, and with new folds if they are shuffled.
    seed : int
        It decides the folds and the further seeds. The first repeat keeps the config's own seed.
    extra_arms : some of "host_matched", "host_indicators" and "additive"
        The host at a depth that gives as many leaves as ternplug has; the host with a
        missing-value indicator for each numeric column that needs one; and the additive mode.
    mode, levels, split_score, gamma, missing_values
        These are passed to `wrap`. With `mode="best"` each of our arms is a portfolio of the same
        number of fits, so `auto` against `binary` is what the third branch adds to a portfolio.
    n_jobs : int
        The number of folds to run at once, through joblib and whichever of its backends is active.
    progress : bool
        Show a progress bar if standard error is a terminal.
    """
    adapter = host_of(host)
    extra = _read_extra_arms(extra_arms)
    scheme: Literal["time"] | None = "time" if time is not None and mode == "reference" else None
    options = Options(mode=mode, levels=levels, split_score=split_score, gamma=gamma, scheme=scheme)
    if find_lazy((X, test)):
        warn_of_collecting("compare cuts its folds in memory")
    roles = {"time": time, "groups": groups, "offset": offset}
    rows = collected({"X": X, "y": y, "sample_weight": sample_weight, "test": test, "named": roles})
    rows = with_pandas_frames(rows)
    listed = () if cat_features is None else cat_features
    data = RawRows(rows["X"], rows["y"], rows["sample_weight"], categorical=listed)
    # Every fit would repeat each warning, so they are gathered and given once.
    with warnings.catch_warnings(record=True) as caught:
        sample = read_sample(
            host=adapter,
            estimator=host,
            data=data,
            test=rows["test"],
            missing_values=missing_values,
            roles=Roles(**rows["named"]),
        )
        design = design_folds(sample, cv, repeats, seed)
        study = Study(
            host_name=adapter.name,
            estimator=host,
            sample=sample,
            options=options,
            extra_arms=extra,
            token=uuid.uuid4().hex,
        )
        results = run_folds(study, design.folds, n_jobs, progress)
    distinct = {str(warning.message): warning.category for warning in caught}
    for message, category in distinct.items():
        warnings.warn(message, category, stacklevel=2)
    summariser = Summariser(study, design, results)
    return Comparison(summariser.summary(seed=seed, n_jobs=n_jobs, warnings=list(distinct)))


def _read_extra_arms(given: Iterable[str]) -> tuple[str, ...]:
    """Check the names of the extra arms, and return them in the order of `EXTRA_ARMS`."""
    names = {given} if isinstance(given, str) else set(given)
    if unknown := names.difference(EXTRA_ARMS):
        raise ValueError(
            f"unknown extra arm {unknown.pop()!r}; choose from {', '.join(EXTRA_ARMS)}"
        )
    return tuple(arm for arm in EXTRA_ARMS if arm in names)


def _write(path: str | os.PathLike[str], text: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
