"""A progress bar for a terminal or a notebook. It stays out of pipes."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from rich import progress
from rich.console import Console

# Redrawing more often would look smoother, but would take more time from the work.
_REFRESH_SECONDS = 0.25


class Bar:
    """A progress bar that any thread may update."""

    def __init__(self, display: progress.Progress, doing: str) -> None:
        self._display, self._task = display, display.add_task(doing, total=None)

    def show(self, doing: str, done: float | None = None, total: float | None = None) -> None:
        """Set the text beside the bar and, if they are given, the work done and its total."""
        self._display.update(self._task, description=doing, completed=done, total=total)


@contextmanager
def progress_bar(doing: str, is_wanted: bool = True, delay: float = 0.0) -> Iterator[Bar]:
    """Yield a bar that appears after `delay` seconds, and is erased when the block ends.

    Nothing is drawn unless the bar `is_wanted` and the output is a terminal or a notebook.
    """
    console = Console(stderr=True)
    display = progress.Progress(
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    bar, has_ended = Bar(display, doing), Event()
    if not (is_wanted and (console.is_jupyter or console.is_terminal)):
        yield bar
        return
    draw = _draw_in_notebook if console.is_jupyter else _draw_in_terminal

    def run() -> None:
        if not has_ended.wait(delay):
            draw(display, has_ended)

    thread = Thread(target=run, name="ternplug", daemon=True)
    thread.start()
    try:
        yield bar
    finally:
        has_ended.set()
        thread.join()


def _draw_in_terminal(display: progress.Progress, has_ended: Event) -> None:
    with display:
        while not has_ended.wait(_REFRESH_SECONDS):
            display.refresh()


def _draw_in_notebook(display: progress.Progress, has_ended: Event) -> None:
    """Redraw the bar through IPython, since rich's own live display would need ipywidgets."""
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    handle.display(display.make_tasks_table(display.tasks))
    while not has_ended.wait(_REFRESH_SECONDS):
        handle.update(display.make_tasks_table(display.tasks))
    handle.update({"text/plain": ""}, raw=True)
