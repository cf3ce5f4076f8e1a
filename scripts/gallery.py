"""Rebuild the template, each demo that has changed in substance, and the docs' pictures.

The pictures need LibreOffice and poppler's pdftoppm. Pass demo names or --all to force a rebuild.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from episodic.demos import DEMOS, option_prices
from episodic.model.fitted import Model
from episodic.workbook.grid import styles
from episodic.workbook.grid.engines import convert_with_libreoffice
from episodic.workbook.grid.render import render
from episodic.workbook.plan import plan_workbook
from episodic.workbook.reading.cells import CellReader
from episodic.workbook.reading.model import read_model_from_cells
from episodic.workbook.schema import Name
from episodic.workbook.template.design import TemplateSize
from episodic.workbook.template.write import plan_template, write_template
from episodic.workbook.verification.verify import verify_workbook
from episodic.workbook.write import write_workbook

ROOT = Path(__file__).resolve().parent.parent
PICTURES = {
    "option-prices": {"Summary": "$A$1:$G$48", "L2": "$A$1:$L$29"},
    "classic": {"L1": "$A$1:$P$48"},
    "agrox": {"Trace": "$A$1:$N$19"},
    "moons": {"Plot": "$A$1:$BB$64"},
    "quartic": {"Plot": "$G$3:$R$31"},
}
_PRINT_SETUP = re.compile(
    r'<definedName name="_xlnm.Print_Area".*?</definedName>|<(headerFooter|rowBreaks)\b.*?</\1>'
)


def is_current(path: Path, fresh: Model) -> bool:
    """Return whether `path` holds the model `fresh` in the current layout, up to rounding."""
    cells = CellReader(path)
    saved = read_model_from_cells(cells)
    for sheet in plan_workbook(saved):
        texts = (
            run for run in sheet.runs if run.formula is None and isinstance(run.values[0], str)
        )
        if any(cells.read_texts(run.area)[0] != run.values[0] for run in texts):
            return False
    # Single-precision training rounds differently on each processor, which can change the automatic
    # depth and the pruning. A learning workbook is exact.
    share, floor = (1e-9, 1e-12) if fresh.traces else (0.5, 1e-3 * fresh.target.variance)
    layers = slice(fresh.settings.layer_limits[0])
    return (
        [(feature.title, feature.method) for feature in saved.encoder.features]
        == [(feature.title, feature.method) for feature in fresh.encoder.features]
        and saved.report.introduction == fresh.report.introduction
        and saved.settings.layer_limits == fresh.settings.layer_limits
        and np.allclose(saved.layer_mses[layers], fresh.layer_mses[layers], share, floor)
    )


def render_screenshots(path: Path, areas: dict[str, str], directory: Path) -> None:
    """Print part of each named tab on a page of its own, and crop it."""
    tabs = CellReader(path).book.sheetnames
    print_areas = "".join(
        f'<definedName name="_xlnm.Print_Area" localSheetId="{n}">'
        f"'{tab}'!{areas.get(tab, '$A$1')}</definedName>"
        for n, tab in enumerate(tabs)
    )
    one_page = '<sheetPr><pageSetUpPr fitToPage="1"/></sheetPr><dimension'
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(directory / path.name, "w") as copy:
        for name in source.namelist():
            xml = _PRINT_SETUP.sub("", source.read(name).decode())
            xml = xml.replace("<definedNames>", "<definedNames>" + print_areas)
            copy.writestr(
                name,
                re.sub(
                    r"(<sheetPr>.*?</sheetPr>)?<dimension",
                    one_page,
                    xml.replace('fitToHeight="0"', ""),
                ),
            )
    pdf = convert_with_libreoffice(directory / path.name, directory, "pdf")
    for tab in areas:
        page = str(tabs.index(tab) + 1)
        subprocess.run(
            [
                "pdftoppm",
                "-r",
                "130",
                "-f",
                page,
                "-l",
                page,
                "-singlefile",
                "-png",
                pdf,
                directory / tab,
            ],
            check=True,
        )
        image = Image.open(directory / f"{tab}.png")
        cropped = ImageOps.expand(image.crop(ImageOps.invert(image).getbbox()), 12, "white")
        cropped.quantize(128, Image.Quantize.FASTOCTREE).save(
            ROOT / "docs" / "images" / f"{path.stem}-{tab}.png", optimize=True
        )


def render_filled_template(directory: Path) -> None:
    table = option_prices(300).iloc[:, ::-1]  # the target comes first
    sheets = plan_template(TemplateSize(len(table), table.shape[1] - 1))
    data = next(sheet for sheet in sheets if Name.DATA_CELLS in sheet.names)
    cells = data.names[Name.DATA_CELLS][: len(table) + 1, : table.shape[1]]
    data.write_values(cells[0, :], list(table), styles.LABEL)
    data.write_values(cells[1:, :], table.to_numpy(), styles.FORMULA)
    (directory / "source").mkdir()
    (path := directory / "source" / "template.xlsx").write_bytes(render(sheets))
    render_screenshots(path, {"Summary": "$A$1:$H$46"}, directory)


def main() -> None:
    write_template(ROOT / "workbooks" / "template.xlsx")  # its bytes change only with its content
    with tempfile.TemporaryDirectory() as directory:
        render_filled_template(Path(directory))
    arguments = sys.argv[1:]
    for name in [name for name in arguments if name != "--all"] or DEMOS:
        path, model = ROOT / "workbooks" / f"{name}.xlsx", DEMOS[name].build_model()
        if arguments or not path.exists() or not is_current(path, model) or verify_workbook(path):
            print(f"Rebuilding {path.name}")
            write_workbook(model, path)
            if name in PICTURES:
                with tempfile.TemporaryDirectory() as directory:
                    render_screenshots(path, PICTURES[name], Path(directory))


if __name__ == "__main__":
    main()
