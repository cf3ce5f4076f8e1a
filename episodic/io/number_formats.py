"""The display formats of a file's numeric columns."""

import pandas as pd
from openpyxl.styles.numbers import BUILTIN_FORMATS

from episodic.data.dataset import Dataset
from episodic.data.number_formats import NumberFormat, choose_exact_digits
from episodic.data.table import Kind, to_numeric
from episodic.io.readers.table_file import TableFile

_SAMPLE_ROWS = 200


def read_number_formats(file: TableFile, data: Dataset) -> dict[str, NumberFormat]:
    """Return the formats of `data`'s numeric columns, from the first rows of `file`."""
    sample, formats = file.frame.head(_SAMPLE_ROWS), {}
    codes = pd.DataFrame(index=sample.index, columns=sample.columns)
    if file.source.formats and file.column_indices:  # an unpivoted frame has no source columns
        codes = file.source.formats(int(sample.index.max()))
        codes = codes.reindex(index=sample.index, columns=file.column_indices)
    for (name, cells), (_, column_codes) in zip(sample.items(), codes.items(), strict=True):
        table = data.targets if name in data.targets.kinds else data.inputs
        if table.kinds.get(name := str(name)) != Kind.NUMBER:
            continue
        values = to_numeric(table.columns[name])[: 10 * _SAMPLE_ROWS]
        texts = [cell for cell in cells if isinstance(cell, str)]
        if column_codes.notna().any() and 2 * len(texts) < cells.count():
            code = column_codes.value_counts().index[0]
            formats[name] = NumberFormat.from_code(BUILTIN_FORMATS.get(code, str(code)))
        elif (number_format := NumberFormat.from_texts(texts, values)) != NumberFormat():
            formats[name] = number_format
        elif name in table.formats and table.formats[name].thousands:
            formats[name] = NumberFormat(digits=choose_exact_digits(values))
    return formats
