"""The number of threads that a job may use on this machine."""

import sys
from functools import cache, lru_cache

import joblib
from threadpoolctl import LibController, ThreadpoolController


def count_threads(wanted: int | None) -> int:
    """Return the number that the user wants, up to the cores, or else the process's own limit.

    That limit is OpenMP's, which joblib and Dask lower in their workers so that those share the
    cores. `OMP_NUM_THREADS`, threadpoolctl and a host's own settings change it too.
    """
    if wanted:
        return min(wanted, _count_cores())
    return min([_count_cores(), *(each.num_threads for each in _openmp_runtimes(len(sys.modules)))])


@cache
def _count_cores() -> int:
    return joblib.cpu_count()


@lru_cache(maxsize=1)
def _openmp_runtimes(_n_modules: int) -> list[LibController]:
    """Return the OpenMP libraries that are loaded.

    Finding them takes longer than scoring a row. The number of imported modules is the cache's key,
    so they are sought again only after an import.
    """
    return ThreadpoolController().select(user_api="openmp").lib_controllers
