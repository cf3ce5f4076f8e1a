"""The `episodic` command."""

import atexit
import gc
import io
import sys
import warnings

from episodic.cli.commands import app
from episodic.cli.terminal import format_message, print_error
from episodic.errors import EpisodicError
from episodic.io.files import handle_termination_signals


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and print any user error as one message without a traceback."""
    sys.stdout = sys.stdout or io.StringIO()  # a closed stream is None
    sys.stderr = sys.stderr or io.StringIO()
    # Avoid repeated garbage collection passes over the many long-lived cells and modules.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # After an error or Ctrl-C, joblib would warn of its unfinished tasks.
    warnings.filterwarnings("ignore", r"\d+ tasks ", module="joblib")
    try:
        with handle_termination_signals():
            app(arguments, prog_name="episodic")
    except EpisodicError as error:
        print_error(format_message(error.problem, error.hints))
    except OSError as error:
        print_error(
            f"{error.filename}: {error.strerror}." if error.filename else str(error.strerror)
        )
    except MemoryError:
        print_error("Out of memory. Use fewer rows or columns.")
    sys.exit(1)
