"""Progress bars, for terminals and notebooks only."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

# Takes the name of a stage, and the fraction of the whole that is done.
type Report = Callable[[str, float], None]


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Report]:
    """A bar that goes away when the work is done."""
    console = Console(stderr=True)
    shown = shown and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task(escape(title), total=1)
        yield lambda stage, done: bar.update(task, description=escape(f"{title}: {stage}"), completed=done)
