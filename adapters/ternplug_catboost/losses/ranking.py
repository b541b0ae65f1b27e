"""CatBoost's ranking losses and metrics. Each function takes CatBoost's names and defaults."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ternplug.adapter_kit import LeafMethod, LeafProblem
from ternplug.arrays import Floats
from ternplug.errors import UnsupportedConfigError
from ternplug.objectives.pairs import PairLogistic
from ternplug.objectives.queries import QuerySoftmax
from ternplug.objectives.ranking_metrics import ALL, MeanAveragePrecision, Ndcg, PFound
from ternplug.objectives.swaps import Noise, PairWeight, YetiRank

_PAIR_WEIGHTS = {
    "Classic": PairWeight.GAP,
    "DCG": PairWeight.GAIN,
    "NDCG": PairWeight.NDCG,
    "MAP": PairWeight.AVERAGE_PRECISION,
}
_NOISES = {"Gumbel": Noise.LOGISTIC, "Gauss": Noise.NORMAL, "No": Noise.NONE}


def query_softmax(beta: float = 1.0, **others: float) -> QuerySoftmax:
    """Return `QuerySoftMax`. Its `lambda` comes in `others`, since Python reserves that word.

    CatBoost refuses any other name.
    """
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
    for name, value, known in (("mode", mode, _PAIR_WEIGHTS), ("noise", noise, _NOISES)):
        if value not in known:
            raise UnsupportedConfigError(
                f"YetiRank's {name}={value} is not supported; choose from {', '.join(known)}"
            )
    # The classic mode reads none of `num_neighbors`, `top`, `dcg_type` and `dcg_denominator`.
    is_classic = mode == "Classic"
    return YetiRank(
        _PAIR_WEIGHTS[mode],
        Ndcg() if is_classic else ndcg(top, dcg_type, dcg_denominator),
        n_orders=int(permutations),
        decay=decay,
        n_neighbours=1 if is_classic else _count(num_neighbors),
        noise=_NOISES[noise],
        noise_scale=noise_power,
    )


def ndcg(top: float = -1, type: str = "Base", denominator: str = "LogPosition") -> Ndcg:
    return Ndcg(_count(top), is_exponential=type == "Exp", is_by_position=denominator == "Position")


METRICS: dict[str, Any] = {
    "NDCG": ndcg,
    "MAP": lambda top=-1, border=0.5: MeanAveragePrecision(_count(top), border),
    "PFound": lambda top=-1, decay=0.85: PFound(_count(top), decay),
}


def _count(places: float) -> int:
    """Return a number of places in a ranking. CatBoost writes a negative one for all of them."""
    return ALL if places < 0 else int(places)


@dataclass(frozen=True)
class Centred(LeafMethod):
    """A leaf method that subtracts the weighted mean from the leaves that have rows.

    CatBoost does so under a loss of pairs.
    """

    method: LeafMethod

    def values(self, problem: LeafProblem) -> Floats:
        values, weights = self.method.values(problem), problem.sums[2]
        return np.where(weights > 0, values - np.average(values, weights=weights), 0.0)
