"""The borders at which numeric columns are cut, as CatBoost itself chooses them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from catboost import Pool
from scipy import sparse

from ternplug.adapter_kit import Workers, atomic_write
from ternplug.arrays import Numbers
from ternplug.data.columns import some_of
from ternplug.data.sparse import SparseNumbers, stacked
from ternplug.data.table import Categories, Table
from ternplug.encoding.features import NumericFeature
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.model.conditions import Exceeds
from ternplug.model.ensemble import Ensemble
from ternplug.model.markers import numbers_among
from ternplug_catboost.config.resolving import ResolvedOptions
from ternplug_catboost.internals import calculate_quantization_grid
from ternplug_catboost.tuning import MAX_CELLS_PER_SPARSE_POOL, QUANTILES_PER_BORDER

MAX_ROWS = 200_000  # Beyond this many rows, CatBoost too takes its borders from a sample.
LARGEST = np.finfo(np.float32).max  # As a border, it parts missing values from numbers.


class _Quantization(NamedTuple):
    border_count: int
    border_type: str
    nan_mode: str


def numeric_features(
    table: Table,
    n_rows: int,
    resolved: ResolvedOptions,
    input_borders: str | Path | None,
    workers: Workers,
) -> dict[int, NumericFeature]:
    """Return the feature of each numeric column that is read, by the column's position.

    Missing values take up one of a column's borders. In a column that has none, they go below the
    numbers. The table may be a sample of `n_rows` rows.
    """
    numeric = [p for p, column in enumerate(table.schema.columns) if not column.is_categorical]
    given = {} if input_borders is None else read_borders(input_borders)
    if others := given.keys() - numeric:
        raise UnsupportedConfigError(f"input_borders: column {min(others)} is not a numeric column")
    rows = sample_rows(table.n_rows, resolved["random_seed"])
    default = {
        "border_count": resolved["border_count"],
        "border_type": resolved["feature_border_type"],
        "nan_mode": resolved["nan_mode"],
    }
    choose = _thinned_borders if n_rows > MAX_ROWS else host_borders
    columns_by_recipe = defaultdict(list)
    for position in numeric:
        if position not in given and not table.schema.columns[position].is_ignored:
            options = resolved.quantization.get(position, default)
            recipe = _Quantization(**{name: options[name] for name in _Quantization._fields})
            columns_by_recipe[recipe].append(position)
    features = (
        feature
        for recipe, positions in columns_by_recipe.items()
        for feature in _features(table, positions, rows, recipe, choose, workers)
    )
    own = {feature.column: feature for feature in sorted(features, key=lambda f: f.column)}
    left_out = [table.schema.columns[p].name for p, feature in own.items() if len(feature.borders)]
    if input_borders is not None and left_out:
        warn(
            f"input_borders leaves out {some_of(left_out)}. They are cut as the config says, where "
            "CatBoost would disregard the config and take 32 borders"
        )
    return given | own


def with_nan_beside_markers(
    features: Mapping[int, NumericFeature], table: Table, start: Ensemble | None
) -> dict[int, NumericFeature]:
    """Return the features with missing values above the numbers wherever their markers are.

    That keeps the export small. In a column that a model to continue has cut, missing values stay
    on that model's side.
    """
    markers = numbers_among(table.schema.missing_values).values()
    if not markers and start is None:
        return dict(features)
    conditions = [c for split in (start.splits() if start else ()) for c in split.conditions]
    cuts = [c for c in conditions if isinstance(c, Exceeds)]
    is_high_in_start = {cut.column: cut.if_missing for cut in cuts if cut.threshold < np.inf}

    def placed(column: int, feature: NumericFeature) -> NumericFeature:
        is_above = len(feature.borders) > 0 and min(markers, default=-np.inf) > feature.borders[-1]
        if not is_high_in_start.get(column, is_above):
            return feature
        borders = feature.borders[feature.borders != -LARGEST]
        if len(borders) == len(feature.borders):  # The column has no missing values.
            return replace(feature, missing="high")
        return _with_nan_border(column, borders, "Max")

    return {column: placed(column, feature) for column, feature in features.items()}


def sample_rows(n_rows: int, seed: int) -> Any:
    """Return an index to the rows from which borders are taken."""
    if n_rows <= MAX_ROWS:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(n_rows, MAX_ROWS, replace=False))


def host_borders(values: Numbers, count: int, border_type: str) -> Numbers:
    """Return at most `count` ascending borders between those of `values` that are not NaN."""
    # CatBoost is several times faster on sorted input.
    numbers = np.sort(values[~np.isnan(values)])
    if count < 1 or len(numbers) == 0 or numbers[0] == numbers[-1]:
        return np.empty(0, np.float32)
    borders = np.array(calculate_quantization_grid(numbers, count, border_type), np.float32)
    # Even steps between infinities are NaN.
    return np.unique(borders[~np.isnan(borders)])


def _thinned_borders(sample: Numbers, count: int, border_type: str) -> Numbers:
    """Return borders from evenly spaced quantiles of a sample, which is quicker than from it all.

    If the quantiles give fewer than `count` borders, the whole sample is used after all.
    """
    numbers = np.sort(sample[~np.isnan(sample)])
    step = max(len(numbers) // (QUANTILES_PER_BORDER * max(count, 1)), 1)
    borders = host_borders(np.append(numbers[::step], numbers[-1:]), count, border_type)
    return borders if len(borders) == count else host_borders(numbers, count, border_type)


def _features(
    table: Table,
    positions: Sequence[int],
    rows: Any,
    recipe: _Quantization,
    choose: Callable[[Numbers, int, str], Numbers],
    workers: Workers,
) -> list[NumericFeature]:
    """Return the features of columns that share a recipe, with borders from some of the `rows`.

    The cost of a sparse column goes by its filled cells.
    """
    nan_modes = {position: _nan_mode(table, position, recipe) for position in positions}

    def borders_of(position: int) -> Numbers | None:
        """Return the borders, or None for a sparse column that is left to `_sparse_borders`."""
        stored = table.columns[position]
        assert not isinstance(stored, Categories)
        values = stored.values_then_absent() if isinstance(stored, SparseNumbers) else stored
        if not isinstance(stored, SparseNumbers):
            values = values[rows]
        elif recipe.border_type == "GreedyLogSum" and len(np.unique(values)) <= recipe.border_count:
            # This method parts all the values, however often each occurs.
            values = np.unique(values)
        elif stored.absent == 0:
            return None
        elif not np.isnan(stored.absent):
            values = table.numbers(position)[rows]
        count = recipe.border_count - (nan_modes[position] is not None)
        return choose(values, count, recipe.border_type)

    found = dict(zip(positions, workers.map(borders_of, positions), strict=True))
    with_zeros = [position for position, borders in found.items() if borders is None]
    of_zeros = _sparse_borders([table.columns[p] for p in with_zeros], table.n_rows, rows, recipe)
    return [
        _with_nan_border(position, next(of_zeros) if own is None else own, nan_modes[position])
        for position, own in found.items()
    ]


def _nan_mode(table: Table, position: int, recipe: _Quantization) -> str | None:
    """Return the column's NaN mode, or None if it has no missing values."""
    stored, name = table.columns[position], table.schema.columns[position].name
    lacks_some = isinstance(stored, SparseNumbers) and np.isnan(stored.absent)
    if not (lacks_some or table.extremes(position).has_nan):
        return None
    if recipe.nan_mode == "Forbidden":
        raise UnsupportedConfigError(
            f"column {name!r} has missing values, and nan_mode is 'Forbidden'; "
            "choose 'Min' or 'Max'"
        )
    return recipe.nan_mode


def _sparse_borders(
    columns: Sequence[Any], n_rows: int, rows: Any, recipe: _Quantization
) -> Iterator[Numbers]:
    """Yield the borders of each sparse column whose absent cells are 0, from a few at a time.

    CatBoost counts a sparse Pool's zeros without listing them, but may give each a byte.
    """
    step = MAX_CELLS_PER_SPARSE_POOL // min(n_rows, MAX_ROWS)
    for start in range(0, len(columns), step):
        matrix = stacked(columns[start : start + step], n_rows)[rows]
        found = quantize(
            Pool(sparse.csc_matrix(matrix), thread_count=1),
            border_count=recipe.border_count,
            feature_border_type=recipe.border_type,
            nan_mode=recipe.nan_mode,
        )
        for column in range(matrix.shape[1]):
            borders = found[column].borders if column in found else np.empty(0, np.float32)
            yield borders[~np.isnan(borders)]


def quantize(pool: Pool, **options: Any) -> dict[int, NumericFeature]:
    """Return the features at the borders that CatBoost chooses. The Pool loses its values."""
    with TemporaryDirectory() as folder:
        pool.quantize(**options)
        path = Path(folder, "borders.tsv")
        pool.save_quantization_borders(path)
        return read_borders(path)


def _with_nan_border(position: int, borders: Numbers, nan_mode: str | None) -> NumericFeature:
    """Return the column's feature, with a border for missing values if `nan_mode` asks for one."""
    if nan_mode in ("Min", "Max"):
        # In CatBoost's model not even NaN exceeds infinity.
        borders = borders[borders < np.inf]
        borders = np.union1d(borders, [LARGEST if nan_mode == "Max" else -LARGEST])
    return NumericFeature(position, borders, "high" if nan_mode == "Max" else "low")


def read_borders(path: str | Path) -> dict[int, NumericFeature]:
    """Read CatBoost's file of borders, whose lines hold a column, a border and any NaN mode."""
    types = {"column": int, "border": np.float32, "nan_mode": str}
    lines = pd.read_csv(path, sep="\t", names=list(types), dtype=types)
    return {
        position: _with_nan_border(position, np.unique(own["border"]), own["nan_mode"].iloc[0])
        for position, own in lines.groupby("column")
    }


def write_borders(features: Mapping[int, NumericFeature], path: str | Path) -> None:
    """Write the file that `read_borders` reads, whole or not at all."""
    lines = []
    for position, feature in features.items():
        has_nan = np.isin(feature.borders, [-LARGEST, LARGEST]).any()
        side = "Max" if feature.missing == "high" else "Min"
        nan_mode = f"\t{side}" if has_nan else ""
        lines += [f"{position}\t{border:.10g}{nan_mode}\n" for border in feature.borders]
    with atomic_write(Path(path)) as temporary:
        temporary.write_text("".join(lines))
