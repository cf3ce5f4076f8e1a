"""A LibreOffice process for editing workbooks, which adjusts references as it does for users."""

import json
import os
import re
import subprocess
import zipfile
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import pytest

from episodic.workbook.grid.area import Area
from episodic.workbook.grid.engines import ALWAYS_RECALCULATE, find_libreoffice
from support.workbooks import read_parts

_SYSTEM_PYTHON = Path("/usr/bin/python3")  # the one for which python3-uno is installed
_DRIVER = Path(__file__).with_name("calc_driver.py")


def _serialize_argument(value):
    if isinstance(value, Area):
        return value.sheet, value.top, value.left, value.height, value.width
    return str(value)


class Calc:
    """A proxy for the methods of calc_driver.Document."""

    def __init__(self, driver, directory):
        self.driver, self.directory = driver, directory

    def __getattr__(self, method):
        return partial(self._call, method)

    def _call(self, *call):
        line = json.dumps(call, default=_serialize_argument)
        print(line, file=self.driver.stdin, flush=True)
        reply = json.loads(self.driver.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply["result"]

    def open(self, path):
        """Open a copy of `path` without charts, which take a third of the loading time."""
        copy = self.directory / "open.xlsx"
        self.close()
        with zipfile.ZipFile(copy, "w") as archive:
            for name, content in read_parts(path).items():
                archive.writestr(name, re.sub(rb"<drawing [^>]*/>", b"", content))
        self._call("open", copy)

    def area(self, name):
        return Area(*self._call("area", name))

    def used(self, tab):
        return Area(*self._call("used", tab))

    def __getitem__(self, name):
        return self.values(self.area(name))[0][0]


@contextmanager
def start_calc(profile, locale="en-US", recalculates=False):
    program = find_libreoffice()
    if not can_drive_calc():
        if os.environ.get("REQUIRE_LIBREOFFICE"):
            pytest.fail("LibreOffice and python3-uno are required here, and are not installed.")
        pytest.skip("LibreOffice or python3-uno is not installed.")
    (profile / "user").mkdir(parents=True)
    (profile / "user" / "registrymodifications.xcu").write_text(
        '<oor:items xmlns:oor="http://openoffice.org/2001/registry">'
        '<item oor:path="/org.openoffice.Setup/L10N"><prop oor:name="ooSetupSystemLocale">'
        f"<value>{locale}</value></prop></item>{ALWAYS_RECALCULATE if recalculates else ''}"
        "</oor:items>"
    )
    command = [_SYSTEM_PYTHON, "-I", _DRIVER, program, profile]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as driver:
        yield Calc(driver, profile)


@cache
def can_drive_calc():
    if not (find_libreoffice() and _SYSTEM_PYTHON.exists()):
        return False
    command = [_SYSTEM_PYTHON, "-I", "-c", "import uno"]
    return subprocess.run(command, capture_output=True).returncode == 0
