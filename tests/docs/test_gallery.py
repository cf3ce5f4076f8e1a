from dataclasses import replace

import pytest
from gallery import ROOT, is_current
from support.workbooks import read_parts

from episodic.demos import DEMOS
from episodic.workbook.template.write import write_template
from episodic.workbook.verification.verify import verify_workbook

GALLERY = ROOT / "workbooks"


@pytest.mark.parametrize("name", DEMOS)
def test_each_workbook_is_current_and_recalculates(name):
    path = GALLERY / f"{name}.xlsx"
    assert is_current(path, DEMOS[name].build_model()), "Run scripts/gallery.py."
    assert not verify_workbook(path)


@pytest.mark.slow
def test_the_template_is_current(path):
    write_template(path)
    assert read_parts(GALLERY / "template.xlsx") == read_parts(path), "Run scripts/gallery.py."


def test_a_changed_demo_is_not_current():
    demo = DEMOS["linear"]
    shorter = replace(demo.settings, trainer=replace(demo.settings.trainer, epochs=3))
    for changed in (replace(demo, description="Other words."), replace(demo, settings=shorter)):
        assert not is_current(GALLERY / "linear.xlsx", changed.build_model())


def test_the_gallery_is_small_and_holds_only_the_demos_and_the_template():
    assert {path.stem for path in GALLERY.iterdir()} == {*DEMOS, "template"}
    assert sum((GALLERY / f"{name}.xlsx").stat().st_size for name in DEMOS) < 5_000_000
    assert (GALLERY / "template.xlsx").stat().st_size < 2_000_000
