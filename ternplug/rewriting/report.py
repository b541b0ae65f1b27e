"""What `rewrite` did to a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from ternplug.model.ensemble import Ensemble
from ternplug.model.naming import unnamed_text
from ternplug.model.wording import printable
from ternplug.rewriting.tuning import MIN_GAIN_IN_STANDARD_ERRORS


@dataclass(frozen=True)
class Size:
    """The size of a model. `depth` is the mean over its trees, and the rest are totals."""

    splits: int
    ternary_splits: int
    depth: float
    leaves: int

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        branches = [split.n_branches for split in ensemble.splits()]
        depth = sum(tree.depth for tree in ensemble.trees) / max(len(ensemble.trees), 1)
        leaves = sum(tree.n_leaves for tree in ensemble.trees)
        return cls(len(branches), branches.count(3), depth, leaves)


class HoldoutResult(NamedTuple):
    """The host's metric for the fused and the refined model, on rows that refining did not see.

    `rows` describes those rows in words, and `noise` is the standard error of the gain.
    """

    rows: str
    metric: str
    fused: float
    refined: float
    higher_is_better: bool
    noise: float = 0.0

    @property
    def gain(self) -> float:
        return self.refined - self.fused if self.higher_is_better else self.fused - self.refined

    @property
    def clear_gain(self) -> float:
        """The gain less an allowance for noise. The refined model wins if this is positive."""
        return self.gain - MIN_GAIN_IN_STANDARD_ERRORS * self.noise

    def __str__(self) -> str:
        return (
            f"{printable(self.metric)} on {self.rows}: {self.fused:.6g} fused, "
            f"{self.refined:.6g} refined; gain {self.gain:.3g}, standard error {self.noise:.2g}"
        )


@dataclass(frozen=True, repr=False)
class RewriteReport:
    """The model's size at each step. Without data, `refined` is None and there are no trials."""

    original: Size
    fused: Size
    refined: Size | None = None
    trials: tuple[HoldoutResult, ...] = ()
    # Given a table, this has the result of `count_unnamed_keys`.
    unnamed_keys: Mapping[str, tuple[int, int]] | None = None

    @property
    def n_fused(self) -> int:
        """The number of pairs of binary splits that became one ternary split."""
        return self.original.splits - self.fused.splits

    @property
    def n_added(self) -> int:
        """The number of third branches that refining added, whether or not its model was kept."""
        return (self.refined or self.fused).ternary_splits - self.fused.ternary_splits

    @property
    def is_refined(self) -> bool:
        """True if the refined model won every trial, and so is the one that was returned."""
        return bool(self.trials) and all(trial.clear_gain > 0 for trial in self.trials)

    def __repr__(self) -> str:
        lines = [f"{'':8} {'splits':>9} {'ternary':>9} {'mean depth':>11} {'leaves':>11}"]
        for name in ("original", "fused", "refined"):
            if size := getattr(self, name):
                lines.append(
                    f"{name:8} {size.splits:9,} {size.ternary_splits:9,} {size.depth:11.2f} "
                    f"{size.leaves:11,}"
                )
        lines += ["", f"Pairs of splits fused, with predictions unchanged: {self.n_fused:,}"]
        if self.unnamed_keys is not None:
            lines.append(
                f"{unnamed_text(self.unnamed_keys)}."
                if self.unnamed_keys
                else "Keys that the table did not name: 0"
            )
        if self.refined:
            lines.append(f"Third branches added by refining: {self.n_added:,}")
            lines += [*map(str, self.trials), self._outcome()]
        return "\n".join(lines)

    def _outcome(self) -> str:
        if self.is_refined:
            return "Kept the refined model."
        if all(trial.gain > 0 for trial in self.trials):
            return (
                f"Kept the fused model: a gain within {MIN_GAIN_IN_STANDARD_ERRORS} standard "
                "errors may be noise. More rows to judge on would tell."
            )
        return "Kept the fused model: refining did not make it better."
