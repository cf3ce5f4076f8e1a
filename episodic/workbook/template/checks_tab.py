"""A template's Checks tab: the faults that stop the fit, and the warnings that do not."""

from typing import NamedTuple

from episodic.expressions.cell_formulas import Formula, join_formulas
from episodic.expressions.functions import IS_NUMERIC
from episodic.expressions.nodes import Literal, Reference
from episodic.workbook.grid import styles
from episodic.workbook.grid.area import Area
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.template import design
from episodic.workbook.template.data_tabs import ColumnsTab, SplitCells
from episodic.workbook.template.design import Fault, TemplateSize

_FEW_VALIDATION_ROWS = 10


class CheckCells(NamedTuple):
    sheet: Sheet
    is_ready: Area  # 1 if no fault stops the fit, and otherwise 0
    fault: Area  # the first one's message
    warnings: Area  # all of them in one text


class _Check(NamedTuple):
    title: str
    condition: Formula  # true if the check fails
    message: Formula


def build_checks_tab(
    size: TemplateSize, split: SplitCells, columns: ColumnsTab, labelled: Area
) -> CheckCells:
    """`labelled` has the raw values of the usable rows."""
    sheet = Sheet(
        "Checks",
        "Checks of the data",
        "Summary and Data show the first fault, or else every warning.",
        fits_page=True,
    )
    sheet.widths |= {0: 24, 1: 11, 2: 115}
    failed, faults = _write_checks(sheet, "Fault", _list_faults(size, split, columns, labelled))
    is_ready = sheet.write_pair(
        faults.bottom, "Ready to fit", None, styles.RESULT, formula=t"1-MAX({failed})"
    )
    fault = sheet.write_formula(
        is_ready.shift_by(right=1),
        t'IF({is_ready}=1,"",INDEX({faults},MATCH(1,{failed},0)))',
        None,
        styles.REMARK,
    )
    _, messages = _write_checks(sheet, "Warning", _list_warnings(split, columns))
    joined = join_formulas('&" "&', messages.rows)
    warnings = sheet.write_formula(
        messages[-1, :].shift_by(down=1), t"TRIM({joined})", None, styles.REMARK
    )
    sheet.write_cell(warnings.top, 0, "All warnings", styles.LABEL)
    limits = sheet.write_pair(warnings.bottom + 1, "Room for rows", size.rows, styles.MUTED)
    sheet.names[Name.TEMPLATE_SIZE] = limits.extend_to(
        sheet.write_pair(limits.bottom, "Room for inputs", size.columns, styles.MUTED)
    )
    return CheckCells(sheet, is_ready, fault, warnings)


def _write_checks(sheet: Sheet, header: str, checks: list[_Check]) -> tuple[Area, Area]:
    block = Block(sheet, sheet.used_area.bottom + 1, 0, len(checks))
    block.write_labels(header, [check.title for check in checks])
    failed = block.reserve_columns(["Found"])
    messages = block.reserve_columns(["Message"], styles.HEADER.indented)
    for check, flag, cell in zip(checks, failed.rows, messages.rows, strict=True):
        sheet.write_formula(flag, t"IFERROR(IF({check.condition},1,0),1)", None, styles.FORMULA)
        sheet.write_formula(
            cell, t'IF({flag}=1,IFERROR({check.message},""),"")', None, styles.REMARK
        )
    return failed, messages


def _list_faults(
    size: TemplateSize, split: SplitCells, columns: ColumnsTab, labelled: Area
) -> list[_Check]:
    data, strength, override = Name.DATA_CELLS, Name.RIDGE_STRENGTH, Name.LAYER_OVERRIDE
    first = t"INDEX({data},1,1)"
    left = t"IFERROR(COLUMN({first}),1)"  # IronCalc's COLUMN rejects the result of INDEX
    conditions = {
        Fault.MOVED_CELLS: (
            t"OR(ROWS({data})<{size.rows + 2},COLUMNS({data})<{size.columns + 2},{left}>1)"
        ),
        Fault.NO_DATA: t"COUNTA({data})=0",
        Fault.TOO_MANY_COLUMNS: t"COUNTA({data})>SUM({columns.filled_counts})",
        Fault.TOO_MANY_ROWS: t"COUNTA({data})>SUM({split.filled_counts})+COUNTA(INDEX({data},1,0))",
        Fault.NO_HEADINGS: t"{IS_NUMERIC(Reference(first))}",
        Fault.REPEATED_HEADING: t"MAX({columns.is_repeated})=1",
        Fault.TOO_FEW_ROWS: t"{split.row_count}<{design.MIN_ROWS}",
        Fault.HUGE_NUMBER: t"MAX(MAX({labelled}),-MIN({labelled}))>{design.MAX_MAGNITUDE:G}",
        Fault.CONSTANT_TARGET: t"{columns.is_used[0, :]}=0",
        Fault.NO_USABLE_INPUT: t"{columns.input_count}=0",
        Fault.BAD_RIDGE_STRENGTH: (
            t"IF(ISNUMBER({strength}),OR({strength}<0,{strength}>{design.MAX_RIDGE_STRENGTH}),TRUE)"
        ),
        Fault.BAD_OVERRIDE: (
            t"IF(ISNUMBER({override}),{override}<>MAX(1,MIN({design.LAYER_COUNT},INT({override}))),"
            t'TRIM({override})<>"")'
        ),
    }
    return [
        _Check(
            fault.name.replace("_", " ").capitalize(),
            conditions[fault],
            Literal(fault.format_message(size)),
        )
        for fault in Fault
    ]


def _list_warnings(split: SplitCells, columns: ColumnsTab) -> list[_Check]:
    validation = split.validation_counts[-1, :]
    skipped = t'(COUNTIF({split.filled_counts},">0")-{split.row_count})'
    unused = t'(COUNTIF({columns.filled_counts},">0")-SUM({columns.is_used}))'
    missing = t"SUM({columns.missing_counts})"
    return [
        _Check(
            "Skipped rows",
            t"{skipped}>0",
            t'"Rows skipped, as their target is not a number: "&{skipped}&" (see Split)."',
        ),
        _Check(
            "Columns left out",
            t"{unused}>0",
            t'"Columns left out, as they are constant or have no numbers: "&{unused}&'
            t'" (see Columns)."',
        ),
        _Check(
            "Blank or text cells",
            t"{missing}>0",
            t'"Blank or text cells, replaced by the mean: "&{missing}&" (see Columns)."',
        ),
        _Check(
            "Few validation rows",
            t"AND({validation}>0,{validation}<{_FEW_VALIDATION_ROWS})",
            '"With so few validation rows, the errors are rough."',
        ),
    ]
