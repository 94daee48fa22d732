"""Messages and progress for people. All of it goes to standard error, never into the results."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def print_message(message: str) -> None:
    from rulecast_stream.core.text import one_line

    print(one_line(message), file=sys.stderr, flush=True)


def print_warning(message: str) -> None:
    print_message(f"rulecast: {message}")


@contextmanager
def progress(stage: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner on a terminal, and nothing elsewhere. Yields a way to change its text."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from rulecast_stream.core.text import one_line

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:
        task = display.add_task(stage, total=None)
        yield lambda text: display.update(task, description=one_line(text))
