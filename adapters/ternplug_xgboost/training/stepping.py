"""A fit that its caller advances round by round."""

from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import Any, Literal, Self

import xgboost
from xgboost.callback import TrainingCallback

from ternplug.model.ensemble import Ensemble

_Order = Literal["go on", "stop", "abandon"]


class _Abandoned(BaseException):
    """Unwinds a fit whose result nobody will read."""


class SteppedFit(TrainingCallback):
    """Runs a fit in a thread, and as its callback holds it before each round.

    The thread works only while the caller waits for it, so the user's hooks never run side by side.
    Leaving the `with` block ends the thread, at the latest when its round is done.
    """

    model: Any  # what the fit gives its callbacks

    def __init__(self, fit: Callable[[TrainingCallback], Ensemble]) -> None:
        super().__init__()
        self.ensemble: Ensemble | None = None  # once the fit has ended
        self.is_finished = False  # by the caller, who may do so after the last round
        self._orders: SimpleQueue[_Order] = SimpleQueue()
        self._reports: SimpleQueue[BaseException | None] = SimpleQueue()
        self._thread = Thread(
            target=self._run, args=(fit, xgboost.get_config()), name="ternplug", daemon=True
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._orders.put("abandon")
        if self._thread.is_alive():
            self._thread.join()

    def begin(self) -> None:
        """Read the rows and the config, up to the first round."""
        self._thread.start()
        self._wait()

    def step(self) -> None:
        self._give("go on")

    def finish(self) -> None:
        if self.ensemble is None:
            self._give("stop")
        self.is_finished = True

    def before_training(self, model: Any) -> Any:
        self.model = model
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._reports.put(None)
        if (order := self._orders.get()) == "abandon":
            raise _Abandoned
        return order == "stop"

    def _give(self, order: _Order) -> None:
        self._orders.put(order)
        self._wait()

    def _wait(self) -> None:
        if (error := self._reports.get()) is not None:
            raise error

    def _run(self, fit: Callable[[TrainingCallback], Ensemble], settings: dict[str, Any]) -> None:
        try:
            xgboost.set_config(**settings)  # each thread has its own
            self.ensemble = fit(self)
        except BaseException as error:
            self._reports.put(error)
        else:
            self._reports.put(None)
