"""What a fit on a cluster says of its columns, and scoring in another form than training's."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ternplug import TernplugWarning, wrap
from tests.cluster.clusters import SHORT, SMALL_SAMPLE, cut, regressor

pytestmark = pytest.mark.slow


@pytest.mark.usefixtures("client", "small_sample")
def test_ids_are_named_once_and_by_the_whole_table():
    rows = np.arange(15 * SMALL_SAMPLE)
    # A sample seldom has both rows of a customer.
    X = pd.DataFrame({"order": rows, "customer": rows // 2, "day": 20231200 + rows % 31})
    model = wrap(regressor("catboost", **SHORT))
    with pytest.warns(TernplugWarning, match=r"text: 'order'\. .* numbers: 'day'\.") as caught:
        model.fit(cut(X, len(X) // 3), rows % 31.0, cat_features=["order", "customer"])
    assert len(caught) == 1


@pytest.mark.usefixtures("client")
def test_a_model_of_sparse_rows_scores_a_dense_dask_array():
    cells = np.random.default_rng(0).poisson(0.4, (300, 3)) * 1.0
    matrix = sparse.csr_matrix(cells)
    model = wrap(regressor("xgboost", **SHORT)).fit(matrix, 1.0 * (cells[:, 0] > 0))
    np.testing.assert_array_equal(model.predict(da.from_array(cells, 100)), model.predict(matrix))
