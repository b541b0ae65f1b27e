"""The offsets and groups that `compare` and `rewrite` take beside a host's fit call."""

from typing import Any

from ternplug.host import FitCall


def check_roles(call: FitCall, groups: Any, others: str) -> None:
    """`others` is the user's term for the call's eval sets."""
    needs = "a ranker needs each row's query"
    if call.task == "ranking" and call.train.queries is None and groups is None:
        raise ValueError(f"{needs}: give groups=, or X as the host's own container")
    if call.task == "ranking" and any(rows.queries is None for rows in call.evals):
        raise ValueError(f"{needs}, in {others} too: {_ways('groups', others)}")
    if len({rows.baseline is None for rows in (call.train, *call.evals)}) > 1:
        raise ValueError(
            f"give an offset for both X and {others}, or for neither: {_ways('offset', others)}"
        )


def _ways(role: str, others: str) -> str:
    return f"{role}= may name a column of both, or {others} may be the host's own container"
