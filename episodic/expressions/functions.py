"""The functions that an expression may call.

Most mean what the spreadsheet function of the same name means. The last group describes an intent,
and each renderer chooses its own implementation.
"""

from episodic.expressions.nodes import Function

IF, AND, OR, IFERROR, ISNUMBER = map(Function, ["IF", "AND", "OR", "IFERROR", "ISNUMBER"])
ABS, EXP, LN, SQRT, SIN, TANH, PI = map(Function, ["ABS", "EXP", "LN", "SQRT", "SIN", "TANH", "PI"])
INT, MOD, MIN, MAX, N = map(Function, ["INT", "MOD", "MIN", "MAX", "N"])
LOG10, SIGN = map(Function, ["LOG10", "SIGN"])
SUM, SUMSQ, SUMPRODUCT = map(Function, ["SUM", "SUMSQ", "SUMPRODUCT"])
INDEX, LOOKUP = map(Function, ["INDEX", "LOOKUP"])
DAY, MONTH, EXACT, LOWER, TRIM = map(Function, ["DAY", "MONTH", "EXACT", "LOWER", "TRIM"])

LEFT, SUBSTITUTE = map(Function, ["LEFT", "SUBSTITUTE"])

WORD = Function("WORD")  # (text, number): one-based word of a trimmed text of under 200 characters
CLIP = Function("CLIP")  # (x, floor, ceiling)
IS_NUMERIC = Function("IS_NUMERIC")  # (x): whether x is a number or a boolean
TO_TEXT = Function("TO_TEXT")  # (x): x as text, with a decimal point in every locale
NORMALIZE_SPACES = Function("NORMALIZE_SPACES")  # (text): also replaces no-break spaces
ARGMAX = Function("ARGMAX")  # (values): one-based index of the first maximum
SEARCH_SORTED = Function("SEARCH_SORTED")  # (x, values): one-based index of the last value <= x
FIND_LABEL = Function("FIND_LABEL")  # (text, labels): one-based index in any case, or an error
