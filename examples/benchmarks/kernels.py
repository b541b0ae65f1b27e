"""Inside the learner: where a tree's time goes, and what the fast search gives up.

    python examples/benchmarks/kernels.py DATA_FOLDER

This reaches into private modules.
"""

import argparse
import time
import timeit
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from functools import partialmethod
from pathlib import Path
from unittest.mock import patch

import numpy as np

import generated
import protocol
import ternplug
from learners import catboost_config
from speed import MILLION, make
from ternplug.backends.memory.grower import MemoryGrower
from ternplug.compute.team import ALONE
from ternplug.tree import steps

N_TREES = 100
STEP_NAMES = {
    steps.SAMPLE: "sampling, and all between trees",
    steps.GATHER: "packing the sample",
    steps.BUILD: "building histograms",
    steps.SCREEN: "subtracting and screening",
    steps.FIND: "searching",
    steps.SELECT: "selecting",
    steps.PARTITION: "partitioning",
}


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


def watching(after_step):
    """Have every tree grown step by step, with a call after each."""
    return patch.object(
        MemoryGrower, "grow", partialmethod(MemoryGrower.grow, after_step=after_step)
    )


def profile() -> None:
    make("ours-catboost", n_trees=2).fit(*generated.numeric(5000))
    seconds, updates, clock = Counter(), [], [0.0]

    def note(space, step):
        if clock[0]:
            seconds[STEP_NAMES.get(step, "all else")] += time.perf_counter() - clock[0]
        if step == steps.BUILD:
            nodes = space.nodes.table[space.nodes.open[: space.tree[0].n_open]]
            updates.append((nodes["n_rows"] * nodes["is_built"]).sum() * len(space.search.features))
        clock[0] = time.perf_counter()

    with watching(note):
        make("ours-catboost", threads=1, n_trees=N_TREES).fit(*generated.numeric(MILLION))
    print(f"a tree on a million rows, one thread: {1000 * seconds.total() / N_TREES:.1f} ms")
    for name, total in seconds.most_common():
        print(f"  {name:34}{1000 * total / N_TREES:6.2f} ms")
    per_update = 1e9 * seconds[STEP_NAMES[steps.BUILD]] / sum(updates)
    print(f"updates per row and feature: {sum(updates) / N_TREES / MILLION / 28:.2f}")
    print(f"an update: {per_update:.2f} ns, and in a bare loop {bare_update_nanoseconds():.2f} ns")


def search_quality(folder: Path) -> None:
    """At each level of a ternary fit, search a copy of the same histograms exhaustively as well."""

    def compare(space, step):
        winner = 2 * space.nodes.open[0]
        if step == steps.BUILD:
            twin = deepcopy(replace(space, params=replace(space.params, is_exhaustive=True)))
            while steps.take_steps(ALONE, steps.StepKernels.of(twin), twin, True) != steps.SELECT:
                pass
            exhaustive.append(twin.search.splits[winner].gain)
        elif step == steps.SELECT:
            fast.append(space.search.splits[winner].gain)

    for name in ("adult", "bank", "amazon"):
        data, fast, exhaustive = protocol.load(folder, name), [], []
        host = catboost_config(data, 0).set_params(iterations=N_TREES, random_strength=0)
        with watching(compare):
            ternplug.wrap(host, arity=3, split_score="NewtonL2").fit(data.X, data.y)
        share = np.mean(np.divide(fast, exhaustive))
        print(f"{name}: the fast search finds {share:.2%} of the exhaustive gain")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    profile()
    search_quality(folder)


if __name__ == "__main__":
    main()
