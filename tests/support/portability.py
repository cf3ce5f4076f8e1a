"""What Excel requires of a formula or a name, though LibreOffice may not."""

import io
import re
import zipfile
from xml.sax.saxutils import unescape

import openpyxl
from openpyxl.formula import Tokenizer
from openpyxl.utils import get_column_letter, range_boundaries

TAKE_RANGES = (
    "AVERAGE(IF)?|COLUMNS|COUNT(A|BLANK|IF)?|INDEX|LINEST|LOOKUP|MATCH|MAX|MIN|ROWS?|"
    "SUM(IF|PRODUCT|SQ|XMY2)?"
)
FUNCTIONS = (
    f"{TAKE_RANGES}|ABS|AND|CHOOSE|COLUMN|DAY|EXACT|EXP|IF|IFERROR|INT|LEFT|LN|"
    "IS(LOGICAL|NUMBER|TEXT)|LOG10|LOWER|MID|MOD|MONTH|N|NA|OR|PI|REPT|SIGN|SIN|SQRT|SUBSTITUTE|TANH|TRIM"
)


def get_range_shape(reference):
    left, top, right, bottom = range_boundaries(reference.split("!")[-1])
    return bottom - top + 1, right - left + 1


def find_formula_violations(formula, names):
    if len(formula) > 8192:
        yield "too long"
    if re.search(r"\^[^,()+*/-]*\^|[=(,]-[^,()+*/]*\^", formula):
        yield "ambiguous power"

    def resolve_row(match):
        """Return a range of the same shape as INDEX(name,row,0), which is a reference too."""
        _, width = get_range_shape(names[match[1]].attr_text)
        return f"A1:{get_column_letter(width)}1"

    formula = re.sub(r"INDEX\((\w+),\$[A-Z]+\d+,0\)", resolve_row, formula)
    calls = []  # each open call's name, and its arguments' tokens
    for token in Tokenizer(formula).items:
        if token.subtype == "CLOSE":
            yield from find_call_violations(*calls.pop())
            continue
        if token.type == "SEP":
            calls[-1][1].append([])
            continue
        if calls:
            calls[-1][1][-1].append(token)
        if token.subtype == "OPEN":
            calls.append((token.value[:-1], [[]]))
        elif token.subtype == "TEXT" and len(token.value) > 257:
            yield "long text"
        elif token.subtype == "RANGE":
            if not re.fullmatch(r"('\w+'!)?\$?[A-Z]+\$?\d+(:\$?[A-Z]+\$?\d+)?", token.value):
                if token.value not in names:
                    yield f"bad reference {token.value}"
            elif ":" in token.value and not (calls and re.fullmatch(TAKE_RANGES, calls[-1][0])):
                yield f"range {token.value} where one value belongs"
        if len(calls) > 64:
            yield "too deep"


def find_call_violations(function, arguments):
    if function and not re.fullmatch(FUNCTIONS, function):
        yield f"function {function}"
    if len(arguments) > 255:
        yield "too many arguments"
    if any(
        len(tokens) > 1 and any(":" in t.value and t.subtype == "RANGE" for t in tokens)
        for tokens in arguments
    ):
        yield "arithmetic on a range"
    if function in ("SUM", "SUMPRODUCT"):
        if any([token.subtype for token in tokens] != ["RANGE"] for tokens in arguments):
            yield f"{function} of more than references"
        elif (
            function == "SUMPRODUCT"
            and len({get_range_shape(tokens[0].value) for tokens in arguments}) > 1
        ):
            yield "SUMPRODUCT of unequal shapes"


def iter_shared_formulas(path):
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                xml = archive.read(name).decode()
                yield from map(unescape, re.findall(r'<f t="shared"[^>]*>([^<]+)</f>', xml))


def is_shareable(formula):
    """Return whether `formula` has no other tab, array constant, range operator or intersection."""
    formula = re.sub(r'"[^"]*"|\$?[A-Z]+\$?\d+:\$?[A-Z]+\$?\d+', "A1", formula)
    return not re.search(r"[!{:]|[\w)] +[\w$]", formula)


def find_workbook_violations(path):
    yield from (f"shared {text}" for text in iter_shared_formulas(path) if not is_shareable(text))
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True)
    for name, defined in book.defined_names.items():
        if not re.fullmatch(r"[a-z]+(_[a-z0-9]+)*", name) or re.fullmatch(
            r"[a-z]{1,3}\d+|r|c|rc", name
        ):
            yield f"name {name}"
        if not defined.attr_text.startswith("'"):
            yield f"unquoted sheet in {name}"
    seen = set()
    for tab in book:
        for cell in (cell for row in tab.iter_rows() for cell in row if cell.data_type == "f"):
            formula = getattr(cell.value, "text", cell.value)  # an array formula is an object
            pattern = re.sub(r"(?<=[A-Z])\d+\b(?!')", "1", formula)
            if pattern not in seen:
                seen.add(pattern)
                for fault in find_formula_violations(formula, book.defined_names):
                    yield f"{tab.title}!{cell.coordinate}: {fault}"
