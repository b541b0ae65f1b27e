"""Inside the learner: where a tree's time goes, and what the fast search gives up.

    python examples/benchmarks/kernels.py DATA_FOLDER

This reaches into private modules. It compiles afresh, since cached kernels do not show their code.
"""

import argparse
import os
import re
import sys
import tempfile
import time
import timeit
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

import generated
import protocol
from learners import catboost_config
from speed import MILLION, make

N_TREES = 100
# Packed arithmetic on x86. Moves do not count: every kernel copies its arguments with them.
VECTOR_ARITHMETIC = re.compile(r"\bv(p(add|sub|cmp)\w+|(add|sub|mul|div|fmadd\d+)p[sd])\s.*%[yz]mm")


def bare_update_nanoseconds() -> float:
    """The floor: updates of four histograms, with everything in the first cache."""
    import numba

    @numba.njit
    def add(bins, values, cells):
        for row in range(len(values)):
            value = values[row]
            for feature in range(4):
                cells[feature, bins[feature, row]] += value

    bins = np.random.default_rng(0).integers(0, 256, (4, 2048), np.uint8)
    arrays = bins, np.ones(2048, np.int64), np.zeros((4, 264), np.int64)
    return 1e9 * np.median(timeit.repeat(lambda: add(*arrays), number=500)) / 500 / bins.size


def profile() -> None:
    from numba.core.dispatcher import Dispatcher

    from ternplug.boosting import loop
    from ternplug.tree.histogram import Histograms

    make("ours-catboost", n_trees=2).fit(*generated.numeric(5000))
    seconds, updates, update = Counter(), [], Histograms.update

    def timed(function):
        def call(*arguments):
            started = time.perf_counter()
            result = function(*arguments)
            seconds[function] += time.perf_counter() - started
            return result

        return call

    def counted_update(self, words):
        updates.append(self._rows_per_block.sum() * len(words.features))
        update(self, words)

    boost, set_up = loop.boost, loop.Booster.__init__
    with ExitStack() as patches:
        patches.enter_context(patch.object(Histograms, "update", counted_update))
        patches.enter_context(patch("ternplug.fitting.boost", timed(boost)))
        patches.enter_context(patch.object(loop.Booster, "__init__", timed(set_up)))
        for name, module in list(sys.modules.items()):
            if name.startswith(("ternplug.tree", "ternplug.objectives")):
                for key, value in list(vars(module).items()):
                    if isinstance(value, Dispatcher):
                        patches.enter_context(patch.object(module, key, timed(value)))
        make("ours-catboost", threads=1, n_trees=N_TREES).fit(*generated.numeric(MILLION))

    rest = seconds.pop(boost) - seconds.pop(set_up)
    print(f"a tree on a million rows, one thread: {1000 * rest / N_TREES:.1f} ms")
    for kernel, total in seconds.most_common():
        rest -= total
        has_vectors = any(map(VECTOR_ARITHMETIC.search, kernel.inspect_asm().values()))
        name = f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}"
        print(f"  {name:34}{1000 * total / N_TREES:6.2f} ms  {'vector arithmetic' * has_vectors}")
        if name == "histogram._update":
            per_update = 1e9 * total / sum(updates)
    print(f"  {'Python and numpy':34}{1000 * rest / N_TREES:6.2f} ms")
    print(f"updates per row and feature: {sum(updates) / N_TREES / MILLION / 28:.2f}")
    print(f"an update: {per_update:.2f} ns, and in a bare loop {bare_update_nanoseconds():.2f} ns")


def search_quality(folder: Path) -> None:
    """At each level of a ternary fit, search the same histograms exhaustively as well."""
    import ternplug
    from ternplug.tree import splitter
    from ternplug.tree.choice import choose_splits
    from ternplug.tree.search import NO_SCORE, SCORE, search_features

    def choose_both_ways(candidates, *arguments):
        *standings, shapes, nodes, rules, finalists, _, winners = arguments
        is_offered, every_pair = candidates[:, :, 0, SCORE] > NO_SCORE, candidates.copy()
        exhaustive = rules._replace(is_exhaustive=True)
        features, no_noise = np.flatnonzero(is_offered), np.zeros_like(standings[-1])
        search_features(features, shapes, nodes, is_offered, True, exhaustive, no_noise, every_pair)
        gains = []
        for each in (every_pair, candidates):
            choose_splits(each, *arguments)
            gains.append(finalists["gain"][0, winners[0]])
        shares.append(gains[1] / gains[0])

    for name in ("adult", "bank", "amazon"):
        data, shares = protocol.load(folder, name), []
        host = catboost_config(data, 0).set_params(iterations=N_TREES, random_strength=0)
        with patch.object(splitter, "choose_splits", choose_both_ways):
            ternplug.wrap(host, arity=3, split_score="NewtonL2").fit(data.X, data.y)
        print(f"{name}: the fast search finds {np.mean(shares):.2%} of the exhaustive gain")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache  # before numba is first imported
        profile()
        search_quality(folder)


if __name__ == "__main__":
    main()
