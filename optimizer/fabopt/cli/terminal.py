"""Text and progress on a terminal. Users' text is never read as markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.table import Column, Table

from fabopt.solution.phrases import gap
from fabopt.stopping import Progress as SearchProgress
from fabopt.wording import printable

_PIPED_WIDTH = 2000
COMPILING = "compiling; later runs skip this"


def console(*, stderr: bool = False) -> Console:
    """Into a pipe or file, lines are not wrapped to a terminal's width."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text: Iterable[int] = (0,)
) -> Table:
    """A table without rules. Columns stand to the right, except those in `text`."""
    lefts = set(text)
    columns = [
        Column(printable(title), justify="left" if index in lefts else "right", overflow="fold")
        for index, title in enumerate(header)
    ]
    result = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        result.add_row(*map(printable, row))
    return result


def labeled(rows: Iterable[tuple[str, RenderableType]]) -> Table:
    """The body of a summary: bold labels, each beside its text or table."""
    body = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, content in rows:
        body.add_row(label, printable(content) if isinstance(content, str) else content)
    return body


def under(label: str, sentences: Iterable[str]) -> list[tuple[str, str]]:
    """Rows for `labeled` that share one label."""
    return [("" if index else label, text) for index, text in enumerate(sentences)]


def show(*renderables: object) -> None:
    """Prints on standard output, without the spaces that pad a table's lines."""
    screen = console()
    with screen.capture() as capture:
        for renderable in renderables:
            screen.print(renderable)
    text = "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "replace").decode(encoding))


def news(search: SearchProgress) -> str:
    if search.objective is None:
        return search.activity
    if not search.bound:
        return f"{search.activity}; a design is in hand"
    distance = gap(abs(search.objective / search.bound - 1))
    return f"{search.activity}; the best so far is within {distance} of the bound"


@contextmanager
def progress_line(title: str) -> Iterator[Callable[[str], None]]:
    """A line on standard error, if that is a terminal. Yields the function that sets its text."""
    if not sys.stderr.isatty():
        yield lambda news: None
        return
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from fabopt.jit import on_compile

    text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
    columns = SpinnerColumn(), TimeElapsedColumn(), text
    screen = console(stderr=True)
    with Progress(*columns, console=screen, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(printable(title))

        def tell(news: str) -> None:
            progress.update(task, description=printable(f"{title}: {news}"))

        with on_compile(lambda: tell(COMPILING)):
            yield tell
