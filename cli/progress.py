"""Showing how far a long command has got."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .common import stderr


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal. In a log, a line for each quarter of a task: so none before an early refusal."""
    from rich.progress import Progress

    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        row, logged = bar.add_task("", total=1), set()

        def show(task: str, done: float) -> None:
            bar.update(row, description=task, completed=done)
            if bar.disable and done > 0 and (stage := (task, int(4 * done))) not in logged:
                logged.add(stage)
                stderr.print(f"{task} {done:.0%}")

        yield show
