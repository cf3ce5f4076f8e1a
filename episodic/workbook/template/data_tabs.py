"""A template's Data, Split and Columns tabs: the pasted cells, and what is found in them."""

from typing import NamedTuple

from xlsxwriter.utility import xl_col_to_name, xl_rowcol_to_cell

from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import Sheet, format_less_equal
from episodic.workbook.schema import Name
from episodic.workbook.template.design import (
    FIRST_DATA_CELL,
    MAX_MAGNITUDE,
    MIN_RELATIVE_RANGE,
    VALIDATION_FRACTION,
    TemplateSize,
)

HEADER_ROW = 4
# Formulas reach Data only by INDEX into one oversized range. Cutting and deleting cells then
# breaks no reference, and cells beyond the template's size can be counted.
_SPARE_ROWS, _SPARE_COLUMNS = 20_000, 20
VALUE = styles.FORMULA.with_number_format("#,##0.000")
SCALED = styles.FORMULA.with_number_format("#,##0.000;-#,##0.000;0")  # unused rows show a plain 0
COLUMN_WIDTH = 14
_HEADING = styles.Style(bold=True, bg_color=styles.PALE_BLUE, border=1, border_color=styles.BLUE)


def format_number_or(cell: Formula, otherwise: Formula) -> Formula:
    """Return the number in `cell`, with TRUE and FALSE as 1 and 0, or else `otherwise`."""
    return t"IF(ISNUMBER({cell}),{cell}+0,IF(ISLOGICAL({cell}),{cell}+0,{otherwise}))"


def format_any_magnitude(sheet: Sheet, area: Area) -> None:
    """Show the very large and very small numbers of `area` in scientific notation."""
    size = t"ABS(N({xl_rowcol_to_cell(area.top, area.left)}))"
    condition = t"OR({size}>=10000000,AND({size}>0,{size}<0.01))"
    sheet.add_conditional_format(area, condition, styles.Style(num_format="0.000E+00"))


def build_data_tab(size: TemplateSize) -> Sheet:
    sheet = Sheet(
        "Data",
        "Paste your data here",
        f"Paste at {FIRST_DATA_CELL}, headings included. Column A is what to predict. The inputs "
        f"follow it: up to {size.columns} columns of numbers, and {size.rows:,} rows.",
        frozen=(HEADER_ROW + 1, 0),
    )
    width = 1 + size.columns
    labels = size.list_default_headings()
    sheet.write_values(sheet.get_area(HEADER_ROW - 1, 0, 1, width), labels, styles.HEADER)
    sheet.widths |= dict.fromkeys(range(width), COLUMN_WIDTH)
    table = sheet.get_area(HEADER_ROW, 0, 1 + size.rows, width)
    sheet.add_conditional_format(table[0, :], "1", _HEADING)
    sheet.mark_input_cells(table[1:, :])
    sheet.names[Name.DATA_TARGET], sheet.names[Name.DATA_INPUTS] = table[1:, 0], table[1:, 1:]
    sheet.names[Name.DATA_CELLS] = sheet.get_area(
        HEADER_ROW, 0, table.height + _SPARE_ROWS, width + _SPARE_COLUMNS
    )
    return sheet


class SplitCells(NamedTuple):
    sheet: Sheet
    filled_counts: Area  # of each row's cells
    training_counts: Area  # cumulative, like the next
    validation_counts: Area
    row_count: Area  # of the usable rows


def build_split_tab(size: TemplateSize) -> SplitCells:
    sheet = Sheet(
        "Split",
        "Training and validation rows",
        "Case 1 is the first row below Data's headings. About one case in seven is held out, at "
        "even intervals, so sorted data is split fairly.",
        frozen=(HEADER_ROW, 0),
    )
    block = Block(sheet, HEADER_ROW - 1, 0, size.rows)
    case = block.write_constants("Case", range(1, size.rows + 1), styles.MUTED).row_reference

    def write_column(header: str, formula: Formula) -> Area:
        return block.write_formula(header, formula, None, styles.FORMULA)

    row = t"INDEX({Name.DATA_CELLS},{case}+1,0)"
    filled = write_column("Filled cells", t"COUNTA({row})")
    target = t"INDEX({Name.DATA_CELLS},{case}+1,1)"
    is_usable = write_column("Has a target", t"IF(OR(ISNUMBER({target}),ISLOGICAL({target})),1,0)")
    usable = block.reserve_columns(["Usable so far"])
    above = usable.header_cell.row_reference
    block.fill_column(usable, t"N({above})+{is_usable.row_reference}", None, styles.FORMULA)
    validation = write_column(
        "Validation so far", t"INT({usable.row_reference}*{VALIDATION_FRACTION})"
    )
    training = write_column("Training so far", t"{usable.row_reference}-{validation.row_reference}")
    is_validation = t"{validation.row_reference}>N({validation.header_cell.row_reference})"
    write_column(
        "Role",
        t'IF({is_usable.row_reference}=1,IF({is_validation},"validation","training"),'
        t'IF({filled.row_reference}>0,"skipped",""))',
    )
    sheet.widths |= dict.fromkeys(range(1, block.left), 17)
    return SplitCells(sheet, filled, training, validation, usable[-1, :])


class ColumnsTab:
    """A row for the target and for each input: its heading, statistics and status."""

    def __init__(self, size: TemplateSize) -> None:
        self.sheet = Sheet(
            "Columns",
            "Columns, and how they are scaled",
            "The statistics are those of the training rows. Among numbers, a blank or a text is "
            "replaced by the mean. Beyond its floor and ceiling, an input has no further effect.",
            fits_page=True,
        )
        self._default_headings = size.list_default_headings()
        block = Block(self.sheet, HEADER_ROW - 1, 0, 1 + size.columns)
        block.write_labels("On Data", [xl_col_to_name(index) for index in range(block.height)])
        self.headings = block.reserve_columns(["Heading"], styles.HEADER.left)
        self.statuses = block.reserve_columns(["Status"], styles.HEADER.left)
        titles = ["Mean", "Standard deviation", "Lowest", "Highest", "Floor", "Ceiling", "Used"]
        titles += ["Filled cells", "Blank or text", "Repeated heading"]
        (
            self.means,
            self.spreads,
            self.lowest,
            self.highest,
            self.floors,
            self.ceilings,
            self.is_used,
            self.filled_counts,
            self.missing_counts,
            self.is_repeated,
        ) = block.reserve_columns(titles).columns
        self.input_count = self.sheet.write_pair(
            self.is_used.bottom + 1,
            "Inputs used",
            None,
            styles.LABEL,
            formula=t"SUM({self.is_used[1:, :]})",
        )
        statistics = self.means.extend_to(self.ceilings)
        self.sheet.widths |= dict.fromkeys(range(statistics.left, statistics.right), COLUMN_WIDTH)
        self.sheet.widths |= {0: 13, self.headings.left: 24, self.statuses.left: 30}
        format_any_magnitude(self.sheet, statistics)
        is_unused = self.is_used.row_reference.equals(0)
        grey = styles.Style(font_color=styles.BORDER_GREY)
        self.sheet.add_conditional_format(statistics.extend_to(self.is_repeated), is_unused, grey)

    def write_formulas(self, raw: Area, deviations: Area, labelled: Area, row_count: Area) -> None:
        """`raw` and `deviations` are the training rows', and `labelled` is all rows' raw values."""
        for index in range(raw.width):
            missing_count = t"{row_count}-COUNT({labelled[:, index]})"
            self._write_row(index, raw[:, index], deviations[:, index], missing_count)

    def _write_row(
        self, index: int, values: Area, deviations: Area, missing_count: Formula
    ) -> None:
        def write_cell(column: Area, formula: Formula, style: styles.Style | None = None) -> Area:
            style = style or (VALUE if column.left < self.is_used.left else styles.FORMULA)
            return self.sheet.write_formula(column[index, :], formula, None, style)

        filled = write_cell(self.filled_counts, t"COUNTA(INDEX({Name.DATA_CELLS},0,{index + 1}))")
        text = t'IFERROR(TRIM(INDEX({Name.DATA_CELLS},1,{index + 1})&""),"")'
        formula = t'IF({filled}=0,"",IF({text}="","{self._default_headings[index]}",{text}))'
        heading = write_cell(self.headings, formula, styles.LABEL)
        earlier = [t"{heading}={other}" for other in self.headings[:index, :].rows]
        repeats = join_formulas(",", ["FALSE", *earlier])
        write_cell(self.is_repeated, t"IF(AND({filled}>0,OR({repeats})),1,0)")

        lowest = write_cell(self.lowest, t"MIN({values})")
        highest = write_cell(self.highest, t"MAX({values})")
        is_undefined = t"OR(COUNT({values})=0,MAX({highest},-{lowest})>{MAX_MAGNITUDE:G})"
        mean = write_cell(self.means, t"IF({is_undefined},0,AVERAGE({values}))")
        # IronCalc's STDEVP and DEVSQ lose digits if the mean is much larger than the spread.
        spread = write_cell(
            self.spreads, t"IF({is_undefined},0,SQRT(SUMSQ({deviations})/COUNT({values})))"
        )
        if index:
            write_cell(self.floors, lowest - spread)
            write_cell(self.ceilings, highest + spread)
        is_constant = format_less_equal(highest - lowest, t"{MIN_RELATIVE_RANGE:G}*ABS({mean})")
        is_used = write_cell(self.is_used, t"IF({is_constant},0,SIGN({spread}))")
        missing = write_cell(self.missing_counts, t"{is_used}*({missing_count})")
        role = "input" if index else "target"
        write_cell(
            self.statuses,
            t'IF({filled}=0,"",IF(COUNT({values})=0,"left out: no numbers",'
            t'IF({is_used}=0,"left out: constant","{role}"&'
            t'IF({missing}>0,", with "&{missing}&" blank or text",""))))',
            styles.LABEL,
        )
