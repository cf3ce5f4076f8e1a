"""Days: the ledger of a resampled model, by which an update counts each transaction once."""

from episodic.data.table import Table
from episodic.model.fitted import Model
from episodic.workbook.grid import styles
from episodic.workbook.grid.block import Block
from episodic.workbook.grid.sheet import Sheet
from episodic.workbook.schema import Name
from episodic.workbook.tabs.raw_columns import write_raw_columns

_HEADER_ROW = 3


def build_days_tab(model: Model, ledger: Table) -> Sheet:
    description = (
        "Your rows, totalled for each day but the last. episodic update reads them; leave them as "
        "they are."
    )
    sheet = Sheet("Days", "Daily totals", description, frozen=(_HEADER_ROW + 1, 0))
    block = Block(sheet, _HEADER_ROW, 0, len(ledger))
    sheet.names[Name.DAILY_TOTALS] = write_raw_columns(block, model, ledger, styles.STORED)
    return sheet
