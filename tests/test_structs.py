import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from ternplug.compute.kernels import lean_kernel
from ternplug.compute.structs import Struct


@dataclass(frozen=True, eq=False)
class Inner(Struct):
    scale: float
    is_negated: bool
    table: np.ndarray


@dataclass(frozen=True, eq=False)
class Outer(Struct):
    shift: int
    inner: Inner
    out: np.ndarray


@lean_kernel
def transform(outer):
    inner = outer.inner
    for i in range(inner.table.shape[0]):
        for j in range(inner.table.shape[1]):
            value = inner.scale * inner.table[i, j, -1] + outer.shift
            outer.out[i, j] = -value if inner.is_negated else value


@pytest.mark.parametrize("kind", [np.uint8, np.float64])
@pytest.mark.parametrize("is_negated", [False, True])
def test_a_kernel_reads_each_member_and_a_copy_has_its_own_arrays(kind, is_negated):
    table = np.arange(24, dtype=kind).reshape(2, 3, 4)
    outer = Outer(-7, Inner(0.1, is_negated, table), np.zeros((2, 3)))
    for twin in (copy.deepcopy(outer), pickle.loads(pickle.dumps(outer))):
        transform(twin)
        np.testing.assert_allclose(twin.out, (0.1 * table[..., -1] - 7) * (-1) ** is_negated)
    assert not outer.out.any()
