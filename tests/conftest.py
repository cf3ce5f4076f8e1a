import gc
import os
from types import SimpleNamespace

import pytest
from hypothesis import settings
from support.calc import can_drive_calc, start_calc

from episodic.cli import main
from episodic.workbook.grid import engines
from episodic.workbook.grid.engines import ENGINES, find_libreoffice

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "Agg")
gc.set_threshold(100_000)  # as the command does; a workbook is many small objects


def pytest_collection_modifyitems(items):
    """Mark every test that starts LibreOffice as slow."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        has_fixture = {"libreoffice", "calc", "recalculating_calc"} & set(item.fixturenames)
        if has_fixture or parameters.get("engine") == "libreoffice":
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def libreoffice():
    if find_libreoffice() is None:
        if os.environ.get("REQUIRE_LIBREOFFICE"):
            pytest.fail("LibreOffice is required here, and is not installed.")
        pytest.skip("LibreOffice is not installed.")
    return "libreoffice"


@pytest.fixture(scope="session")
def recalculating_calc(tmp_path_factory):
    with start_calc(tmp_path_factory.mktemp("profile"), recalculates=True) as calc:
        yield calc


@pytest.fixture(params=ENGINES)
def engine(request, monkeypatch):
    """Each engine's name. One shared LibreOffice process replaces the slow per-file conversion."""
    if (
        request.param == "libreoffice"
        and request.getfixturevalue("libreoffice")
        and can_drive_calc()
    ):
        calc = request.getfixturevalue("recalculating_calc")

        def convert_with_calc(path, output_directory, export):
            calc.open(path)
            calc.save(saved := output_directory / f"{path.stem}.{export}")
            return saved

        monkeypatch.setattr(engines, "convert_with_libreoffice", convert_with_calc)
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.xlsx"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Return a function that runs the command in a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(command, *arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([*command.split(), *map(str, arguments)])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=exit_info.value.code, out=out, err=err)

    return run
