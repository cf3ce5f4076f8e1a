import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.tables import make_smooth_table, save_table

FIT = "fit t.csv --target y --layers 1 --neurons 0 --folds 0 --predict-rows 1 -o"
posix = pytest.mark.skipif(os.name != "posix", reason="uses signals, links or resource limits")


@pytest.fixture(autouse=True)
def files(run):
    save_table("t.csv", *make_smooth_table())
    Path("m.xlsx").write_text("original")


def assert_untouched():
    assert Path("m.xlsx").read_text() == "original"
    assert sorted(path.name for path in Path().iterdir()) == ["m.xlsx", "t.csv"]


def run_with_setup(setup, arguments):
    program = f"import os, resource\n{setup}\nfrom episodic.cli import main\nmain()"
    return subprocess.run(
        [sys.executable, "-B", "-c", program, *arguments.split()], capture_output=True, text=True
    )


def write_with_signal(signal_name):
    program = (
        "import pathlib, signal\n"
        "from episodic.io.files import write_atomically\n"
        "with write_atomically(pathlib.Path('m.xlsx')) as file:\n"
        "    file.write(b'partial')\n"
        f"    signal.raise_signal(signal.{signal_name})"
    )
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_overwrite_requires_force(run):
    assert "--force" in run(FIT, "m.xlsx").err
    assert "--force" in run(FIT, "absent/../m.xlsx").err
    assert_untouched()
    assert run(FIT, "m.xlsx", "--force").code == 0
    assert Path("m.xlsx").read_bytes().startswith(b"PK")


@posix
def test_replaced_file_keeps_its_permissions(run):
    Path("m.xlsx").chmod(0o600)
    run(FIT, "m.xlsx", "--force")
    assert Path("m.xlsx").stat().st_mode & 0o777 == 0o600


@posix
def test_output_is_never_an_input(run):
    Path("link.csv").symlink_to("t.csv")
    for command in (
        "fit m.xlsx --target y -o ./m.xlsx",
        "fit m.xlsx --target y -o absent/../m.xlsx",
        "predict m.xlsx t.csv -o m.xlsx",
        "predict m.xlsx t.csv -o link.csv",
    ):
        assert "is an input of this command" in run(command, "--force").err
    Path("link.csv").unlink()
    assert_untouched()


def test_unwritable_output_is_reported_before_the_table_is_read(run):
    assert "Cannot write" in run("fit missing.csv --target y -o nowhere/m.xlsx").err
    assert "must end in .xlsx" in run("fit missing.csv --target y -o m.ods").err


@pytest.mark.parametrize(
    ("step", "exception", "message"),
    [
        (
            "os.fsync",
            OSError(errno.ENOSPC, "No space left on device"),
            "Cannot write m.xlsx: No space left",
        ),
        (
            "pathlib.Path.replace",
            PermissionError(errno.EACCES, "Access is denied"),
            "open in another program",
        ),
        ("os.fsync", KeyboardInterrupt(), ""),
    ],
)
def test_failed_write_preserves_existing_file(step, exception, message, run, monkeypatch):
    def raise_error(*_):
        raise exception

    monkeypatch.setattr(step, raise_error)
    result = run(FIT, "m.xlsx", "--force")
    assert result.code != 0 and message in result.err
    assert_untouched()


@pytest.mark.slow
@posix
def test_file_size_limit_preserves_existing_file():
    result = run_with_setup(
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))", f"{FIT} m.xlsx --force"
    )
    assert result.stderr == "Error: Cannot write m.xlsx: File too large.\n"
    assert_untouched()


@posix
def test_sigkill_preserves_existing_file():
    result = write_with_signal("SIGKILL")
    assert result.returncode == -signal.SIGKILL
    assert Path("m.xlsx").read_text() == "original"


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_signal_removes_temporary_file(name):
    result = write_with_signal(name)
    assert (result.returncode, result.stderr) == (128 + signal.Signals[name], "")
    assert_untouched()


def test_concurrently_created_output_is_preserved(run, monkeypatch):
    Path("m.xlsx").unlink()
    monkeypatch.setattr("os.fsync", lambda _: Path("m.xlsx").write_text("original"))
    assert "m.xlsx already exists" in run(FIT, "m.xlsx").err
    assert_untouched()


def test_read_only_directory_is_not_retried(run, monkeypatch):
    attempts = []

    def raise_permission_error(path, *_, **__):
        attempts.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr("os.open", raise_permission_error)
        assert "Cannot write new.xlsx: Access is denied" in run(FIT, "new.xlsx").err
    assert len(attempts) == 1


@posix
def test_symlink_loop_is_reported(run):
    Path("loop.xlsx").symlink_to("loop.xlsx")
    assert "Cannot write loop.xlsx" in run(FIT, "loop.xlsx", "--force").err
    assert "Cannot write" in run(FIT, "loop.xlsx/m.xlsx").err
    assert "There is no file" in run("fit loop.xlsx --target y -o new.xlsx").err


def test_fit_succeeds_with_closed_streams(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", None)
        patch.setattr("sys.stderr", None)
        assert run(FIT, "new.xlsx").code == 0
    assert Path("new.xlsx").read_bytes().startswith(b"PK")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_sparse_sheet_is_read_within_resource_limits():
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "y", 1
    book.save("far.xlsx")
    limits = (
        "os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (20, 20))"
    )
    result = run_with_setup(limits, "fit far.xlsx --target y -o new.xlsx")
    assert "far.xlsx has no rows below its header" in result.stderr
