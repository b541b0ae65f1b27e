"""The stage loop of a fit that a monitor watches."""

from ternplug.boosting.booster import Booster
from ternplug.objectives.monitor import Monitor
from ternplug.support.deadline import Deadline


class StageLoop:
    """A loop that adds the plan's stages to a booster, until a monitor or deadline stops it."""

    def __init__(self, booster: Booster, monitor: Monitor, deadline: Deadline) -> None:
        self.booster, self._monitor, self._deadline = booster, monitor, deadline
        watched = booster.rows.permutations[-1], *booster.rows.evals
        self._margins = [rows.margin_getter(monitor, number) for number, rows in enumerate(watched)]
        self._is_running = booster.plan.n_stages > 0
        monitor.before_training(booster.plan.learning_rate)

    def step(self) -> bool:
        """Add a stage unless the fit has ended, and return whether another may follow."""
        if self._is_running:
            booster, plan = self.booster, self.booster.plan
            scheduled = self._monitor.scheduled_rate
            rate = plan.learning_rate if scheduled is None else scheduled
            booster.add_planned_stage(rate)
            self._is_running = not self._monitor.after_stage(
                stage=booster.n_stages - 1,
                n_stages=plan.n_stages,
                margins=[margin() for margin in self._margins],
                workers=booster.rows.workers,
                is_done=lambda: booster.is_done(self._deadline),
            )
        return self._is_running

    def finish(self) -> int:
        """End the fit here, and return how many of its stages the monitor keeps."""
        self._is_running = False
        self._monitor.after_training()
        return self._monitor.stages_to_keep(self.booster.n_stages)
