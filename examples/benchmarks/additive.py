"""The additive mode beside InterpretML's EBM, and its one-page model beside a binned regression.

    python examples/benchmarks/additive.py DATA_FOLDER... --results additive.jsonl

The folders are as in `accuracy.py`. Tables of more than two classes are passed over. This needs the
`benchmark` extra.
"""

import time
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn.feature_selection import f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import protocol
import ternplug
from results import Results, markdown, protocol_parser, summarise

N_BANDS, BANDS_PER_COLUMN = 40, 5
# EBM's pairs have a cell for every two categories. With more than these, a fit takes many minutes.
MAX_CATEGORIES_FOR_EBM_PAIRS = 100


def ebm(data: protocol.Dataset, X, y, pairs: int):
    kind = ExplainableBoostingRegressor if data.is_regression else ExplainableBoostingClassifier
    return kind(interactions=pairs, n_jobs=protocol.THREADS).fit(X, y)


def ours(data: protocol.Dataset, X, y, **options):
    kind = CatBoostRegressor if data.is_regression else CatBoostClassifier
    host = kind(thread_count=protocol.THREADS, verbose=False, allow_writing_files=False)
    return ternplug.wrap(host, mode="additive", **options).fit(X, y)


def binner(values: pd.Series):
    """A function that gives quintiles, or the commonest categories and the rest. Missing is -1."""
    if values.dtype == "category":
        common = values.value_counts().index[: BANDS_PER_COLUMN - 1].tolist()
        return lambda new: pd.Index(common).get_indexer(new.astype(object))
    cuts = values.quantile(np.arange(1, BANDS_PER_COLUMN) / BANDS_PER_COLUMN).unique()
    return lambda new: np.where(new.isna(), -1, cuts.searchsorted(new))


def binned_regression(data: protocol.Dataset, X, y):
    """A logistic or linear regression on as many bands, of the columns that say most alone."""
    binners = {name: binner(X[name]) for name in X}
    bands = {name: binners[name](X[name]) for name in X}
    means = pd.DataFrame({name: pd.Series(y).groupby(bands[name]).transform("mean") for name in X})
    kept = []
    for name in X.columns[np.argsort(-f_regression(means, y)[0])]:
        own = [(name, band) for band in np.unique(bands[name])]
        kept += own if len(own) > 1 and len(kept) + len(own) <= N_BANDS else []

    def indicators(rows):
        return np.column_stack([binners[name](rows[name]) == band for name, band in kept])

    model = Ridge() if data.is_regression else LogisticRegression(max_iter=1000)
    return make_pipeline(FunctionTransformer(indicators), model).fit(X, y)


LEARNERS = {
    "EBM": partial(ebm, pairs=0),
    "EBM, ten pairs": partial(ebm, pairs=10),
    "no pairs": ours,
    "ten pairs": partial(ours, pairs=10),
    "40 bands": partial(ours, max_bands=N_BANDS),
    "40 bands, arity=2": partial(ours, max_bands=N_BANDS, arity=2),
    "binned regression": binned_regression,
}
RATIOS = [
    ("no pairs", "EBM"),
    ("ten pairs", "EBM, ten pairs"),
    ("40 bands", "EBM"),
    ("40 bands", "binned regression"),
    ("40 bands", "40 bands, arity=2"),
]


def has_large_columns(data: protocol.Dataset) -> bool:
    return any(data.X[name].nunique() > MAX_CATEGORIES_FOR_EBM_PAIRS for name in data.categorical)


def measure(fit, data: protocol.Dataset, fold: protocol.Fold) -> dict:
    rows = np.sort(np.concatenate([fold.train, fold.stop]))
    started = time.perf_counter()
    model = fit(data, data.X.iloc[rows], data.y[rows])
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "loss": protocol.held_out_loss(model, data, fold)}


def report(records: pd.DataFrame) -> None:
    logs = np.log(
        records.pivot(index=["table", "fold"], columns="learner", values=["loss", "seconds"])
    )
    means = logs.groupby("table").mean()
    pairs = {
        f"{one} against {other}": (one, other)
        for one, other in RATIOS
        if {one, other} <= {*means.loss}
    }
    losses = pd.DataFrame({name: means.loss[a] - means.loss[b] for name, (a, b) in pairs.items()})
    speeds = pd.DataFrame(
        {name: means.seconds[b] - means.seconds[a] for name, (a, b) in pairs.items()}
    )
    summary = summarise(losses).assign(
        faster=np.exp(speeds.mean()).round(1), least=np.exp(speeds.min()).round(1)
    )
    print(
        f"Loss in percent, and times faster, on {len(losses)} tables\n", markdown(summary), sep="\n"
    )


def main() -> None:
    parser = protocol_parser(__doc__, "additive.jsonl", protocols=(), seeds=1)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    parser.add_argument("--max-rows", type=int, default=6000)
    arguments = parser.parse_args()
    results = Results(arguments.results)
    warm_up = protocol.Dataset(
        "", pd.DataFrame({"x": np.arange(600.0)}), np.arange(600) % 2, [], False
    )
    for learner in arguments.learners:
        LEARNERS[learner](warm_up, warm_up.X, warm_up.y)
    for data in protocol.tables(arguments.folders, arguments.tables, arguments.max_rows):
        if data.is_regression or data.y.max() == 1:
            for fold in islice(protocol.folds(data, seed=0), arguments.folds):
                for learner in arguments.learners:
                    if learner == "EBM, ten pairs" and has_large_columns(data):
                        continue
                    key = {"table": data.name, "fold": fold.index, "learner": learner}
                    results.ensure(key, partial(measure, LEARNERS[learner], data, fold))
    report(results.frame())


if __name__ == "__main__":
    main()
