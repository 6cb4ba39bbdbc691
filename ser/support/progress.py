"""Progress bars and messages on standard error, and tables for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table


def _console(stderr: bool) -> Console:
    # Users' labels and paths are text: no markup, and no wrapping to an imagined width.
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1000
    return console


def say(message: str) -> None:
    _console(stderr=True).print(message)


def track[Item](items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    columns = (f"{title:<9}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=_console(stderr=True), refresh_per_second=4, disable=not total) as bar:
        task = bar.add_task(title, total=total)
        for item in items:
            bar.advance(task)
            yield item


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> str:
    """The first `text_columns` columns are aligned left, and the others right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, name in enumerate(header):
        grid.add_column(name, justify="left" if number < text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(str, row))
    console = _console(stderr=False)
    with console.capture() as capture:
        console.print(grid)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())
