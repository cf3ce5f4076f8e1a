"""Input validation and atomic file replacement."""

import os
import secrets
import shutil
import signal
import threading
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from episodic.errors import EpisodicError, Option, OptionHint, require

MAX_BYTES = 1_000_000_000
MAX_UNZIPPED_BYTES = 1_000_000_000
_TERMINATION_SIGNALS = ("SIGTERM", "SIGHUP")
_may_replace = ContextVar("may_replace", default=True)


def check_input(path: Path) -> None:
    """Raise EpisodicError if the file at `path` is missing, empty or too large."""
    require(path.exists(), f"There is no file {path}.")
    require(path.is_file(), f"{path} is not a file.")
    size = path.stat().st_size
    require(size, f"{path} is empty.")
    require(size <= MAX_BYTES, f"{path} has {size:,} bytes; the limit is {MAX_BYTES:,}.")
    if zipfile.is_zipfile(path):
        with translate_parser_errors(path), zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        require(
            size <= MAX_UNZIPPED_BYTES,
            f"{path} unzips to {size:,} bytes; the limit is {MAX_UNZIPPED_BYTES:,}.",
        )


@contextmanager
def translate_parser_errors(path: Path, file_type: str = "a spreadsheet") -> Iterator[None]:
    """Convert a parser's exceptions to EpisodicError. `file_type` names the expected format."""
    try:
        yield
    except EpisodicError, MemoryError, PermissionError:
        raise
    except Exception as error:
        # Office wraps an encrypted file in a container with a stream of this name.
        if "EncryptedPackage".encode("utf-16-le") in path.read_bytes() or "password" in str(error):
            message = f"{path} is encrypted. Save a copy without a password."
        elif "limit exceeded" in str(error):
            message = f"{path} is too large ({error}). Is there a stray cell far from the table?"
        else:
            message = f"{path} is corrupt, truncated or not {file_type} ({error})."
        raise EpisodicError(message) from error


@contextmanager
def validate_output_path(
    path: Path, suffixes: Iterable[str], force: bool, inputs: Iterable[Path]
) -> Iterator[None]:
    """Raise on entry if `path` is unwritable, is one of `inputs`, or exists without `force`.

    Without `force`, `write_atomically` also refuses a file that is created inside the context.
    """
    destination = _resolve_destination(path)
    if destination.exists():
        is_input = any(source.exists() and destination.samefile(source) for source in inputs)
        require(not is_input, f"{path} is an input of this command. Choose another output.")
        require(destination.is_file(), f"{path} is not a file. Choose another output.")
        if not force:
            raise _make_file_exists_error(path)
    require(
        path.suffix.lower() in suffixes,
        f"The output's name must end in {' or '.join(suffixes)}, got {path.name!r}.",
    )
    with _translate_os_errors(path), _create_temporary_sibling(destination) as probe:
        probe.touch(exist_ok=False)  # tempfile can retry for hours in a read-only Windows directory
        with suppress(FileNotFoundError):
            destination.open("r+b").close()
    token = _may_replace.set(force)
    try:
        yield
    finally:
        _may_replace.reset(token)


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` once it is complete and synced to disk."""
    destination = _resolve_destination(path)
    with (
        handle_termination_signals(),
        _translate_os_errors(path),
        _create_temporary_sibling(destination) as temporary_path,
    ):
        with temporary_path.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(destination, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if _may_replace.get():
            temporary_path.replace(destination)
            return
        try:
            destination.touch(exist_ok=False)  # of two runs, only one can create it
        except FileExistsError:
            raise _make_file_exists_error(path) from None
        try:
            temporary_path.replace(destination)
        except OSError:
            destination.unlink()
            raise


@contextmanager
def handle_termination_signals() -> Iterator[None]:
    """Raise SystemExit on SIGTERM and SIGHUP, so that temporary files are removed."""

    def raise_system_exit(signal_number: int, _: object) -> None:
        raise SystemExit(128 + signal_number)

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for signal_number in signal.Signals:
                if (
                    signal_number.name in _TERMINATION_SIGNALS
                    and signal.getsignal(signal_number) == signal.SIG_DFL
                ):
                    handlers.callback(
                        signal.signal,
                        signal_number,
                        signal.signal(signal_number, raise_system_exit),
                    )
        yield


def _resolve_destination(path: Path) -> Path:
    """Return `path` with its symbolic links resolved. A link loop is no error here."""
    return Path(os.path.realpath(path))


def _make_file_exists_error(path: Path) -> EpisodicError:
    return EpisodicError(f"{path} already exists.", OptionHint(Option.FORCE))


@contextmanager
def _create_temporary_sibling(destination: Path) -> Iterator[Path]:
    temporary_path = destination.with_name(f".episodic-{secrets.token_hex(6)}.tmp")
    try:
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def _translate_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = " Is it open in another program?" if isinstance(error, PermissionError) else ""
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}.{hint}") from error
