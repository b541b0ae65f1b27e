"""The training log, in CatBoost's layout."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats
from ternplug.objectives.monitor import Monitor


@dataclass(eq=False)
class LoggingMonitor(Monitor):
    """A monitor that prints CatBoost's log."""

    # If this function is given, it gets each line in place of standard output.
    write: Callable[[str], object] | None = None
    tells_rate: bool = False  # If so, the log begins with the learning rate.
    _started: float = field(default_factory=time.perf_counter, init=False)
    _first_stage_ended: float = field(default=0.0, init=False)

    def before_training(self, learning_rate: float) -> None:
        if self.tells_rate and self.print_period:
            self._log(f"Learning rate set to {learning_rate:g}")

    def after_stage(
        self,
        stage: int,
        n_stages: int,
        margins: Sequence[Floats],
        workers: Workers,
        is_done: Callable[[], bool],
    ) -> bool:
        stops = super().after_stage(stage, n_stages, margins, workers, is_done)
        if not self.print_period:
            return stops
        if stage == 0:
            self._first_stage_ended = time.perf_counter()
        if stage % self.print_period == 0 or stage == n_stages - 1:
            self._log(self._line(stage, n_stages))
        if self.is_out_of_patience(stage):
            self._log(f"Stopped by overfitting detector  ({self.patience} iterations wait)")
        if (stops or stage == n_stages - 1) and self.best_stage is not None:
            self._log(f"\nbestTest = {self.best_value:.10g}\nbestIteration = {self.best_stage}\n")
            if (n_kept := self.stages_to_keep(stage + 1)) <= stage:
                self._log(f"Shrink model to first {n_kept} iterations.")
        return stops

    def _line(self, stage: int, n_stages: int) -> str:
        fields = [f"{stage}:"]
        names = ["learn", *(f"test{index or ''}" for index in range(len(self.evals)))]
        shown = (self.evals[-1] if self.evals else self.train).metrics[:1]
        for name, rows in zip(names, (self.train, *self.evals), strict=True):
            recorded = self.history.get(rows.name, {})
            fields += [f"{name}: {recorded[m.name][-1]:.7f}" for m in shown if m.name in recorded]
        if self.best_stage is not None:
            fields.append(f"best: {self.best_value:.7f} ({self.best_stage})")
        now = time.perf_counter()
        # The first stage includes the encoding, and perhaps compiling.
        pace = (now - self._first_stage_ended) / stage if stage else now - self._started
        fields.append(f"total: {_duration(now - self._started)}")
        return "\t".join([*fields, f"remaining: {_duration(pace * (n_stages - 1 - stage))}"])

    def _log(self, line: str) -> None:
        if self.write is None:
            print(line, flush=True)
        else:
            self.write(f"{line}\n")


def _duration(seconds: float) -> str:
    """Return a time as CatBoost's log writes it, such as "12.3ms" or "1m 5s"."""
    if seconds >= 59.5:
        minutes, rest = divmod(round(seconds), 60)
        return f"{minutes // 60}h {minutes % 60}m {rest}s".removeprefix("0h ")
    if seconds >= 0.9995:
        return f"{seconds:.3g}s"
    return f"{seconds * 1e3:.3g}ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f}us"
