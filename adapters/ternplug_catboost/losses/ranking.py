"""CatBoost's ranking losses and metrics, from their parameters under its names."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ternplug.adapter_kit import LeafMethod, LeafProblem
from ternplug.arrays import Floats
from ternplug.errors import UnsupportedConfigError
from ternplug.objectives.pairs import PairLogistic
from ternplug.objectives.queries import QuerySoftmax
from ternplug.objectives.ranking_metrics import ALL, ChanceOfFinding, MeanAveragePrecision, Ndcg
from ternplug.objectives.swaps import Noise, PairWeight, YetiRank

_CHANGES = {
    "Classic": PairWeight.GAP,
    "DCG": PairWeight.GAIN,
    "NDCG": PairWeight.NDCG,
    "MAP": PairWeight.AVERAGE_PRECISION,
}
_NOISES = {"Gumbel": Noise.LOGISTIC, "Gauss": Noise.NORMAL, "No": Noise.NONE}


def query_softmax(beta: float = 1.0, **others: float) -> QuerySoftmax:
    """`lambda` is one of Python's own words. CatBoost refuses any other name."""
    return QuerySoftmax(beta, others.get("lambda", 0.01))


def pair_logit(max_pairs: float | None = None) -> PairLogistic:
    return PairLogistic(None if max_pairs is None else int(max_pairs))


def yeti_rank(
    mode: str = "Classic",
    permutations: float = 10,
    decay: float = 0.85,
    noise: str = "Gumbel",
    noise_power: float = 1.0,
    num_neighbors: float = 1,
    top: float = -1,
    dcg_type: str = "Base",
    dcg_denominator: str = "LogPosition",
) -> YetiRank:
    for name, value, known in (("mode", mode, _CHANGES), ("noise", noise, _NOISES)):
        if value not in known:
            raise UnsupportedConfigError(
                f"YetiRank's {name}={value} is not supported; choose from {', '.join(known)}"
            )
    is_classic = mode == "Classic"  # which reads none of the last four
    return YetiRank(
        _CHANGES[mode],
        Ndcg() if is_classic else ndcg(top, dcg_type, dcg_denominator),
        n_orders=int(permutations),
        decay=decay,
        n_neighbours=1 if is_classic else _count(num_neighbors),
        noise=_NOISES[noise],
        noise_scale=noise_power,
    )


def ndcg(top: float = -1, type: str = "Base", denominator: str = "LogPosition") -> Ndcg:
    return Ndcg(_count(top), type == "Exp", denominator == "Position")


METRICS: dict[str, Any] = {
    "NDCG": ndcg,
    "MAP": lambda top=-1, border=0.5: MeanAveragePrecision(_count(top), border),
    "PFound": lambda top=-1, decay=0.85: ChanceOfFinding(_count(top), decay),
}


def _count(places: float) -> int:
    return ALL if places < 0 else int(places)


@dataclass(frozen=True)
class Centred(LeafMethod):
    """Under a loss of pairs, CatBoost takes their weighted mean off the leaves that have rows."""

    method: LeafMethod

    def values(self, problem: LeafProblem) -> Floats:
        values, weights = self.method.values(problem), problem.sums[2]
        return np.where(weights > 0, values - np.average(values, weights=weights), 0.0)
