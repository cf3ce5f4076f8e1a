"""Terminal output. User text is printed literally, without markup or control codes."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

from episodic.cli.option_hints import format_cli_message
from episodic.errors import OptionHint
from episodic.formatting import escape_control_characters

command_options: ContextVar[Collection[str]] = ContextVar("command_options", default=())


def format_message(message: object, hints: Iterable[OptionHint]) -> str:
    return format_cli_message(message, hints, command_options.get())


def to_plain_text(text: str, style: str = "") -> Text:
    encoding = sys.stdout.encoding or "utf-8"
    return Text(escape_control_characters(text).encode(encoding, "replace").decode(encoding), style)


def print_message(text: str = "", style: str = "") -> None:
    Console().print(to_plain_text(text, style), soft_wrap=True)


def print_error(message: str) -> None:
    Console(stderr=True).print(
        to_plain_text("Error: ", "bold red") + to_plain_text(message), soft_wrap=True
    )


@contextmanager
def report_progress(initial_message: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner if stderr is a terminal. Yield a function that updates its message."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda text: None
        return
    with console.status(to_plain_text(initial_message)) as status:
        yield lambda text: status.update(to_plain_text(text))


def print_pairs(pairs: Mapping[str, str]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", overflow="fold")
    table.add_column(overflow="fold")
    for name, text in pairs.items():
        table.add_row(to_plain_text(name), to_plain_text(text))
    Console().print(table)
