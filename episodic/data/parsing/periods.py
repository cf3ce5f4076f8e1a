"""Parsing of dates and periods that contain letters: Mar-21, 2021Q1, 5 mai 2021."""

import datetime
import re
from enum import StrEnum, auto
from functools import cache

from episodic.data.column_names import strip_accents, tokenize_name


class Period(StrEnum):
    YEAR = auto()
    HALF = auto()
    QUARTER = auto()
    MONTH = auto()
    WEEK = auto()
    DAY = auto()


FIRST_YEAR = 1950  # of the default window for two-digit years
YEARS = range(1700, 2201)  # numbers that may be years
_NAMES = {
    Period.YEAR: "year yr yyyy jahr annee ano anio anno jaar ar aar vuosi rok",
    Period.HALF: "half halbjahr semester semestre",
    Period.QUARTER: "quarter qtr quartal trimestre kwartaal kvartal kwartal",
    Period.MONTH: "month mon mo mth mnth mm monat mois mes mese maand manad maned kuukausi miesiac",
    Period.WEEK: "week wk kw cw woche kalenderwoche semaine semana settimana vecka uge uke viikko",
    Period.DAY: "day dd tag jour dia giorno dag paiva dzien",
}
PERIOD_NAMES = {word: period for period, words in _NAMES.items() for word in words.split()}
_LETTERS = {Period.HALF: "hs", Period.QUARTER: "qkt", Period.MONTH: "m", Period.WEEK: "wuv"}
_MARKERS = PERIOD_NAMES | {letter: period for period in _LETTERS for letter in _LETTERS[period]}
_MONTHS_IN = {Period.HALF: 6, Period.QUARTER: 3, Period.MONTH: 1}

# Where two languages share an abbreviation, the earlier one takes precedence.
_LOCALES = "en de fr es it pt nl sv da nb pl cs fi tr ru"
_IRREGULAR_MONTHS = {"janner": 1, "maerz": 3, "mrz": 3, "mrt": 3}
_STOP_WORD = re.compile("of|de|del|st|nd|rd|th|er|e|eme|o|r|fy|cy|г")
_WORDS_AND_NUMBERS = re.compile(r"[-–/.,:_'’ a-zıа-я0-9]{4,40}")
_TOKEN = re.compile(r"\d+|[a-zıа-я]+")
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_YEAR = r"(?:19|20)\d\d"
# Under a header that names their period, a year and a number need no letter.
_BARE_PERIODS = {
    Period.HALF: re.compile(rf"(?P<year>{_YEAR})[-/_ ](?P<number>[12]|II?)"),
    Period.QUARTER: re.compile(rf"(?P<year>{_YEAR})[-/_ ](?P<number>[1-4]|I[IV]?|III)"),
    Period.MONTH: re.compile(r"(?P<number>0\d|1[012])/(?P<year>\d\d)"),
    Period.WEEK: re.compile(rf"(?P<year>{_YEAR})[-/_ ](?P<number>\d\d?)"),
}
_YEAR_LAST = re.compile(rf"(\w{{1,3}})[-/]({_YEAR})")


@cache
def _load_month_numbers(locales: str = _LOCALES) -> dict[str, int]:
    """Return the month number of each normalized name and of its prefixes of 3 letters or more."""
    from babel.dates import get_month_names  # noqa: PLC0415

    names = {
        variant: month
        for locale in locales.split()
        for context in ("format", "stand-alone")
        for month, name in get_month_names("wide", context, locale).items()
        for variant in (strip_accents(name).lower(), strip_accents(name).lower().replace("ı", "i"))
    }
    prefixes = {name[:end]: names[name] for name in reversed(names) for end in range(3, len(name))}
    return prefixes | names


def _find_month(token: str) -> int:
    """Return the number of the month that `token` names, or 0. Loading all locales takes 0.1 s."""
    if len(token) < 3:
        return 0
    month = _load_month_numbers("en").get(token) or _IRREGULAR_MONTHS.get(token)
    return month or _load_month_numbers().get(token, 0)


def find_header_period(column: str) -> Period | None:
    """Return the shortest period that the header `column` names, or None."""
    periods = {PERIOD_NAMES.get(word) for word in tokenize_name(column)}
    return next((period for period in reversed(Period) if period in periods), None)


def insert_period_marker(texts: list[str], column: str) -> list[str]:
    """Return `texts` with the period of `column` inserted: "2024 week 05" for 2024-05."""
    period = find_header_period(column)
    if period is None or period not in _BARE_PERIODS:
        return texts
    matches = (_BARE_PERIODS[period].fullmatch(_YEAR_LAST.sub(r"\2-\1", text)) for text in texts)
    return [
        f"{expand_year(match['year'])} {period} {match['number']}" if match else text
        for match, text in zip(matches, texts, strict=True)
    ]


def expand_year(digits: str) -> int:
    year = int(digits)
    if len(digits) > 2:
        return year
    return FIRST_YEAR + (year - FIRST_YEAR) % 100


def make_date(year: int, month: int, day: int = 1) -> datetime.date | None:
    try:
        return datetime.date(year, month, day)
    except ValueError:
        return None


def get_period_start(year: int, period: Period, number: int) -> datetime.date | None:
    """Return the first day of period `number`, or None. Any year may have an ISO week 53."""
    if period in _MONTHS_IN:
        return make_date(year, (number - 1) * _MONTHS_IN[period] + 1)
    if period == Period.WEEK and 1 <= number <= 53 and 1 < year < 9999:
        return datetime.date.fromisocalendar(year, 1, 1) + datetime.timedelta(weeks=number - 1)
    return None


def parse_period_number(text: str, period: Period) -> int | None:
    """Return the number of the `period` that `text` names, as 3, Mar, M03 and Q3 do, or None."""
    tokens = [token for token in _tokenize_date(text) if _MARKERS.get(token) != period]
    if len(tokens) != 1 or text.startswith("-"):
        return None
    if tokens[0].isdigit():
        return int(tokens[0])
    return (_find_month(tokens[0]) or None) if period == Period.MONTH else None


def parse_textual_date(text: str) -> datetime.date | None:
    """Return the date in `text`, or the first day of its period, or None."""
    if not _WORDS_AND_NUMBERS.fullmatch(strip_accents(text).lower()):
        return None
    tokens = _tokenize_date(text)
    if len(tokens) == 4 and tokens[0].isalpha():
        del tokens[0]  # the day of the week
    match "".join(map(_classify_token, tokens)), tokens:
        case (
            ("nMY" | "NMY" | "nMN" | "NMN", [day, month, year])
            | ("MnY" | "MNY", [month, day, year])
            | ("YMn" | "YMN", [year, month, day])
        ):
            return make_date(expand_year(year), _find_month(month), int(day))
        case ("MY" | "MN", [month, year]) | ("YM", [year, month]) | ("MMY", [month, _, year]):
            return make_date(expand_year(year), _find_month(month))
        case (
            ("YPn" | "YPN", [year, marker, number])
            | ("YnP" | "YNP", [year, number, marker])
            | ("PnY" | "PNY", [marker, number, year])
            | ("nPY" | "NPY", [number, marker, year])
            # With a short year, any other letter is likelier to be part of a code.
            | ("NPn", [year, "q" as marker, number])
            | ("PnN", ["q" as marker, number, year])
            | ("nPN", [number, "q" as marker, year])
        ):
            return get_period_start(expand_year(year), _MARKERS[marker], int(number))
        case "YPNn", [year, "w", week, day] if monday := get_period_start(
            int(year), Period.WEEK, int(week)
        ):
            return monday + datetime.timedelta(int(day) - 1)
    return None


def are_false_month_matches(texts: list[str]) -> bool:
    """Return whether `texts` shaped like Mar-21 are names (Gen 10) or days without a year."""
    pairs = [
        tokens
        for tokens in map(_tokenize_date, texts)
        if len(tokens) == 2 and re.fullmatch(r"\d\d", tokens[1]) and _find_month(tokens[0])
    ]
    words, numbers = {word for word, _ in pairs}, {int(number) for _, number in pairs}
    if len(words) == 1 and words.pop() not in _load_month_numbers("en"):
        return True
    return len(numbers) > 12 and min(numbers) >= 1 and 28 <= max(numbers) <= 31


def _tokenize_date(text: str) -> list[str]:
    tokens = _TOKEN.findall(strip_accents(text).lower())
    if not _ROMAN.keys().isdisjoint(tokens):  # after a Roman numeral, kw is the Polish quarter
        tokens = ["q" if token == "kw" else _ROMAN.get(token, token) for token in tokens]
    return [token for token in tokens if not _STOP_WORD.fullmatch(token)]


def _classify_token(token: str) -> str:
    """Return n or N for 1 or 2 digits, Y for a year, M for a month or P for a period marker."""
    if token.isdigit():
        if len(token) == 4 and (int(token) in YEARS or token == "9999"):
            return "Y"
        return {1: "n", 2: "N"}.get(len(token), "?")
    if _find_month(token):
        return "M"
    return "P" if token in _MARKERS else "?"
