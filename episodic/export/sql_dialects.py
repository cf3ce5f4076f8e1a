"""What differs between the SQL engines: quoting, conversions, arrays and the query's outline."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from episodic.data.table import Kind
from episodic.errors import require

SOURCE_ALIAS, ROW_COLUMN = "episodic_source", "episodic_row"
_NO_BREAK_SPACE = "\u00a0"


class Dialect:
    """Templates take SQL expressions as `{0}`, `{1}`. Date and time conversions give seconds."""

    name: ClassVar[str]
    text_type: ClassVar = "TEXT"
    identifier_quote: ClassVar = '"'
    max_columns: ClassVar = 100_000
    conversions: ClassVar[Mapping[Kind, str]]  # NULL if the value is missing or malformed
    functions: ClassVar[Mapping[str, str]]  # templates that add to or override the standard ones
    is_text: ClassVar = "(lower(typeof({0})) IN ('varchar', 'text', 'string'))"
    least, greatest = "LEAST", "GREATEST"
    number_column: ClassVar = "{0}"
    source_row: ClassVar[str | None] = SOURCE_ALIAS  # the table's columns as one composite value
    source_columns: ClassVar = f"{ROW_COLUMN}.*"
    stage_suffix: ClassVar = ""  # keeps the planner from inlining a stage into the next
    # Always true. It keeps an enclosing query's filter from being expanded through every stage.
    filter_barrier: ClassVar = ""
    array: ClassVar = "[{0}]"
    # As one string, an array is one node for the planner rather than a node per number.
    number_array: ClassVar = "CAST('[{0}]' AS DOUBLE[])"
    element: ClassVar = "({0})[CAST({1} AS INTEGER)]"  # of a number array, at a one-based index
    # Given an input array, a neuron count, and an expression of `inputs` and the zero-based `unit`.
    dense_layer: ClassVar = ""  # if empty, each neuron is a column
    neuron_bias, neuron_weights = "{0}[unit]", "slice({0}, unit * {1} + 1, {1})"
    weighted_term: ClassVar = "{0} * {1}"

    def quote_identifier(self, name: str) -> str:
        quote = self.identifier_quote
        return quote + self.validate_text(name).replace(quote, 2 * quote) + quote

    def quote_text(self, text: str) -> str:
        return "'" + self.validate_text(text).replace("'", "''") + "'"

    def validate_text(self, text: str) -> str:
        require("\0" not in text, f"SQL cannot express the NUL character in {text!r}.")
        return text

    def format_position(self, texts: Sequence[str], text: str) -> str:
        """Return the one-based index of `text` in the literals `texts`, or NULL."""
        return f"NULLIF(array_position({self.array.format(', '.join(texts))}, {text}), 0)"

    def format_query(self, stages: str, last: str, table: str, outputs: Mapping[str, str]) -> str:
        """Return the SELECT of the table's columns and `outputs`, which read the stage `last`."""
        columns = [self.source_columns]
        columns += [f"{sql} AS {self.quote_identifier(name)}" for name, sql in outputs.items()]
        return f"WITH {stages}\nSELECT\n  {',\n  '.join(columns)}\nFROM {last}"


class DuckDB(Dialect):
    name = "duckdb"
    conversions = {
        Kind.NUMBER: "NULLIF(TRY_CAST({0} AS DOUBLE), CAST('NaN' AS DOUBLE))",
        Kind.DATE: "epoch(TRY_CAST({0} AS TIMESTAMP))",
        Kind.TIME: "epoch(TRY_CAST(CAST({0} AS TEXT) AS INTERVAL))",
    }
    functions = {
        "NORMALIZE_SPACES": f"trim(regexp_replace({{0}}, '[ {_NO_BREAK_SPACE}]+', ' ', 'g'), ' ')",
        "TANH": "(1 - 2 / (1 + exp(2 * LEAST({0}, 300))))",
        "SUMPRODUCT": "list_inner_product({0}, {1})",
    }
    filter_barrier = " AND random() < 2"


class PostgreSQL(Dialect):
    name = "postgresql"
    max_columns = 1663
    is_text = "(CAST(pg_typeof({0}) AS TEXT) ~ 'text|char')"
    conversions = {
        Kind.NUMBER: "NULLIF(CAST({0} AS float8), 'NaN')",
        Kind.FLAG: "CASE WHEN CAST({0} AS TEXT) ~ '^-?[0-9]+([.][0-9]+)?$' "
        "THEN NULLIF(CAST(CAST({0} AS TEXT) AS float8), 'NaN') END",
        # The server's DateStyle would decide the order of day and month in other text than ISO.
        Kind.DATE: f"CASE WHEN NOT {is_text} OR CAST({{0}} AS TEXT) LIKE '____-%' "
        "THEN date_part('epoch', CAST({0} AS timestamp)) END",
        Kind.TIME: "date_part('epoch', CAST(CAST({0} AS TEXT) AS interval))",
    }
    functions = {
        "NORMALIZE_SPACES": f"trim(regexp_replace({{0}}, '[ {_NO_BREAK_SPACE}]+', ' ', 'g'))",
        "LOWER": 'lower({0} COLLATE "C")',
        "EXP": "exp(GREATEST({0}, -600))",  # an underflow is an error
        "LOG10": "log({0})",
    }
    number_column = "CAST({0} AS float8)"  # literals are decimals, whose arithmetic is slow
    # A LIMIT of NULL keeps every row, but each one divides the estimated cost by 10. That keeps
    # the cost below jit_above_cost: compiling a wide network takes far longer than running it.
    stage_suffix = " LIMIT (SELECT CAST(NULL AS BIGINT))"
    source_columns = f"({ROW_COLUMN}).*"
    array, number_array = "ARRAY[{0}]", "CAST('{{{0}}}' AS float8[])"

    def quote_identifier(self, name: str) -> str:
        require(
            len(name.encode()) <= 63,
            f"PostgreSQL limits a name to 63 bytes; {name!r} has {len(name.encode())}.",
        )
        return super().quote_identifier(name)

    def quote_text(self, text: str) -> str:
        """An escape string means the same under either value of standard_conforming_strings."""
        return "E" * ("\\" in text) + super().quote_text(text.replace("\\", "\\\\"))


class Spark(Dialect):
    name = "spark"
    text_type, identifier_quote = "STRING", "`"
    _SECONDS = (
        "(timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', "
        "try_cast({} AS TIMESTAMP_NTZ)) / 1e6)"
    )
    conversions = {
        Kind.NUMBER: "nanvl(try_cast({0} AS DOUBLE), NULL)",
        Kind.DATE: _SECONDS,
        Kind.TIME: _SECONDS.format("'1970-01-01 ' || CAST({0} AS STRING)"),
    }
    functions = {
        "NORMALIZE_SPACES": f"trim(regexp_replace({{0}}, '[ {_NO_BREAK_SPACE}]+', ' '))",
        "MONTH": "month(date_add(DATE '1970-01-01', CAST({0} AS INTEGER) - 25569))",
        "DAY": "day(date_add(DATE '1970-01-01', CAST({0} AS INTEGER) - 25569))",
        "SUMPRODUCT": "aggregate(zip_with({0}, {1}, (w, x) -> w * x), 0e0, (s, x) -> s + x)",
        "SEARCH_SORTED": "GREATEST(1, size(filter({1}, knot -> knot <= {0})))",
    }
    source_row = f"struct({SOURCE_ALIAS}.*)"
    filter_barrier = " AND spark_partition_id() >= 0"
    array, number_array = "array({0})", "CAST(split('{0}', ',') AS ARRAY<DOUBLE>)"
    element = "try_element_at({0}, CAST({1} AS INTEGER))"
    # Outside the lambda, the inputs are evaluated once even if the optimizer inlines them.
    dense_layer = "transform(array_repeat({0}, {1}), (inputs, unit) -> {2})"

    def quote_identifier(self, name: str) -> str:
        require("${" not in name, f"Spark would substitute a variable in the name {name!r}.")
        return super().quote_identifier(name)

    def quote_text(self, text: str) -> str:
        escapes = {ord("\\"): "\\\\", ord("'"): "\\'", ord("$"): "\\u0024"}
        return f"'{self.validate_text(text).translate(escapes)}'"


class SQLite(Dialect):
    name = "sqlite"
    max_columns = 2000
    # strftime would round to milliseconds and apply an offset, so it gets the whole seconds only.
    _SECONDS = "(strftime('%s', substr({0}, 1, 19)) + CAST('0' || substr({0}, 20) AS REAL))"
    conversions = {
        # The comparison converts well-formed text to a number, and leaves other text unequal.
        Kind.NUMBER: "CASE WHEN CAST({0} AS REAL) = {0} OR typeof({0}) = 'integer' "
        "THEN CAST({0} AS REAL) END",
        Kind.DATE: "CASE WHEN {0} GLOB '????-??-??*' THEN " + _SECONDS + " END",
        Kind.TIME: _SECONDS.format("'1970-01-01 ' || {0}"),
    }
    functions = {
        # Each space becomes a pair of markers, and the inner pairs of a run cancel.
        "NORMALIZE_SPACES": "trim(replace(replace(replace(replace({0}, char(160), ' '), "
        "' ', char(1, 2)), char(2, 1), ''), char(1, 2), ' '))",
        # After the padding, each word lies in a window of its own.
        "WORD": "trim(substr(replace({0}, ' ', printf('%200s', '')), {1} * 200 - 199, 200))",
        "MONTH": "CAST(strftime('%m', {0} + 2415018.5) AS REAL)",
        "DAY": "CAST(strftime('%d', {0} + 2415018.5) AS REAL)",
    }
    least, greatest = "min", "max"
    number_array = "'[{0}]'"
    element = "json_extract({0}, '$[' || CAST({1} - 1 AS INTEGER) || ']')"
    source_row = None
    stage_suffix = " LIMIT -1 OFFSET 0"
    # The planner compares each constant operand with all earlier ones, which takes quadratic time.
    weighted_term = "ifnull({0}, {1}) * {1}"

    def format_position(self, texts: Sequence[str], text: str) -> str:
        cases = (f"WHEN {literal} THEN {index}" for index, literal in enumerate(texts, start=1))
        return f"CASE {text} {' '.join(cases)} END"

    def format_query(self, stages: str, last: str, table: str, outputs: Mapping[str, str]) -> str:
        """SQLite has no composite values and no LATERAL, but json_each may be correlated."""
        columns = [f"{SOURCE_ALIAS}.*"] + [
            f"json_extract(episodic_scores.value, '$[{index}]') AS {self.quote_identifier(name)}"
            for index, name in enumerate(outputs)
        ]
        return (
            f"SELECT\n  {',\n  '.join(columns)}\nFROM {table} AS {SOURCE_ALIAS}, json_each((\n"
            f"WITH {stages}\nSELECT json_array(json_array(\n  {',\n  '.join(outputs.values())}\n"
            f")) FROM {last}\n)) AS episodic_scores"
        )


DIALECTS = {dialect.name: dialect for dialect in (DuckDB(), SQLite(), PostgreSQL(), Spark())}
